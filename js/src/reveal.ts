/** Lead from a card's diff to its cell, and mark lines there. */

import { StateEffect, StateField } from '@codemirror/state';
import { Decoration, DecorationSet, EditorView } from '@codemirror/view';
import { Notification } from '@jupyterlab/apputils';
import { CodeCell } from '@jupyterlab/cells';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';

import { locate } from './cells';

const MARK = Decoration.line({ class: 'torchdevice-marked' });
const setMarks = StateEffect.define<DecorationSet>();
/** They last until the text changes. */
const marks = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (old, { effects, docChanged }) =>
    effects.find(effect => effect.is(setMarks))?.value ?? (docChanged ? Decoration.none : old),
  provide: field => EditorView.decorations.from(field),
});

/** `lines` count from 1. A cell that is out of view may have no editor yet. */
export async function mark(cell: CodeCell, lines: number[]): Promise<void> {
  const source = cell.model.sharedModel.getSource();
  await cell.ready;
  const view = cell.editor && EditorView.findFromDOM(cell.editor.host);
  if (view && cell.model.sharedModel.getSource() === source) {
    if (!view.state.field(marks, false)) {
      cell.editor?.injectExtension(marks);
    }
    const ranges = lines
      .filter(line => line <= view.state.doc.lines)
      .map(line => MARK.range(view.state.doc.line(line).from));
    view.dispatch({ effects: setMarks.of(Decoration.set(ranges, true)) });
  }
}

export function followLinks(panel: NotebookPanel): void {
  const follow = (event: MouseEvent) => {
    const link = (event.target as Element).closest<HTMLAnchorElement>('a.torchdevice-link');
    if (link) {
      event.preventDefault();
      event.stopPropagation();
      void reveal(panel, link);
    }
  };
  panel.content.node.addEventListener('click', follow, { capture: true });
}

async function reveal(panel: NotebookPanel, link: HTMLAnchorElement): Promise<void> {
  const cell = locate([panel], link.hash.replace('#cell-id=', ''))?.cell;
  if (!cell) {
    Notification.warning('That cell is not in this notebook.', { autoClose: 5_000 });
    return;
  }
  const notebook = panel.content;
  const lines = linesOf(link, cell);
  NotebookActions.expandParent(cell, notebook);
  cell.inputHidden = false;
  notebook.deselectAll();
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  await notebook.scrollToCell(cell, 'center');
  await mark(cell, lines);
  cell.node.focus({ preventScroll: true });
  const view = cell.editor && EditorView.findFromDOM(cell.editor.host);
  if (view && lines[0]) {
    view.dispatch({ effects: EditorView.scrollIntoView(view.state.doc.line(lines[0]).from, { y: 'center' }) });
  }
}

/** The lines of the diff that the cell has now: the old ones before the fix, and the new ones after it. */
function linesOf(link: Element, cell: CodeCell): number[] {
  const source = cell.model.sharedModel.getSource().split('\n');
  return Array.from(link.closest('.torchdevice-excerpt')?.querySelectorAll('.torchdevice-line') ?? []).flatMap(row => {
    const number = parseInt(row.firstElementChild?.textContent ?? '');
    return source[number - 1]?.trim() === row.lastElementChild?.textContent?.trim() ? [number] : [];
  });
}
