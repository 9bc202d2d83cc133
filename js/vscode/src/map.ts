/** The page of the device map. It has no script: each button is a link to a command. */

import { Action, News } from '../../src/protocol';

export const ACT = 'torchdevice.act';
export const DISMISS = 'torchdevice.dismiss';

/** VS Code gives the page the theme's colours and font. Only the map scrolls, so that the buttons stay in view. */
const HEAD = `<!DOCTYPE html>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
  body { display: flex; flex-direction: column; gap: 12px; box-sizing: border-box; max-height: 100vh; padding: 12px 20px }
  main { overflow: auto }
  table { min-width: 0 !important; width: 100% }
  code { color: inherit }
  nav { display: flex; flex-wrap: wrap; gap: 8px }
  nav a, nav a:hover {
    padding: 4px 12px; border-radius: 4px; text-decoration: none;
    border: 1px solid var(--vscode-button-border, transparent);
    background: var(--vscode-button-secondaryBackground); color: var(--vscode-button-secondaryForeground);
  }
  p { margin: 0; padding: 8px 12px; border-radius: 4px; background: rgb(230 145 20 / 20%) }
</style>`;

export function page(news: News | null | undefined): string {
  if (!news) {
    return `${HEAD}<main>The map will be here when the kernel sends it.</main>`;
  }
  const warning = news.warning && escaped(news.warning).replace(/`([^`]+)`/g, '<code>$1</code>');
  const banner = warning ? `<p>⚠ ${warning} <a href="command:${DISMISS}">Dismiss</a></p>` : '';
  return `${HEAD}${banner}<main>${news.status.map}</main><nav>${news.actions.map(button).join('')}</nav>`;
}

function button({ name, caption, tooltip, checked }: Action): string {
  const box = checked === null ? '' : checked ? '☑ ' : '☐ ';
  const target = `command:${ACT}?${encodeURIComponent(JSON.stringify(checked === null ? [name] : [name, !checked]))}`;
  return `<a href="${target}" title="${escaped(tooltip)}">${box}${escaped(caption)}</a>`;
}

function escaped(text: string): string {
  return text.replace(/[&<"]/g, character => `&#${character.charCodeAt(0)};`);
}
