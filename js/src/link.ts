/** One notebook's tie to its kernel, and what that kernel last said. */

import { INotebookModel, NotebookPanel } from '@jupyterlab/notebook';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { greet, Presence, read, send } from './kernel';
import { FromKernel, Status, ToKernel } from './protocol';

export class Link {
  readonly changed = new Signal<this, void>(this);
  /** The kernel's answers to this connection. Other browser tabs see them too, and must not act. */
  readonly addressed = new Signal<this, FromKernel>(this);
  presence: Presence = 'absent';
  status: Status | null = null;
  warning: string | null = null;

  private isGreeted = false;
  private isDismissed = false;
  private sentOutline = '';

  constructor(
    private readonly context: NotebookPanel['context'],
    private readonly autoLoads: () => boolean,
  ) {
    const session = context.sessionContext;
    session.iopubMessage.connect((_, message) => this.receive(message), this);
    session.kernelChanged.connect(() => {
      this.forget();
      this.connect();
    }, this);
    session.statusChanged.connect((_, status) => {
      if (['restarting', 'autorestarting', 'dead'].includes(status)) {
        this.forget();
      } else if (status === 'idle' || status === 'busy') {
        this.connect();
      }
    }, this);
    context.disposed.connect(() => Signal.clearData(this));
    this.connect();
  }

  get kernel(): Kernel.IKernelConnection | null {
    return this.context.sessionContext.session?.kernel ?? null;
  }

  get model(): INotebookModel {
    return this.context.model;
  }

  /** Greet a kernel that has not been greeted yet. */
  connect(): void {
    if (!this.isGreeted) {
      this.greet(this.autoLoads());
    }
  }

  greet(load: boolean): void {
    const kernel = this.kernel;
    const language = kernel && this.context.sessionContext.specsManager.specs?.kernelspecs[kernel.name]?.language;
    if (kernel && language?.toLowerCase() === 'python') {
      this.isGreeted = true;
      greet(kernel, load).then(
        presence => kernel === this.kernel && this.setPresence(presence),
        () => (this.isGreeted = false), // a restart has cancelled the request
      );
    }
  }

  send(data: ToKernel): void {
    if (this.kernel && this.presence === 'loaded') {
      send(this.kernel, data);
    }
  }

  /** Tell the kernel what the cells say, if that has changed, or if it may think so. */
  sendOutline({ force = false } = {}): void {
    if (this.presence !== 'loaded') {
      return;
    }
    const code = Array.from(this.model.cells).filter(cell => cell.type === 'code');
    const cells = code.map((cell): [string, string] => [cell.id, cell.sharedModel.getSource()]);
    const outline = JSON.stringify(cells);
    if (force || outline !== this.sentOutline) {
      this.sentOutline = outline;
      this.send({ event: 'outline', notebook: this.context.sessionContext.session?.id ?? '', cells });
    }
  }

  /** It takes effect here at once, since the kernel is usually busy training. */
  dismissWarning(): void {
    this.isDismissed = true;
    this.warning = null;
    this.send({ event: 'dismiss' });
    this.changed.emit();
  }

  private forget(): void {
    this.isGreeted = this.isDismissed = false;
    this.setPresence('absent');
  }

  private setPresence(presence: Presence): void {
    this.presence = presence;
    if (presence === 'loaded') {
      this.sendOutline({ force: true });
      this.send({ event: 'refresh', whole: false });
    } else {
      this.status = this.warning = null;
    }
    this.changed.emit();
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
        this.presence = 'loaded';
        this.status = data.event === 'status' ? data.status : this.status;
        this.warning = this.isDismissed ? null : data.warning;
        return this.changed.emit();
      default:
        if ((message.parent_header as Partial<KernelMessage.IHeader>).session === this.kernel?.clientId) {
          this.addressed.emit(data);
        }
    }
  }
}
