/** Read, edit and run cells. To a kernel, a cell's id is its URI. */

import {
  commands,
  NotebookCell,
  NotebookCellData,
  NotebookCellKind,
  NotebookDocument,
  NotebookEdit,
  NotebookEditorRevealType,
  NotebookRange,
  Range,
  window,
  workspace,
  WorkspaceEdit,
} from 'vscode';

import { Edit } from '../../src/protocol';

export const idOf = (cell: NotebookCell) => cell.document.uri.toString();
/** As the Jupyter extension sends it. */
const textOf = (cell: NotebookCell) => cell.document.getText().replaceAll('\r\n', '\n');

export function outline(notebook: NotebookDocument): [id: string, source: string][] {
  const code = notebook.getCells().filter(({ kind, document }) => {
    return kind === NotebookCellKind.Code && document.languageId !== 'raw';
  });
  return code.map(cell => [idOf(cell), textOf(cell)]);
}

export function locate(notebook: NotebookDocument, id: string): NotebookCell | undefined {
  return notebook.getCells().find(cell => idOf(cell) === id);
}

/** Make all the edits, as one step for Ctrl+Z, or none if a cell is not as the kernel expects. */
export async function rewrite(notebook: NotebookDocument, edits: Edit[]): Promise<boolean> {
  const trimmed = (text: string) => text.replace(/\n+$/, ''); // as in IPython's history
  const change = new WorkspaceEdit();
  for (const { id, before, after } of edits) {
    const cell = locate(notebook, id);
    if (!cell || trimmed(textOf(cell)) !== trimmed(before)) {
      return false;
    }
    if (textOf(cell) !== after) {
      change.replace(cell.document.uri, new Range(0, 0, cell.document.lineCount, 0), after);
    }
  }
  return change.size === 0 || workspace.applyEdit(change);
}

export async function run(notebook: NotebookDocument, ids: string[]): Promise<void> {
  const cells = ids.flatMap(id => locate(notebook, id) ?? []);
  const ranges = cells.map(({ index }) => ({ start: index, end: index + 1 }));
  if (ranges.length) {
    await commands.executeCommand('notebook.cell.execute', { document: notebook.uri, ranges });
  }
}

/** Add a cell at the end, and run it. */
export async function insert(notebook: NotebookDocument, source: string): Promise<void> {
  const index = notebook.cellCount;
  const change = new WorkspaceEdit();
  change.set(notebook.uri, [
    NotebookEdit.insertCells(index, [new NotebookCellData(NotebookCellKind.Code, source, 'python')]),
  ]);
  if (await workspace.applyEdit(change)) {
    const editor = window.visibleNotebookEditors.find(editor => editor.notebook === notebook);
    editor?.revealRange(new NotebookRange(index, index + 1), NotebookEditorRevealType.InCenter);
    await run(notebook, [idOf(notebook.cellAt(index))]);
  }
}
