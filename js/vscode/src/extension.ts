/** The front end is thin: it shows, edits and runs what the kernel tells it to. */

import { commands, ExtensionContext, NotebookDocument, notebooks, window, workspace } from 'vscode';

import { Indicator, SHOW_MAP } from './indicator';
import { Link, Screen } from './link';
import { ACT, DISMISS } from './map';
import { FromRenderer } from './protocol';

export function activate({ subscriptions }: ExtensionContext): void {
  const links = new Map<NotebookDocument, Link>();
  const indicator = new Indicator();
  const renderer = notebooks.createRendererMessaging('torchdevice');
  const screen: Screen = {
    draw: view => void renderer.postMessage(view),
    statusChanged: () => indicator.show(window.activeNotebookEditor && links.get(window.activeNotebookEditor.notebook)),
  };

  function linkOf(notebook: NotebookDocument): Link {
    const link = links.get(notebook) ?? new Link(notebook, screen);
    links.set(notebook, link);
    return link;
  }

  /** VS Code asks the user before we first touch a kernel, so other notebooks are left alone. */
  function usesThePackage(notebook: NotebookDocument): boolean {
    const namesIt = () => notebook.getCells().some(cell => cell.document.getText().includes('torchdevice'));
    return notebook.notebookType === 'jupyter-notebook' && (links.has(notebook) || namesIt());
  }

  function hear(notebook: NotebookDocument, message: FromRenderer): void {
    if (message.event === 'shown') {
      linkOf(notebook).shown(message.panel);
    } else {
      void linkOf(notebook).ask(message);
    }
  }

  subscriptions.push(
    indicator,
    { dispose: () => links.forEach(link => link.dispose()) },
    renderer.onDidReceiveMessage(({ editor, message }) => hear(editor.notebook, message as FromRenderer)),
    window.onDidChangeActiveNotebookEditor(() => screen.statusChanged()),
    workspace.onDidChangeNotebookDocument(({ notebook, cellChanges }) => {
      if (cellChanges.some(({ executionSummary }) => executionSummary?.timing) && usesThePackage(notebook)) {
        linkOf(notebook).catchUp();
      }
      cellChanges.forEach(change => links.get(notebook)?.queue.hear(change));
    }),
    workspace.onDidCloseNotebookDocument(notebook => {
      links.get(notebook)?.dispose();
      links.delete(notebook);
    }),
    commands.registerCommand(ACT, (name: string, checked?: boolean) =>
      indicator.mapped?.ask({ event: 'action', name, checked }),
    ),
    commands.registerCommand(DISMISS, () => indicator.mapped?.dismissWarning()),
    commands.registerCommand(SHOW_MAP, async () => {
      if (window.activeNotebookEditor) {
        const link = linkOf(window.activeNotebookEditor.notebook);
        indicator.openMap(link);
        await link.ask({ event: 'refresh', whole: true });
      }
    }),
  );
}
