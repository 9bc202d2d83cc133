/** Edit and run cells by id. */

import { CodeCell, CodeCellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutput } from '@jupyterlab/nbformat';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

export interface Located {
  panel: NotebookPanel;
  cell: CodeCell;
}

export function locate(panels: NotebookPanel[], id: string): Located | undefined {
  for (const panel of panels) {
    const cell = panel.content.widgets.find(({ model }) => model.id === id && isCodeCellModel(model));
    if (cell) {
      return { panel, cell: cell as CodeCell };
    }
  }
}

/** IPython's history drops trailing line ends. */
export function says({ cell }: Located, source: string): boolean {
  const trimmed = (text: string) => text.replace(/\n+$/, '');
  return trimmed(cell.model.sharedModel.getSource()) === trimmed(source);
}

/** One step in the cell's own history, so that Ctrl+Z takes back this edit and nothing that was typed. */
export function rewrite({ cell }: Located, source: string): void {
  const model = cell.model as CodeCellModel;
  const shared = model.sharedModel;
  const history = (shared as { undoManager?: { stopCapturing(): void } | null }).undoManager;
  if (shared.getSource() !== source) {
    const wasDirty = model.isDirty;
    history?.stopCapturing();
    shared.setSource(source);
    history?.stopCapturing();
    // The kernel has the edit already. The mark would invite a run that rebuilds a trained model.
    model.isDirty = wasDirty;
  }
}

export async function run({ panel, cell }: Located, { keepOutputs }: { keepOutputs: boolean }): Promise<void> {
  const outputs = cell.model.outputs;
  const before: IOutput[] = keepOutputs ? outputs.toJSON() : [];
  const kept = before.slice(
    0,
    Math.max(
      0,
      before.findIndex(output => output.output_type === 'error'),
    ),
  );
  // Running a cell clears it, so they go back when the kernel starts on it.
  const restore = (_: unknown, message: KernelMessage.IMessage) => {
    const request = (message.parent_header as Partial<KernelMessage.IHeader>).msg_id;
    if (KernelMessage.isExecuteInputMsg(message) && request === cell.outputArea.future?.msg.header.msg_id) {
      kept.forEach(output => outputs.add(output));
    }
  };
  panel.sessionContext.iopubMessage.connect(restore);
  try {
    await NotebookActions.runCells(panel.content, [cell], panel.sessionContext);
  } finally {
    panel.sessionContext.iopubMessage.disconnect(restore);
  }
}
