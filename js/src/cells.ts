/** Edit and run cells by id. */

import { CodeCell, CodeCellModel, ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutput } from '@jupyterlab/nbformat';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

import { CHANNEL } from './protocol';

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

export function replaceOutput(cells: Iterable<ICellModel>, id: string, data: Record<string, string>): void {
  for (const { outputs } of Array.from(cells).filter(isCodeCellModel)) {
    for (let index = 0; index < outputs.length; index++) {
      if (outputs.get(index).metadata[CHANNEL] === id) {
        outputs.set(index, { output_type: 'display_data', data, metadata: {} });
      }
    }
  }
}

/** Add a cell at the end, and run it. */
export async function append(panel: NotebookPanel, source: string): Promise<void> {
  const index = panel.content.widgets.length;
  panel.model?.sharedModel.insertCell(index, { cell_type: 'code', source, metadata: { trusted: true } });
  panel.content.activeCellIndex = index;
  await NotebookActions.run(panel.content, panel.sessionContext);
}

/** A run clears a cell's outputs, and with them the button that has the keyboard's focus. */
export async function runAll(panel: NotebookPanel, cells: CodeCell[]): Promise<void> {
  const focused = cells.find(cell => cell.outputArea.node.contains(document.activeElement));
  focused?.node.focus({ preventScroll: true });
  await NotebookActions.runCells(panel.content, cells, panel.sessionContext);
  if (focused?.node === document.activeElement) {
    focused.node.querySelector<HTMLElement>('.torchdevice-panel')?.focus({ preventScroll: true });
  }
}

export async function rerun({ panel, cell }: Located, { keepOutputs }: { keepOutputs: boolean }): Promise<void> {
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
    await runAll(panel, [cell]);
  } finally {
    panel.sessionContext.iopubMessage.disconnect(restore);
  }
}
