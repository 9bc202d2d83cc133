/** The open notebooks, and the carrying out of what their kernels ask for. */

import { Notification } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { Kernel } from '@jupyterlab/services';

import { locate, rewrite, run, says } from './cells';
import { redeem, waitForTurn } from './kernel';
import { Link } from './link';
import { EditOrder, FromKernel } from './protocol';

export class Notebooks {
  /** By context, which two views of a notebook share. */
  private readonly links = new WeakMap<NotebookPanel['context'], Link>();

  constructor(
    private readonly tracker: INotebookTracker,
    private readonly autoLoads: () => boolean,
  ) {
    tracker.forEach(panel => this.linkOf(panel));
    tracker.widgetAdded.connect((_, panel) => this.linkOf(panel));
    NotebookActions.executionScheduled.connect((_, { notebook }) => {
      const panel = tracker.find(({ content }) => content === notebook);
      const link = panel && this.linkOf(panel);
      link?.connect();
      link?.sendOutline();
    });
  }

  linkOf({ context }: NotebookPanel): Link {
    let link = this.links.get(context);
    if (!link) {
      this.links.set(context, (link = new Link(context, this.autoLoads)));
      link.addressed.connect(({ kernel }, message) => kernel && void this.obey(kernel, message));
    }
    return link;
  }

  /** The notebook in use comes first, since a copy of it has the same cell ids. */
  private panelsOn(kernel: Kernel.IKernelConnection): NotebookPanel[] {
    const panels = this.tracker.filter(panel => this.linkOf(panel).kernel?.id === kernel.id);
    return panels.sort((a, b) => Number(b === this.tracker.currentWidget) - Number(a === this.tracker.currentWidget));
  }

  private sendOutlines(kernel: Kernel.IKernelConnection): void {
    for (const panel of this.panelsOn(kernel).reverse()) {
      this.linkOf(panel).sendOutline({ force: true });
    }
  }

  private async obey(kernel: Kernel.IKernelConnection, message: FromKernel): Promise<void> {
    switch (message.event) {
      case 'request':
        // The user may go on typing while a cell is busy, so the kernel hears of the cells at the last moment.
        await waitForTurn(kernel);
        this.sendOutlines(kernel);
        return redeem(kernel, message.ticket);
      case 'edit':
        return this.edit(kernel, message);
      case 'refusal':
        Notification.warning(message.reason, { autoClose: 10_000 });
    }
  }

  private async edit(kernel: Kernel.IKernelConnection, { edits, rerun, revert }: EditOrder): Promise<void> {
    const panels = this.panelsOn(kernel);
    const isRerunEdited = edits.some(({ id }) => id === rerun?.id);
    const all = rerun && !isRerunEdited ? [...edits, { ...rerun, before: rerun.source, after: rerun.source }] : edits;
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
    intact.forEach(({ found, after }) => rewrite(found, after));
    this.sendOutlines(kernel);
    const failed = rerun && locate(panels, rerun.id);
    if (failed) {
      await Promise.all([redeem(kernel, rerun.ticket), run(failed, { keepOutputs: rerun.resumes })]);
    }
  }
}
