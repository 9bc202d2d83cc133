/** The front end is thin: it shows, edits and runs what the kernel tells it to. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { IConsoleTracker } from '@jupyterlab/console';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStatusBar } from '@jupyterlab/statusbar';

import { Indicator } from './indicator';
import { Links } from './links';
import { Orders } from './orders';
import { panelFactory } from './panel';
import { watchQueue } from './queue';
import { followLinks } from './reveal';

const ID = 'jupyter-torchdevice:plugin';

function addIndicator(
  { shell }: JupyterFrontEnd,
  indicator: Indicator,
  links: Links,
  statusBar: IStatusBar | null,
): void {
  const follow = () => indicator.follow(links.of(shell.currentWidget));
  if (statusBar) {
    statusBar.registerStatusItem(ID, { item: indicator, align: 'left', rank: 3 });
  } else {
    // Notebook 7. Its toolbar would hide the indicator in a narrow window.
    indicator.id = 'torchdevice-indicator';
    shell.add(indicator, 'menu', { rank: 10_500 });
  }
  shell.currentChanged?.connect(follow);
  links.added.connect(follow);
  follow();
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: 'Makes the edits of a device fix, and shows where the models of a notebook live.',
  autoStart: true,
  requires: [INotebookTracker, IRenderMimeRegistry, ISettingRegistry],
  optional: [IConsoleTracker, IStatusBar],
  activate: async (
    app,
    notebooks: INotebookTracker,
    rendermime: IRenderMimeRegistry,
    registry: ISettingRegistry,
    consoles: IConsoleTracker | null,
    statusBar: IStatusBar | null,
  ) => {
    const autoLoads = () => settings.get('autoLoad').composite === true;
    const indicator = new Indicator();
    const links = new Links({ autoLoads, isIndicatorVisible: () => indicator.isVisible });
    rendermime.addFactory(panelFactory(links)); // at once, since each notebook takes a copy of the registry
    const settings = await registry.load(ID);
    settings.changed.connect(() => autoLoads() && links.all.forEach(link => link.greet(true)));

    const orders = new Orders(notebooks, links);
    links.added.connect((_, link) =>
      link.addressed.connect(({ kernel }, message) => kernel && void orders.obey(kernel, message)),
    );
    const addNotebook = (panel: NotebookPanel) => {
      links.add(panel);
      followLinks(panel);
    };
    notebooks.forEach(addNotebook);
    notebooks.widgetAdded.connect((_, panel) => addNotebook(panel));
    consoles?.forEach(panel => links.add(panel));
    consoles?.widgetAdded.connect((_, panel) => links.add(panel));
    watchQueue(links);
    addIndicator(app, indicator, links, statusBar);
  },
};

export default plugin;
