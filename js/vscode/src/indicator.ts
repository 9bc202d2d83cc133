/** The status bar's item, and the device map that it opens. */

import { Disposable, StatusBarAlignment, ThemeColor, ViewColumn, WebviewPanel, window } from 'vscode';

import { Link } from './link';
import { ACT, DISMISS, page } from './map';

export const SHOW_MAP = 'torchdevice.showMap';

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
      this.item.text = warning ? '$(warning) Training on the CPU' : `$(chip) ${status.label}`;
      this.item.tooltip = warning?.replaceAll('`', '') ?? 'Show the device map';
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
      this.map = window.createWebviewPanel('torchdevice.map', 'Device map', beside, {
        enableCommandUris: [ACT, DISMISS],
      });
      this.map.onDidDispose(() => (this.map = undefined));
    }
    this.show(link);
  }
}
