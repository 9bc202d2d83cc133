"""A page of JupyterLab or Notebook 7, used as a person would use it."""

import json
import os
import time
import uuid
from pathlib import Path

TIMEOUT = int(os.environ.get("BROWSER_TIMEOUT", 60)) * 1000
PANEL = "jupyterapp.shell.currentWidget"
KERNEL = f"{PANEL}.sessionContext.session.kernel"


def expect(target):
    """Imported late, so that a missing Playwright is a skip that CI can see."""
    from playwright.sync_api import expect

    expect.set_options(timeout=TIMEOUT)
    return expect(target)


class Lab:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.indicator = page.locator(".torchdevice-label")
        self.popup = page.get_by_role("dialog", name="Device map")

    @property
    def notebook(self):
        """The one in use."""
        return self.page.locator("id=" + self.page.evaluate(f"{PANEL}.id"))

    def use_subshells(self, mode):
        self.server.configure({"@jupyterlab/apputils-extension:kernels-settings": {"commsOverSubshells": mode}})

    def let_go(self):
        (self.server.root / "go").touch()

    def wait_for_file(self, name):
        deadline = time.monotonic() + TIMEOUT / 1000
        while not (self.server.root / name).exists():
            assert time.monotonic() < deadline, f"{name} was never written"
            self.page.wait_for_timeout(50)

    def write(self, cells, kernel="torch"):
        import nbformat

        self.name = f"{uuid.uuid4().hex[:8]}.ipynb"
        metadata = {"kernelspec": {"name": kernel, "display_name": kernel}}
        nodes = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        notebook = nbformat.v4.new_notebook(cells=nodes, metadata=metadata)
        nbformat.write(notebook, self.server.root / self.name)
        return self.name

    def visit(self, name, app="lab"):
        path = f"lab/workspaces/{uuid.uuid4().hex}/tree" if app == "lab" else "notebooks"
        self.page.goto(f"{self.server.url}{path}/{name}?token={self.server.token}")
        self.wait_for_kernel()

    def open(self, *cells, kernel="torch", app="lab"):
        self.visit(self.write(cells, kernel), app)

    def open_tab(self, name, **options):
        self.command("docmanager:open", path=name, **options)
        self.page.wait_for_function(f"{PANEL}?.context?.path === {json.dumps(name)}")
        self.wait_for_kernel()

    def wait_for_kernel(self):
        """By a round trip, since the status comes from broadcasts, which a new connection can miss."""
        self.page.wait_for_function(f"window.{KERNEL.replace('.', '?.')}?.connectionStatus === 'connected'")
        self.page.wait_for_function(f"{KERNEL}.requestKernelInfo()")

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])

    def reload(self, busy=False):
        self.save()
        self.page.reload()
        if busy:
            self.page.wait_for_function(f"window.{PANEL.replace('.', '?.')}?.context?.isReady")
        else:
            self.wait_for_kernel()

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")

    def restart(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")

    def cell(self, index):
        return self.notebook.locator(".jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea").first

    def button(self, name="Fix and re-run"):
        return self.notebook.get_by_role("button", name=name)

    def add_cell(self, source):
        self.page.evaluate(f"source => {{ {PANEL}.model.sharedModel.addCell({{cell_type: 'code', source}}) }}", source)

    def marked(self, index):
        return self.cell(index).locator(".torchdevice-marked")

    def use_theme(self, theme):
        if (body := self.page.locator("body")).get_attribute("data-jp-theme-name") != f"JupyterLab {theme}":
            self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
            expect(body).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")

    def select(self, index):
        self.page.evaluate(f"{PANEL}.content.activeCellIndex = {index}")

    def start(self, index):
        self.select(index)
        self.command("notebook:run-cell")

    def run(self, *indices):
        for index in indices:
            self.select(index)
            self.page.evaluate("jupyterapp.commands.execute('notebook:run-cell')")

    def run_all(self):
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

    def source(self, index):
        return self.page.evaluate(f"{PANEL}.model.cells.get({index}).sharedModel.getSource()")

    def expect_source(self, index, text):
        self.page.wait_for_function(
            f"text => {PANEL}.model.cells.get({index}).sharedModel.getSource() === text", arg=text
        )

    def type_at_end(self, index, text):
        self.cell(index).locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+End")
        self.page.keyboard.type(text)

    def value(self, expression):
        """The repr of an expression, once the kernel has worked through what is queued."""
        request = {"code": "", "silent": True, "user_expressions": {"it": expression}}
        answer = self.page.evaluate(f"async it => (await {KERNEL}.requestExecute(it).done).content", request)
        assert answer["user_expressions"]["it"]["status"] == "ok", answer
        return answer["user_expressions"]["it"]["data"]["text/plain"]

    def screenshot(self, name, target=None):
        """Saved only if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            (target or self.page).screenshot(path=Path(folder, f"{name}.png"))
