/** One notebook's tie to its kernel, and the carrying out of what that kernel asks for. */

import type { Kernel } from '@vscode/jupyter-extension';
import { Disposable, NotebookDocument, window } from 'vscode';

import { EditOrder, FromKernel, News } from '../../src/protocol';
import { insert, outline, rewrite, run } from './cells';
import { exchange, isAccessDenied, kernelOf } from './kernel';
import { ToKernel, View } from './protocol';
import { Queue } from './queue';

const QUIET_MS = 250;
const USE_GPU = 'use-gpu';
const NOT_LOADED = 'This kernel has not loaded jupyter_torchdevice. Run %load_ext jupyter_torchdevice, then the cell.';
const DENIED =
  'Torch Device may not use this kernel. Allow it with "Jupyter: Manage Access To Jupyter Kernels", or run %torchdevice fix.';

export interface Screen {
  draw(view: View): void;
  statusChanged(): void;
}

export class Link implements Disposable {
  status: News | null = null;
  queue = new Queue();

  /** The latest of each, since VS Code renders an output anew whenever its notebook comes back into sight. */
  private readonly views = new Map<string, View>();
  private readonly undrawn = new Set<string>();
  private kernel?: Kernel;
  private watch?: Disposable;
  private timer?: NodeJS.Timeout;
  private isDismissed = false;

  constructor(
    private readonly notebook: NotebookDocument,
    private readonly screen: Screen,
  ) {}

  dispose(): void {
    clearTimeout(this.timer);
    this.watch?.dispose();
  }

  /** Once the kernel is idle, tell it what the cells say, and hear what it has had no way to send. */
  catchUp(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.catchUpIfIdle(), QUIET_MS);
  }

  shown(id: string): void {
    const view = this.views.get(id);
    if (view) {
      this.screen.draw(view);
    } else {
      this.undrawn.add(id);
      this.catchUp();
    }
  }

  /** For what the user asks for: they are told if it cannot be done. */
  async ask(message: ToKernel): Promise<void> {
    const obstacle = await this.send(message).then(isLoaded => (isLoaded ? '' : NOT_LOADED), explain);
    if (obstacle) {
      this.forget();
      void window.showWarningMessage(obstacle);
    }
  }

  /** It takes effect here at once, since the kernel may be busy training. */
  async dismissWarning(): Promise<void> {
    this.isDismissed = true;
    this.setStatus(this.status);
    await this.ask({ event: 'dismiss' });
  }

  private setStatus(news: News | null): void {
    const wasWarning = Boolean(this.status?.warning);
    this.status = news && this.isDismissed ? { ...news, warning: null } : news;
    this.screen.statusChanged();
    if (this.status?.warning && !wasWarning) {
      void this.announce(this.status.warning, this.status.actions);
    }
  }

  private async announce(warning: string, actions: News['actions']): Promise<void> {
    const offered = actions.filter(({ name }) => name === USE_GPU).map(({ caption }) => caption);
    const choice = await window.showWarningMessage(warning.replaceAll('`', ''), ...offered, 'Dismiss');
    if (choice) {
      await (choice === 'Dismiss' ? this.dismissWarning() : this.ask({ event: 'action', name: USE_GPU }));
    }
  }

  private async catchUpIfIdle(): Promise<void> {
    this.follow(await kernelOf(this.notebook));
    if (this.kernel?.status === 'busy') {
      return this.catchUp();
    }
    this.queue.settle();
    const undrawn = [...this.undrawn];
    this.undrawn.clear();
    const news: ToKernel[] = [{ event: 'idle' }, { event: 'refresh', whole: false }];
    if (undrawn.length) {
      news.push({ event: 'recall' }); // a remote kernel outlives the window
    }
    const obstacle = await this.send(this.outline(), ...news).then(() => undefined, explain);
    undrawn.forEach(id => this.screen.draw(this.views.get(id) ?? { id, obstacle }));
  }

  private outline(): ToKernel {
    const notebook = this.notebook.uri.toString();
    return { event: 'outline', notebook, cells: outline(this.notebook), waiting: this.queue.waiting };
  }

  /** Whether the package was there to answer. */
  private async send(...messages: ToKernel[]): Promise<boolean> {
    this.follow(await kernelOf(this.notebook));
    const answers = this.kernel && (await exchange(this.kernel, messages));
    if (!answers) {
      this.forget();
    }
    await Promise.all(answers?.map(answer => this.obey(answer)) ?? []);
    return Boolean(answers);
  }

  private follow(kernel: Kernel | undefined): void {
    if (kernel !== this.kernel) {
      this.watch?.dispose();
      this.kernel = kernel;
      this.watch = kernel?.onDidChangeStatus(status => status !== 'idle' && status !== 'busy' && this.forget());
    }
  }

  /** The kernel has restarted, or has unloaded the package. */
  private forget(): void {
    this.queue = new Queue();
    this.isDismissed = false;
    this.setStatus(null);
    this.views.forEach(({ id }) => this.update({ id, panel: null }));
  }

  private update(news: View): void {
    const view = { ...this.views.get(news.id), ...news };
    this.views.set(view.id, view);
    this.screen.draw(view);
  }

  private async obey(message: FromKernel): Promise<unknown> {
    switch (message.event) {
      case 'status':
        return this.setStatus(message);
      case 'panel':
        return this.update({ id: message.id, panel: message.state });
      case 'panels':
        return Object.entries(message.panels).forEach(([id, panel]) => this.update({ id, panel }));
      case 'replace':
        return this.update({ id: message.id, html: message.data['text/html'] });
      case 'run':
        return run(this.notebook, message.cells);
      case 'insert':
        return insert(this.notebook, message.source);
      case 'request':
        // The user may have gone on typing while the click waited for its turn.
        return this.send(this.outline(), { event: 'redeem', ticket: message.ticket });
      case 'edit':
        return this.edit(message);
      case 'refusal':
        void window.showWarningMessage(message.reason);
    }
  }

  private async edit({ edits, rerun, revert }: EditOrder): Promise<unknown> {
    const isRerunEdited = edits.some(({ id }) => id === rerun?.id);
    const all = rerun && !isRerunEdited ? [...edits, { ...rerun, before: rerun.source, after: rerun.source }] : edits;
    if (await rewrite(this.notebook, all)) {
      // Both are queued at once, so that no other cell comes between them.
      return rerun
        ? Promise.all([this.send({ event: 'redeem', ticket: rerun.ticket }), run(this.notebook, [rerun.id])])
        : this.catchUp();
    }
    if (revert) {
      return this.send({ event: 'redeem', ticket: revert }, this.outline());
    }
    void window.showWarningMessage('A cell was edited in the meantime, so the cells keep your text.');
  }
}

function explain(error: unknown): string {
  return isAccessDenied(error) ? DENIED : `The kernel did not answer. ${String(error)}`;
}
