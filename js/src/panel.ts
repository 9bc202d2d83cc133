/** The buttons under a card or a receipt, and what came of a click. */

import { IRenderMime } from '@jupyterlab/rendermime';
import { Widget } from '@lumino/widgets';

import { element, redraw } from './dom';
import { Links } from './links';
import { PANEL_MIME, PanelOutput, PanelState } from './protocol';

/** It is safe in an untrusted notebook: from the output it takes an id and plain text, and the rest from the kernel. */
export function panelFactory(links: Links): IRenderMime.IRendererFactory {
  return { safe: true, mimeTypes: [PANEL_MIME], defaultRank: 0, createRenderer: () => new Panel(links) };
}

class Panel extends Widget implements IRenderMime.IRenderer {
  private readonly row = element('div', { className: 'torchdevice-row' });
  private readonly message = element('div', { role: 'status' });
  private output: PanelOutput = { id: '', whenClosed: '' };
  private drawn = '';

  constructor(private readonly links: Links) {
    super();
    this.addClass('torchdevice-panel');
    this.node.tabIndex = -1;
    this.node.append(this.row, this.message);
    links.changed.connect(this.draw, this);
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const { id, whenClosed } = (model.data[PANEL_MIME] ?? {}) as Partial<PanelOutput>;
    this.output = { id: String(id), whenClosed: String(whenClosed ?? '') };
    this.draw();
    return Promise.resolve();
  }

  protected onAfterAttach(): void {
    this.draw();
  }

  private readonly draw = (): void => {
    const { id, whenClosed } = this.output;
    const link = this.links.of(this);
    const state = link && Object.hasOwn(link.state.panels, id) ? link.state.panels[id] : undefined;
    const isWaiting = state ? link?.clicked.has(id) : whenClosed && link?.state.presence === 'unknown';
    const note = isWaiting ? 'Waiting for the kernel…' : link && !state ? whenClosed : '';
    const drawing = JSON.stringify([state, note]);
    if (drawing !== this.drawn) {
      this.drawn = drawing;
      const buttons = state?.buttons.map(button => this.button(button, button.enabled && !isWaiting)) ?? [];
      const notes = note ? [element('span', { className: 'torchdevice-note', role: 'status' }, note)] : [];
      redraw(this.row, [...buttons, ...notes], this.node);
      this.message.innerHTML = isWaiting ? '' : (state?.message ?? '');
    }
  };

  /** It is never `disabled`, which would take the keyboard's focus from it. */
  private button({ key, caption, tooltip, primary }: PanelState['buttons'][number], enabled: boolean): HTMLElement {
    const className = `torchdevice-button${primary ? ' torchdevice-primary' : ''}`;
    const onclick = () => enabled && void this.links.of(this)?.click(this.output.id, key);
    return element('button', { className, title: tooltip, ariaDisabled: String(!enabled), onclick }, caption);
  }
}
