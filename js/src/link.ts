/** One notebook's or console's tie to its kernel, and what that kernel last said. */

import { ISessionContext } from '@jupyterlab/apputils';
import { ICellModel } from '@jupyterlab/cells';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { replaceOutput } from './cells';
import { greet, leave, Presence, read, send, waitForTurn } from './kernel';
import { Action, CHANNEL, FromKernel, PanelState, Status, ToKernel, Waiting } from './protocol';

/** It outlives a reload of the page, since a busy kernel may not answer for hours. */
export interface State {
  presence: Presence | 'unknown';
  status: Status | null;
  warning: string | null;
  isDismissed: boolean;
  actions: Action[];
  panels: Record<string, PanelState>;
  waiting: Waiting;
}

export interface Cells {
  all(): Iterable<ICellModel>;
  /** A console's cells are its history: a fix neither edits nor runs them. */
  areEditable: boolean;
}

/** What every link needs to know of the application. */
export interface Environment {
  autoLoads(): boolean;
  isIndicatorVisible(): boolean;
}

function blank(presence: State['presence']): State {
  return { presence, status: null, warning: null, isDismissed: false, actions: [], panels: {}, waiting: {} };
}

export class Link {
  readonly changed = new Signal<this, void>(this);
  /** The kernel's answers to this connection. Other browser tabs see them too, and must not act. */
  readonly addressed = new Signal<this, FromKernel>(this);
  state = blank('absent');
  /** The panels whose click has yet to reach the kernel. */
  readonly clicked = new Set<string>();

  private isGreeted = false;
  private sentOutline = '';

  constructor(
    private readonly session: ISessionContext,
    private readonly cells: Cells,
    private readonly environment: Environment,
  ) {
    session.iopubMessage.connect((_, message) => this.receive(message), this);
    session.kernelChanged.connect(() => this.meet(), this);
    session.statusChanged.connect((_, status) => {
      if (['restarting', 'autorestarting', 'dead'].includes(status)) {
        this.forget();
      } else if (status === 'idle' || status === 'busy') {
        this.connect();
      }
    }, this);
    const remember = () => this.remember();
    addEventListener('pagehide', remember);
    session.disposed.connect(() => {
      removeEventListener('pagehide', remember);
      Signal.clearData(this);
    });
    this.meet();
  }

  get kernel(): Kernel.IKernelConnection | null {
    return this.session.session?.kernel ?? null;
  }

  /** Greet a kernel that has not been greeted yet. */
  connect(): void {
    if (!this.isGreeted) {
      this.greet(this.environment.autoLoads());
    }
  }

  greet(load: boolean): void {
    const kernel = this.kernel;
    if (kernel && this.isPython) {
      this.isGreeted = true;
      if (load) {
        this.leaveOutline();
      }
      greet(kernel, load).then(
        presence => kernel === this.kernel && this.setPresence(presence),
        () => (this.isGreeted = false), // a restart has cancelled the request
      );
    }
  }

  send(data: ToKernel): void {
    if (this.kernel && this.state.presence === 'loaded') {
      send(this.kernel, data);
    }
  }

  /** Tell the kernel what the cells say and whether the indicator is in sight, if that has changed, or if it may think so. */
  sendOutline({ force = false } = {}): void {
    if (this.state.presence !== 'loaded') {
      return;
    }
    const outline = this.outline();
    const text = JSON.stringify(outline);
    if (force || text !== this.sentOutline) {
      this.sentOutline = text;
      outline.forEach(message => this.send(message));
    }
  }

  /** For an extension that is about to be loaded. */
  leaveOutline(): void {
    if (this.kernel && this.isPython) {
      leave(this.kernel, this.outline()).catch(() => undefined); // a restart may cancel it
    }
  }

  async click(panel: string, button: string): Promise<void> {
    this.clicked.add(panel);
    this.changed.emit();
    await this.sendInTurn({ event: 'click', panel, button });
  }

  act(name: string, checked?: boolean): void {
    void this.sendInTurn({ event: 'action', name, checked });
  }

  /** It takes effect here at once, since the kernel is usually busy training. */
  dismissWarning(): void {
    this.send({ event: 'dismiss' });
    this.update({ isDismissed: true, warning: null });
  }

  /** A message could overtake a greeting that a failed cell has aborted, and the kernel would not know its sender. */
  private async sendInTurn(data: ToKernel): Promise<void> {
    if (this.kernel) {
      await waitForTurn(this.kernel).then(
        () => this.send(data),
        () => undefined, // a restart has cancelled it
      );
    }
  }

  private get isPython(): boolean {
    return this.session.specsManager.specs?.kernelspecs[this.kernel?.name ?? '']?.language.toLowerCase() === 'python';
  }

  private outline(): ToKernel[] {
    const code = this.cells.areEditable ? Array.from(this.cells.all()).filter(cell => cell.type === 'code') : [];
    const cells = code.map((cell): [string, string] => [cell.id, cell.sharedModel.getSource()]);
    return [
      { event: 'outline', notebook: this.session.session?.id ?? '', cells, waiting: this.state.waiting },
      { event: 'indicator', visible: this.environment.isIndicatorVisible() },
    ];
  }

  private get storageKey(): string {
    return `${CHANNEL}:${this.session.session?.id}:${this.kernel?.id}`;
  }

  private remember(): void {
    if (this.state.presence === 'loaded') {
      sessionStorage.setItem(this.storageKey, JSON.stringify(this.state));
    }
  }

  private meet(): void {
    const remembered = sessionStorage.getItem(this.storageKey);
    sessionStorage.removeItem(this.storageKey);
    this.forget(remembered ? (JSON.parse(remembered) as State) : blank(this.isPython ? 'unknown' : 'absent'));
    this.connect();
  }

  private forget(state = blank('absent')): void {
    this.isGreeted = false;
    this.clicked.clear();
    this.update(state);
  }

  private update(changes: Partial<State>): void {
    Object.assign(this.state, changes);
    this.changed.emit();
  }

  private setPresence(presence: Presence): void {
    this.update(presence === 'loaded' ? { presence } : { ...blank(presence), waiting: this.state.waiting });
    this.sendOutline({ force: true });
    this.send({ event: 'recall' });
    this.send({ event: 'refresh', whole: false });
  }

  private receive(message: KernelMessage.IMessage): void {
    const data = read(message);
    if (!data) {
      return;
    }
    switch (data.event) {
      case 'loaded':
        return this.setPresence('loaded');
      case 'unloaded':
        return this.setPresence('installed');
      case 'status':
      case 'warning':
        return this.update({
          presence: 'loaded',
          status: data.event === 'status' ? data.status : this.state.status,
          warning: this.state.isDismissed ? null : data.warning,
          actions: data.actions,
        });
      case 'panels':
        return this.update({ panels: data.panels });
      case 'panel':
        this.clicked.delete(data.id);
        if (data.state) {
          this.state.panels[data.id] = data.state;
        } else {
          delete this.state.panels[data.id];
        }
        return this.changed.emit();
      case 'replace':
        return replaceOutput(this.cells.all(), data.id, data.data);
      default:
        if ((message.parent_header as Partial<KernelMessage.IHeader>).session === this.kernel?.clientId) {
          this.addressed.emit(data);
        }
    }
  }
}
