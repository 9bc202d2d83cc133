/** The front end is thin: it shows, edits and runs what the kernel tells it to. */

import { ILabShell, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStatusBar } from '@jupyterlab/statusbar';

import { Indicator } from './indicator';
import { Notebooks } from './notebooks';

const ID = 'jupyter-torchdevice:plugin';

function addToStatusBar(notebooks: Notebooks, statusBar: IStatusBar, shell: ILabShell): void {
  const indicator = new Indicator();
  const follow = () => {
    const current = shell.currentWidget;
    indicator.follow(current instanceof NotebookPanel ? notebooks.linkOf(current) : null);
  };
  statusBar.registerStatusItem(ID, { item: indicator, align: 'left', rank: 3 });
  shell.currentChanged.connect(follow);
  follow();
}

function addToToolbars(notebooks: Notebooks, tracker: INotebookTracker): void {
  const add = (panel: NotebookPanel) => {
    const indicator = new Indicator();
    indicator.follow(notebooks.linkOf(panel));
    panel.toolbar.addItem('torchdevice', indicator);
  };
  tracker.forEach(add);
  tracker.widgetAdded.connect((_, panel) => add(panel));
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: 'Makes the edits of a device fix, and shows where the models of a notebook live.',
  autoStart: true,
  requires: [INotebookTracker, ISettingRegistry],
  optional: [IStatusBar, ILabShell],
  activate: async (
    _,
    tracker: INotebookTracker,
    registry: ISettingRegistry,
    statusBar: IStatusBar | null,
    shell: ILabShell | null,
  ) => {
    const settings = await registry.load(ID);
    const autoLoads = () => settings.get('autoLoad').composite === true;
    const notebooks = new Notebooks(tracker, autoLoads);
    settings.changed.connect(() => tracker.forEach(panel => autoLoads() && notebooks.linkOf(panel).greet(true)));
    if (statusBar && shell) {
      addToStatusBar(notebooks, statusBar, shell);
    } else {
      addToToolbars(notebooks, tracker);
    }
  },
};

export default plugin;
