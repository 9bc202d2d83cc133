/**
 * The requests that we send a kernel. They are raw messages on the main shell: JupyterLab's comm objects
 * may go over a subshell, and only the first connection to a kernel gets any.
 */

import { Kernel, KernelMessage } from '@jupyterlab/services';

import { CHANNEL, FromKernel, ToKernel } from './protocol';

type Connection = Kernel.IKernelConnection;
export type Presence = 'absent' | 'installed' | 'loaded';

const PACKAGE = 'jupyter_torchdevice';

export function send(kernel: Connection, data: ToKernel): void {
  const content = { comm_id: CHANNEL, data };
  const envelope = { msgType: 'comm_msg', channel: 'shell', session: kernel.clientId } as const;
  kernel.sendShellMessage(KernelMessage.createMessage<KernelMessage.ICommMsgMsg<'shell'>>({ ...envelope, content }));
}

export function read(message: KernelMessage.IMessage): FromKernel | null {
  const isOurs = KernelMessage.isCommMsgMsg(message) && message.content.comm_id === CHANNEL;
  return isOurs ? (message.content.data as FromKernel) : null;
}

/** Run code unseen by the history and the notebook, and evaluate `expression` after it. */
async function execute(kernel: Connection, code: string, expression = 'None'): Promise<string> {
  const request = { code, silent: true, store_history: false, stop_on_error: false, user_expressions: { expression } };
  const { content } = await kernel.requestExecute(request).done;
  if (content.status === 'ok') {
    const value = content.user_expressions.expression as { data?: Record<string, string> } | undefined;
    return value?.data?.['text/plain'] ?? '';
  }
  // When a cell fails, the kernel aborts all that was queued behind it.
  return content.status === 'error' ? '' : execute(kernel, code, expression);
}

/** Leave messages for the extension to find when it is loaded. */
export async function leave(kernel: Connection, messages: ToKernel[]): Promise<void> {
  const value = `__import__('json').loads(${JSON.stringify(JSON.stringify(messages))})`;
  await execute(kernel, '', `get_ipython().meta.update({'${CHANNEL}-inbox': ${value}})`);
}

/** Resolves once the kernel has worked through the cells that are queued. */
export async function waitForTurn(kernel: Connection): Promise<void> {
  await execute(kernel, '');
}

export async function redeem(kernel: Connection, ticket: string): Promise<void> {
  await execute(kernel, `__import__('sys').modules['${PACKAGE}.hosts.tickets'].redeem(${JSON.stringify(ticket)})`);
}

/**
 * Sign this connection in as a listener, and perhaps load the extension. It is one request, ahead of any cell,
 * because in Run All an answer to a later `%load_ext` would be queued behind the whole notebook.
 */
export async function greet(kernel: Connection, load: boolean): Promise<Presence> {
  const signIn = `shell.meta.setdefault('${CHANNEL}', set()).add(${JSON.stringify(kernel.clientId)})`;
  const installed = `__import__('importlib.util').util.find_spec('${PACKAGE}')`;
  const loaded = `'${PACKAGE}' in shell.extension_manager.loaded`;
  const loading = load ? `${installed} and shell.extension_manager.load_extension('${PACKAGE}')` : 'None';
  const presence = `'loaded' if ${loaded} else 'installed' if ${installed} else 'absent'`;
  const answer = await execute(kernel, '', `(lambda shell: [${signIn}, ${loading}, ${presence}][-1])(get_ipython())`);
  return answer === "'loaded'" ? 'loaded' : answer === "'installed'" ? 'installed' : 'absent';
}
