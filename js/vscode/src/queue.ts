/** Work out which cells an error kept from running. VS Code does not say which are queued. */

import { NotebookDocumentCellChange } from 'vscode';

import { Waiting } from '../../src/protocol';
import { idOf } from './cells';

/** When a cell fails, each run that was queued behind it ends at once, with neither success nor failure. */
export class Queue {
  waiting: Waiting = {};

  /** The cell that has just failed, until the kernel has been quiet. */
  private failed?: string;

  hear({ cell, executionSummary }: NotebookDocumentCellChange): void {
    const id = idOf(cell);
    if (executionSummary?.success !== undefined) {
      for (const [failed, ids] of Object.entries(this.waiting)) {
        this.waiting[failed] = ids.filter(waiting => waiting !== id);
      }
      this.failed = executionSummary.success ? undefined : id;
    } else if (executionSummary && this.failed && id !== this.failed) {
      this.waiting[this.failed] = [...new Set([...(this.waiting[this.failed] ?? []), id, ...(this.waiting[id] ?? [])])];
    }
  }

  settle(): void {
    this.failed = undefined;
  }
}
