/** A link for each open notebook and console. */

import { ISessionContext } from '@jupyterlab/apputils';
import { ConsolePanel } from '@jupyterlab/console';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';
import { Widget } from '@lumino/widgets';

import { Cells, Environment, Link } from './link';

type Host = NotebookPanel | ConsolePanel;

export class Links {
  readonly added = new Signal<this, Link>(this);
  /** Emitted when any link has changed. */
  readonly changed = new Signal<this, void>(this);
  /** By session, which two views of a notebook share. */
  private readonly links = new Map<ISessionContext, Link>();

  constructor(private readonly environment: Environment) {}

  get all(): Link[] {
    return Array.from(this.links.values());
  }

  add(host: Host): void {
    const session = host.sessionContext;
    if (!this.links.has(session)) {
      const link = new Link(session, cellsOf(host), this.environment);
      this.links.set(session, link);
      session.disposed.connect(() => this.links.delete(session));
      link.changed.connect(() => this.changed.emit());
      this.added.emit(link);
    }
  }

  /** The link of the notebook or console that a widget is, or is in. */
  of(widget: Widget | null): Link | null {
    if (widget instanceof NotebookPanel || widget instanceof ConsolePanel) {
      return this.links.get(widget.sessionContext) ?? null;
    }
    return widget && this.of(widget.parent);
  }
}

function cellsOf(host: Host): Cells {
  if (host instanceof NotebookPanel) {
    const { model } = host.context;
    return { all: () => model.cells, areEditable: true };
  }
  return { all: () => Array.from(host.console.cells, cell => cell.model), areEditable: false };
}
