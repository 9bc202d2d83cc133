/**
 * Takes the place of Microsoft's Jupyter extension, over real kernels on the tests' Jupyter server.
 * It makes the same requests, and has one queue for cells and for other extensions' code. It has no ipywidgets.
 */

const vscode = require('vscode');

const { NotebookCellOutput: Output, NotebookCellOutputItem: Item } = vscode;
const { SERVER_URL, SERVER_TOKEN } = process.env;
const address = path => `${SERVER_URL}api/kernels${path}?token=${SERVER_TOKEN}`;
const post = (path, body) => fetch(address(path), { method: 'POST', body: JSON.stringify(body) });

class Kernel {
  language = 'python';
  status = 'starting';
  #changed = new vscode.EventEmitter();
  onDidChangeStatus = this.#changed.event;
  #requests = new Map();

  constructor(notebook) {
    this.notebook = notebook;
    this.queue = this.#start();
  }

  async #start() {
    ({ id: this.id } = await (await post('', { name: 'torch' })).json());
    this.socket = new WebSocket(address(`/${this.id}/channels`).replace('http', 'ws'));
    this.socket.onmessage = ({ data }) => {
      const { channel, parent_header, msg_type, content } = JSON.parse(data);
      if (channel === 'iopub') {
        this.#requests.get(parent_header.msg_id)?.(msg_type, content);
      }
    };
    await new Promise(resolve => (this.socket.onopen = resolve));
    await this.execute(`__vsc_ipynb_file__ = ${JSON.stringify(this.notebook.uri.fsPath)}`, () => {});
  }

  restart() {
    this.#changed.fire((this.status = 'restarting'));
    this.socket.close();
    this.queue = fetch(address(`/${this.id}`), { method: 'DELETE' }).then(() => this.#start());
  }

  inTurn(work) {
    return (this.queue = this.queue.then(work));
  }

  execute(code, hear, cellId) {
    const header = { msg_id: crypto.randomUUID(), msg_type: 'execute_request', session: this.id, version: '5.3' };
    const content = { code, silent: false, stop_on_error: false, store_history: Boolean(cellId) };
    this.socket.send(JSON.stringify({ channel: 'shell', header, parent_header: {}, metadata: { cellId }, content }));
    return new Promise(resolve =>
      this.#requests.set(header.msg_id, (kind, content) => {
        if (kind !== 'status') {
          return hear(kind, content);
        }
        this.#changed.fire((this.status = content.execution_state));
        this.status === 'idle' && resolve();
      }),
    );
  }

  async *executeCode(code) {
    const outputs = [];
    await this.inTurn(() => this.execute(code, (kind, content) => outputs.push(...outputsOf(kind, content))));
    yield* outputs;
  }
}

function outputsOf(kind, { text, data, ename, evalue, traceback }) {
  const itemOf = ([mime, value]) => (typeof value === 'string' ? Item.text(value, mime) : Item.json(value, mime));
  switch (kind) {
    case 'stream':
      return [new Output([Item.stdout(text)])];
    case 'error':
      return [new Output([Item.error({ name: ename, message: evalue, stack: traceback.join('\n') })])];
    case 'display_data':
    case 'execute_result':
      return [new Output(Object.entries(data).map(itemOf), { outputType: 'display_data' })];
    default:
      return [];
  }
}

/** Whether it passed. */
async function runCell(kernel, execution) {
  const { document } = execution.cell;
  let passed = true;
  execution.start(Date.now());
  await execution.clearOutput();
  const hear = (kind, content) => {
    passed &&= kind !== 'error';
    execution.executionOrder = content.execution_count ?? execution.executionOrder;
    execution.appendOutput(outputsOf(kind, content));
  };
  await kernel.execute(document.getText(), hear, document.uri.toString());
  execution.end(passed, Date.now());
  return passed;
}

exports.activate = () => {
  const kernels = new Map();
  const kernelAt = uri => kernels.get(uri.toString());
  const controller = vscode.notebooks.createNotebookController('torch', 'jupyter-notebook', 'torch');
  controller.supportsExecutionOrder = true;
  controller.interruptHandler = ({ uri }) => post(`/${kernelAt(uri).id}/interrupt`);
  controller.executeHandler = (cells, notebook) => {
    const kernel = kernelAt(notebook.uri) ?? new Kernel(notebook);
    kernels.set(notebook.uri.toString(), kernel);
    const executions = cells.map(cell => controller.createNotebookCellExecution(cell));
    return kernel.inTurn(async () => {
      let goesOn = true;
      for (const execution of executions) {
        goesOn = goesOn ? await runCell(kernel, execution) : execution.end(undefined);
      }
    });
  };
  const prefer = notebook => controller.updateNotebookAffinity(notebook, vscode.NotebookControllerAffinity.Preferred);
  vscode.workspace.notebookDocuments.forEach(prefer);
  vscode.workspace.onDidOpenNotebookDocument(prefer);
  vscode.workspace.onDidCloseNotebookDocument(({ uri }) => {
    kernelAt(uri) && fetch(address(`/${kernelAt(uri).id}`), { method: 'DELETE' });
  });
  vscode.commands.registerCommand('jupyter.restartkernel', () =>
    kernelAt(vscode.window.activeNotebookEditor.notebook.uri).restart(),
  );
  return { kernels: { getKernel: async uri => kernelAt(uri) } };
};
