/** Watch cells being run, to tell the kernel what they say, and which of them an error kept from running. */

import { NotebookActions } from '@jupyterlab/notebook';

import { Link } from './link';
import { Links } from './links';

const LOADS = /load_ext\s+jupyter_torchdevice/;

export function watchQueue(links: Links): void {
  const lastFailed = new WeakMap<Link, string>();

  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const link = links.of(notebook);
    if (link) {
      const waiting = link.state.waiting;
      for (const [failed, ids] of Object.entries(waiting)) {
        waiting[failed] = ids.filter(id => id !== cell.model.id);
      }
      link.connect();
      link.sendOutline();
      if (LOADS.test(cell.model.sharedModel.getSource())) {
        link.leaveOutline();
      }
    }
  });

  NotebookActions.executed.connect((_, { notebook, cell, error }) => {
    const link = error && links.of(notebook);
    if (!link) {
      return;
    }
    const [id, failed, waiting] = [cell.model.id, lastFailed.get(link), link.state.waiting];
    if (error.errorName) {
      lastFailed.set(link, id);
    } else if (failed) {
      // An aborted request has no error of its own. What waited for that cell now waits for this failure too.
      waiting[failed] = [...(waiting[failed] ?? []), id, ...(waiting[id] ?? [])];
    }
  });
}
