/** Carry out what a kernel asks for. */

import { Notification } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Kernel } from '@jupyterlab/services';

import { append, locate, rerun, rewrite, runAll, says } from './cells';
import { redeem, waitForTurn } from './kernel';
import { Links } from './links';
import { Edit, EditOrder, FromKernel } from './protocol';
import { mark } from './reveal';

export class Orders {
  constructor(
    private readonly tracker: INotebookTracker,
    private readonly links: Links,
  ) {}

  /** The notebook in use comes first, since a copy of it has the same cell ids. */
  private panelsOn(kernel: Kernel.IKernelConnection): NotebookPanel[] {
    const panels = this.tracker.filter(panel => this.links.of(panel)?.kernel?.id === kernel.id);
    return panels.sort((a, b) => Number(b === this.tracker.currentWidget) - Number(a === this.tracker.currentWidget));
  }

  private sendOutlines(kernel: Kernel.IKernelConnection): void {
    for (const panel of this.panelsOn(kernel).reverse()) {
      this.links.of(panel)?.sendOutline({ force: true });
    }
  }

  async obey(kernel: Kernel.IKernelConnection, message: FromKernel): Promise<void> {
    switch (message.event) {
      case 'request':
        // The user may go on typing while a cell is busy, so the kernel hears of the cells at the last moment.
        await waitForTurn(kernel);
        this.sendOutlines(kernel);
        return redeem(kernel, message.ticket);
      case 'edit':
        return this.edit(kernel, message);
      case 'run':
        return this.run(kernel, message.cells);
      case 'insert':
        return this.insert(kernel, message.source);
      case 'refusal':
        Notification.warning(message.reason, { autoClose: 10_000 });
    }
  }

  private async run(kernel: Kernel.IKernelConnection, ids: string[]): Promise<void> {
    const panels = this.panelsOn(kernel);
    const found = ids.flatMap(id => locate(panels, id) ?? []);
    const panel = found[0]?.panel;
    if (panel) {
      await runAll(
        panel,
        found.filter(located => located.panel === panel).map(({ cell }) => cell),
      );
    }
  }

  private async insert(kernel: Kernel.IKernelConnection, source: string): Promise<void> {
    const [panel] = this.panelsOn(kernel);
    if (panel) {
      await append(panel, source);
    } else {
      Notification.info(`Run this in the console: ${source}`, { autoClose: 10_000 });
    }
  }

  private async edit(kernel: Kernel.IKernelConnection, { edits, rerun: again, revert }: EditOrder): Promise<void> {
    const panels = this.panelsOn(kernel);
    const isRerunEdited = edits.some(({ id }) => id === again?.id);
    const all: Edit[] =
      again && !isRerunEdited ? [...edits, { id: again.id, before: again.source, after: again.source }] : edits;
    const intact = all.flatMap(edit => {
      const found = locate(panels, edit.id);
      return found && says(found, edit.before) ? [{ ...edit, found }] : [];
    });
    if (intact.length < all.length) {
      if (revert) {
        await redeem(kernel, revert);
        return this.sendOutlines(kernel);
      }
      Notification.warning('A cell was edited in the meantime, so it keeps your text.', { autoClose: 10_000 });
    }
    for (const { found, after, lines } of intact) {
      rewrite(found, after);
      void mark(found.cell, lines ?? []);
    }
    this.sendOutlines(kernel);
    const failed = again && locate(panels, again.id);
    if (failed) {
      await Promise.all([redeem(kernel, again.ticket), rerun(failed, { keepOutputs: again.resumes })]);
    }
  }
}
