/** Microsoft's Jupyter extension lends no comm, so each exchange with a kernel is a line of code and its output. */

import type { Jupyter, Kernel } from '@vscode/jupyter-extension';
import { CancellationTokenSource, extensions, NotebookDocument } from 'vscode';

import { CHANNEL, FromKernel } from '../../src/protocol';
import { ToKernel } from './protocol';

const ANSWER = `application/vnd.${CHANNEL}.answer+json`;
const ENTRY = 'jupyter_torchdevice.hosts.ipython.vscode_entry';
const never = new CancellationTokenSource().token;

/** Undefined until the user has started one. */
export async function kernelOf(notebook: NotebookDocument): Promise<Kernel | undefined> {
  const jupyter = await extensions.getExtension<Jupyter>('ms-toolsai.jupyter')?.activate();
  const kernel = await jupyter?.kernels.getKernel(notebook.uri);
  return kernel?.language === 'python' ? kernel : undefined;
}

/** It waits its turn behind the cells. Undefined if the kernel has not loaded the package. */
export async function exchange(kernel: Kernel, messages: ToKernel[]): Promise<FromKernel[] | undefined> {
  const post = Buffer.from(JSON.stringify(messages)).toString('base64');
  const isLoaded = `'jupyter_torchdevice' in get_ipython().extension_manager.loaded`;
  const code = `if ${isLoaded}: __import__('importlib').import_module('${ENTRY}').exchange('${post}')`;
  let answer: { messages: FromKernel[] } | undefined;
  for await (const output of kernel.executeCode(code, never)) {
    const item = output.items.find(({ mime }) => mime === ANSWER);
    answer = item ? (JSON.parse(new TextDecoder().decode(item.data)) as typeof answer) : answer;
  }
  return answer?.messages;
}

export function isAccessDenied(error: unknown): boolean {
  return (error as Error | undefined)?.name === 'vscode.jupyter.apiAccessRevoked';
}
