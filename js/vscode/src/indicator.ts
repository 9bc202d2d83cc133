/** The status bar's item, and the device map that it opens. */

import { Disposable, StatusBarAlignment, ThemeColor, ViewColumn, WebviewPanel, window } from 'vscode';

import { Action } from '../../src/protocol';
import { Link } from './link';

export const SHOW_MAP = 'torchdevice.showMap';
export const ACT = 'torchdevice.act';

export class Indicator implements Disposable {
  /** The notebook that the map is of. It stays while the focus is elsewhere, as in the map itself. */
  mapped?: Link;

  private readonly item = window.createStatusBarItem('torchdevice', StatusBarAlignment.Left);
  private map?: WebviewPanel;

  constructor() {
    this.item.name = 'Torch Device';
    this.item.command = SHOW_MAP;
  }

  dispose(): void {
    this.item.dispose();
    this.map?.dispose();
  }

  /** `active` is the notebook in use, if any. */
  show(active: Link | undefined): void {
    if (active?.status) {
      const { status, warning } = active.status;
      this.item.text = `$(${warning ? 'warning' : 'chip'}) ${status.label}`;
      this.item.tooltip = warning ?? 'Show the device map';
      this.item.backgroundColor = warning ? new ThemeColor('statusBarItem.warningBackground') : undefined;
      this.item.show();
    } else {
      this.item.hide();
    }
    this.mapped = active ?? this.mapped;
    if (this.map) {
      this.map.webview.html = page(this.mapped?.status);
    }
  }

  openMap(link: Link): void {
    if (this.map) {
      this.map.reveal(undefined, true);
    } else {
      const beside = { viewColumn: ViewColumn.Beside, preserveFocus: true };
      this.map = window.createWebviewPanel('torchdevice.map', 'Device map', beside, { enableCommandUris: [ACT] });
      this.map.onDidDispose(() => (this.map = undefined));
    }
    this.show(link);
  }
}

/** VS Code gives the page the theme's colours and font. */
function page(news: Link['status'] | undefined): string {
  const policy = `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">`;
  const map = news?.status.map ?? 'The map will be here when the kernel sends it.';
  return `<!DOCTYPE html>${policy}<body style="padding: 12px 20px">${map}${news?.actions.map(link).join('') ?? ''}</body>`;
}

function link({ name, caption, tooltip, checked }: Action): string {
  const escaped = (text: string) => text.replace(/[&<"]/g, character => `&#${character.charCodeAt(0)};`);
  const box = checked === null ? '' : checked ? '☑ ' : '☐ ';
  const target = `command:${ACT}?${encodeURIComponent(JSON.stringify([name]))}`;
  return `<p><a href="${target}" title="${escaped(tooltip)}">${box}${escaped(caption)}</a></p>`;
}
