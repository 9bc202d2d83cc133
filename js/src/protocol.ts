/** The messages on the comm. Its other end is jupyter_torchdevice/hosts/jupyterlab/channel.py. */

export const CHANNEL = 'jupyter-torchdevice';

export interface Status {
  label: string;
  /** HTML, escaped by the kernel. */
  map: string;
}

/** A button under the map. */
export interface Action {
  name: string;
  caption: string;
  tooltip: string;
  /** Unless it is null, the action is drawn as a switch. */
  checked: boolean | null;
}

/** All that an indicator shows. */
export interface News {
  status: Status;
  warning: string | null;
  actions: Action[];
}

/** The output that stands for a panel. The rest comes from the kernel, and is never saved. */
export const PANEL_MIME = `application/vnd.${CHANNEL}.panel+json`;

export interface PanelOutput {
  id: string;
  /** What to say in its place, once no kernel has it. */
  whenClosed: string;
}

export interface PanelState {
  buttons: { key: string; caption: string; tooltip: string; primary: boolean; enabled: boolean }[];
  /** HTML, escaped by the kernel. */
  message: string;
}

/** For each cell that failed, the cells that were queued behind it and have not run since. */
export type Waiting = Record<string, string[]>;

export interface Edit {
  id: string;
  before: string;
  after: string;
  /** The lines of `after` that have changed, from 1. */
  lines?: number[];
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
  | ({ event: 'status' } & News)
  | { event: 'warning'; warning: string | null; actions: Action[] }
  | { event: 'panel'; id: string; state: PanelState | null }
  | { event: 'panels'; panels: Record<string, PanelState> }
  /** Redraw the output whose metadata has this id under `CHANNEL`. */
  | { event: 'replace'; id: string; data: Record<string, string> }
  | { event: 'run'; cells: string[] }
  | { event: 'insert'; source: string }
  | { event: 'request'; ticket: string }
  | { event: 'refusal'; reason: string }
  | EditOrder;

export type ToKernel =
  | { event: 'outline'; notebook: string; cells: [id: string, source: string][]; waiting?: Waiting }
  /** While it is out of sight, the kernel prints the CPU warning. */
  | { event: 'indicator'; visible: boolean }
  | { event: 'refresh'; whole: boolean }
  | { event: 'recall' }
  | { event: 'click'; panel: string; button: string }
  | { event: 'action'; name: string; checked?: boolean }
  | { event: 'dismiss' };
