/** The device map, opened from the indicator. As a popover, it closes on Escape or on a click elsewhere. */

import { element } from './dom';
import { Link } from './link';

const GAP = 4;

export class Popup {
  readonly node: HTMLElement;
  private readonly warning = element('p');
  private readonly map = element('div');
  private readonly toggle = element('input', { type: 'checkbox', role: 'switch' });
  private readonly fastai = element(
    'label',
    { title: 'Sets default_device in this kernel, and takes each Learner along. No cell is edited.' },
    this.toggle,
    'Have fastai use the CPU',
  );

  constructor(onSwitch: (cpu: boolean) => void) {
    const role = { popover: 'auto', role: 'dialog', ariaLabel: 'Device map', tabIndex: -1 };
    this.node = element('div', { className: 'torchdevice-popup', ...role }, this.warning, this.map, this.fastai);
    this.toggle.onchange = () => onSwitch(this.toggle.checked);
  }

  show({ status, warning }: Link): void {
    this.warning.hidden = !warning;
    this.warning.textContent = `⚠ ${warning} Move the model and its batches there to train faster.`;
    this.map.innerHTML = status?.map ?? 'The map will be here when the kernel is free.';
    this.fastai.hidden = (status?.fastaiOnCpu ?? null) === null;
    this.toggle.checked = status?.fastaiOnCpu ?? false;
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
