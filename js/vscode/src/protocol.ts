/** What VS Code adds to the shared protocol. Its other end is jupyter_torchdevice/hosts/vscode/. */

import * as shared from '../../src/protocol';

/** A card also has the panel of the same id. An output that is only a panel has no `html`. */
export interface Output extends shared.PanelOutput {
  /** Escaped by the kernel. */
  html?: string;
}

export type ToKernel = shared.ToKernel | { event: 'redeem'; ticket: string } | { event: 'idle' };

export type FromRenderer = { event: 'shown'; panel: string } | Extract<ToKernel, { event: 'click' }>;

/** What an output should now show. */
export interface View {
  id: string;
  /** In place of the card that the output has. */
  html?: string;
  panel?: shared.PanelState | null;
  /** Why the kernel could not be asked. */
  obstacle?: string;
}
