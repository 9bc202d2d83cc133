/** Where a notebook's models live, in a few words. */

import { Notification } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { element } from './dom';
import { Link } from './link';
import { Popup } from './popup';

export class Indicator extends Widget {
  private link: Link | null = null;
  private readonly button = element('button', { className: 'torchdevice-label' });
  private readonly dismiss = element('button', { title: 'Dismiss the warning', ariaLabel: 'Dismiss the warning' }, '✕');
  private readonly popup = new Popup((name, checked) => this.act(name, checked));

  constructor() {
    super();
    this.addClass('torchdevice-indicator');
    // Otherwise the notebook's shortcuts would take Enter and Escape.
    this.node.dataset.lmSuppressShortcuts = 'true';
    this.node.append(this.button, this.dismiss, this.popup.node);
    this.button.ariaLive = 'polite';
    this.button.onclick = () => this.open();
    this.dismiss.onclick = () => this.link?.dismissWarning();
    this.render();
  }

  follow(link: Link | null): void {
    this.link?.changed.disconnect(this.render, this);
    this.link = link;
    link?.changed.connect(this.render, this);
    this.render();
  }

  private act(name: string, checked?: boolean): void {
    if (this.link?.kernel?.status === 'busy') {
      Notification.info('This waits for the running cell. Interrupt the kernel to have it now.', { autoClose: 10_000 });
    }
    this.link?.act(name, checked);
  }

  private open(): void {
    if (this.link?.state.presence === 'installed') {
      this.link.greet(true);
    } else {
      this.popup.placeBy(this.node);
      this.link?.send({ event: 'refresh', whole: true });
    }
  }

  private readonly render = (): void => {
    const link = this.link;
    const isLoaded = link?.state.presence === 'loaded';
    const warning = link?.state.warning;
    this.node.style.display = isLoaded || link?.state.presence === 'installed' ? '' : 'none';
    this.toggleClass('torchdevice-warns', Boolean(warning));
    this.dismiss.hidden = !warning;
    this.button.popoverTargetElement = isLoaded ? this.popup.node : null;
    if (isLoaded) {
      this.button.textContent = warning ? '⚠ Training on the CPU' : (link.state.status?.label ?? 'torchdevice');
      this.button.title = warning?.replace(/`/g, '') ?? 'Show the device map';
      this.popup.show(link.state);
    } else {
      this.button.textContent = 'Load torchdevice';
      this.button.title = 'Run %load_ext jupyter_torchdevice in this kernel';
    }
  };
}
