/** The device map, opened from the indicator. As a popover, it closes on Escape or on a click elsewhere. */

import { element, redraw } from './dom';
import { State } from './link';
import { Action } from './protocol';

const GAP = 4;

export class Popup {
  readonly node: HTMLElement;
  private readonly warning = element('p');
  private readonly map = element('div', { className: 'torchdevice-rows' });
  private readonly actions = element('div', { className: 'torchdevice-actions' });

  constructor(private readonly onAction: (name: string, checked?: boolean) => void) {
    const role = { popover: 'auto', role: 'dialog', ariaLabel: 'Device map', tabIndex: -1 };
    this.node = element('div', { className: 'torchdevice-popup', ...role }, this.warning, this.map, this.actions);
  }

  show({ status, warning, actions }: State): void {
    this.warning.hidden = !warning;
    const parts = (warning ?? '').split('`').map((part, index) => (index % 2 ? element('code', {}, part) : part));
    this.warning.replaceChildren('⚠ ', ...parts);
    this.map.innerHTML = status?.map ?? 'The map will be here when the kernel is free.';
    this.actions.hidden = !actions.length;
    redraw(
      this.actions,
      actions.map(action => this.control(action)),
      this.node,
    );
  }

  private control({ name, caption, tooltip, checked }: Action): HTMLElement {
    if (checked !== null) {
      const toggle: HTMLInputElement = element('input', {
        type: 'checkbox',
        role: 'switch',
        checked,
        onchange: () => this.onAction(name, toggle.checked),
      });
      return element('label', { title: tooltip }, toggle, caption);
    }
    const onclick = () => {
      this.node.hidePopover();
      this.onAction(name);
    };
    return element('button', { className: 'torchdevice-button', title: tooltip, onclick }, caption);
  }

  /** Above a status bar, or below a toolbar; and towards the middle of the window. */
  placeBy(anchor: HTMLElement): void {
    const { top, bottom, left, right } = anchor.getBoundingClientRect();
    const vertical = top > innerHeight / 2 ? { bottom: innerHeight - top + GAP } : { top: bottom + GAP };
    const horizontal = left > innerWidth / 2 ? { right: innerWidth - right } : { left };
    this.node.style.inset = '';
    for (const [side, distance] of Object.entries({ ...vertical, ...horizontal })) {
      this.node.style.setProperty(side, `${distance}px`);
    }
  }
}
