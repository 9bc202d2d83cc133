/** Draws cards and their buttons among a cell's outputs, and reports the clicks. */

import type { ActivationFunction } from 'vscode-notebook-renderer';

import { element, redraw } from '../../src/dom';
import { FromRenderer, Output, View } from './protocol';
import style from './renderer.css';

const WAITING = 'Waiting for the kernel…';

class Drawing {
  readonly node = element('div', { className: 'torchdevice-view', tabIndex: -1 });
  private readonly card = element('div');
  private readonly row = element('div', { className: 'torchdevice-row' });
  private readonly message = element('div', { role: 'status' });
  private drawn = '';

  constructor(
    readonly output: Output,
    private readonly tell: (message: FromRenderer) => void,
  ) {
    this.node.append(this.card, this.row, this.message);
    this.draw({ id: output.id }, Boolean(output.whenClosed));
  }

  draw(view: View, isWaiting = false): void {
    const { html = this.output.html ?? '', panel, obstacle } = view;
    if (html !== this.drawn) {
      this.card.innerHTML = this.drawn = html; // otherwise a fold that the user has opened stays so
    }
    const buttons = (panel?.buttons ?? []).map(({ key, caption, tooltip, primary, enabled }) => {
      const isLive = enabled && !isWaiting;
      const onclick = () => {
        if (isLive) {
          this.draw(view, true);
          this.tell({ event: 'click', panel: view.id, button: key });
        }
      };
      const className = primary ? 'torchdevice-primary' : '';
      return element('button', { className, title: tooltip, ariaDisabled: String(!isLive), onclick }, caption);
    });
    const note = isWaiting ? WAITING : panel ? '' : this.output.whenClosed && (obstacle ?? this.output.whenClosed);
    redraw(this.row, [...buttons, element('span', { role: 'status' }, note)], this.node);
    this.message.innerHTML = isWaiting ? '' : (panel?.message ?? '');
  }
}

export const activate: ActivationFunction = context => {
  const drawings = new Map<string, Drawing>();
  const tell = (message: FromRenderer) => context.postMessage?.(message);
  document.head.append(element('style', {}, style));
  context.onDidReceiveMessage?.((view: View) => {
    drawings.forEach(drawing => drawing.output.id === view.id && drawing.draw(view));
  });
  return {
    renderOutputItem(item, container) {
      const drawing = new Drawing(item.json() as Output, tell);
      drawings.set(item.id, drawing);
      container.replaceChildren(drawing.node);
      tell({ event: 'shown', panel: drawing.output.id });
    },
    disposeOutputItem: id => (id === undefined ? drawings.clear() : void drawings.delete(id)),
  };
};
