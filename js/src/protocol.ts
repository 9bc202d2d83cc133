/** The messages on the comm. Its other end is jupyter_torchdevice/hosts/jupyterlab/channel.py. */

export const CHANNEL = 'jupyter-torchdevice';

export interface Status {
  label: string;
  /** HTML, escaped by the kernel. */
  map: string;
  /** Null where fastai is not in use, or has no accelerator to choose. */
  fastaiOnCpu: boolean | null;
}

export interface Edit {
  id: string;
  before: string;
  after: string;
}

export interface Rerun {
  id: string;
  source: string;
  /** Tells the kernel that the next cell is the re-run. */
  ticket: string;
  /** Whether the kernel will skip the statements before the one that failed. */
  resumes: boolean;
}

export interface EditOrder {
  event: 'edit';
  edits: Edit[];
  rerun?: Rerun | null;
  /** A ticket that takes the fix back, if the cells cannot follow. */
  revert?: string;
}

export type FromKernel =
  | { event: 'loaded' | 'unloaded' }
  | { event: 'status'; status: Status; warning: string | null }
  | { event: 'warning'; warning: string | null }
  | { event: 'request'; ticket: string }
  | { event: 'refusal'; reason: string }
  | EditOrder;

export type ToKernel =
  | { event: 'outline'; notebook: string; cells: [id: string, source: string][] }
  | { event: 'refresh'; whole: boolean }
  | { event: 'switch'; cpu: boolean }
  | { event: 'dismiss' };
