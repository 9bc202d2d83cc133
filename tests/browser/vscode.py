"""VS Code, as code-server, with our extension installed as a user would install it."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from .lab import TIMEOUT, expect

CODE_SERVER = shutil.which("code-server")
REAL_JUPYTER = os.environ.get("JUPYTER_EXTENSION")  # the folder of Microsoft's, to use in place of the stand-in
LIGHT, DARK = re.compile(r"rgb\((1[5-9]|2\d)\d,"), re.compile(r"rgb\(\d\d?,")
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "window.autoDetectColorScheme": True,
    "workbench.editor.enablePreview": False,
    "window.dialogStyle": "custom",
    "chat.disableAIFeatures": True,
    "extensions.ignoreRecommendations": True,
    "extensions.autoCheckUpdates": False,
    "editor.autoClosingBrackets": "never",
    "editor.quickSuggestions": {"other": False},
    "workbench.reduceMotion": "on",
    "telemetry.telemetryLevel": "off",
    "jupyter.experiments.enabled": False,
    "files.autoSave": "off",
    "jupyter.askForKernelRestart": False,
}


@contextmanager
def serve(home, jupyter):
    """Yield the address of a VS Code that is open on the Jupyter server's folder."""
    extensions = home / "extensions"
    shutil.copytree(
        REAL_JUPYTER or Path(__file__).with_name("jupyter_stand_in"), extensions / "ms-toolsai.jupyter-0.0.0"
    )
    (home / "code-server/User").mkdir(parents=True)
    (home / "code-server/User/settings.json").write_text(json.dumps(SETTINGS))
    # Whichever VS Code the machine has, `code` is this one.
    (home / "bin").mkdir()
    (code := home / "bin/code").write_text(f'#!/bin/sh\nexec "{CODE_SERVER}" --extensions-dir "{extensions}" "$@"\n')
    code.chmod(0o755)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(code.parent), str(Path(CODE_SERVER).parent), os.environ["PATH"]]),
        "XDG_DATA_HOME": home,
        "XDG_CONFIG_HOME": home,
        "EXTENSIONS_GALLERY": "{}",
        "PASSWORD": jupyter.token,
        "SERVER_URL": jupyter.url,
        "SERVER_TOKEN": jupyter.token,
        "JUPYTER_PATH": jupyter.home / "data",
        "IPYTHONDIR": jupyter.home / "ipython",
    }
    install = "from jupyter_torchdevice.hosts.vscode.install import install; raise SystemExit(install())"
    subprocess.run([sys.executable, "-c", install], env=environment, check=True)
    options = ["--bind-addr=127.0.0.1:0", "--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    with open(log := home / "code-server.log", "w") as output:
        process = subprocess.Popen([code, *options], env=environment, stdout=output, start_new_session=True)
    try:
        while not (address := re.search(r"listening on (http\S+)", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield f"{address[1]}?folder={jupyter.root}"
    finally:
        os.killpg(process.pid, 15)
        process.wait()


class VSCode:
    def __init__(self, page, address, jupyter):
        self.page, self.root = page, jupyter.root
        self.notebook = page.locator(".notebookOverlay").last  # the earlier ones stay in the page, out of sight
        self.indicator = page.locator('[id="jupyter-torchdevice.jupyter-torchdevice.torchdevice"]')
        self.reset()
        page.route(re.compile(r"^https://(?![^/]*vscode-resource)"), lambda route: route.abort())
        page.goto(address)
        if page.url.partition("?")[0].endswith("/login"):
            page.locator("input[name=password]").fill(jupyter.token)
            page.keyboard.press("Enter")
        expect(page.locator(".explorer-folders-view")).to_be_visible()
        allow = page.get_by_role("button", name="Allow", exact=True)
        page.add_locator_handler(allow, lambda: allow.click())

    def reset(self):
        """Give the next notebook the whole window."""
        for tab in self.page.locator(".tab", has_text="Device map").all():
            tab.click(button="middle")
        self.page.set_viewport_size({"width": 1280, "height": 1600})

    def pick(self, text, shown):
        self.page.locator(".command-center-center").click()
        self.page.locator(".quick-input-box input").fill(text)
        self.choose(shown)

    def choose(self, text):
        self.page.locator(".quick-input-list .monaco-list-row", has_text=text).first.click()

    def command(self, name):
        self.pick(f">{name}", name)

    def open(self, *cells):
        import nbformat

        self.path = self.root / f"{uuid.uuid4().hex[:8]}.ipynb"
        metadata = {"language_info": {"name": "python"}}
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=metadata)
        nbformat.write(notebook, self.path)
        opened = self.page.locator(".notebookOverlay")
        before = opened.count()
        self.pick(str(self.path), self.path.name)
        expect(opened).to_have_count(before + 1)
        expect(self.cell(0)).to_be_visible()
        if REAL_JUPYTER:
            self.notebook.locator(".kernel-action-view-item").click()
            if self.page.locator(".quick-input-list", has_text="Select Another").count():
                self.choose("Select Another Kernel")
            self.choose("Jupyter Kernel...")
            self.choose(re.compile("^torch"))
        expect(self.notebook.locator(".kernel-action-view-item")).to_contain_text("torch")

    def webview(self, purpose):
        return self.page.locator(f'iframe.webview[src*="{purpose}"]').last.content_frame.frame_locator("#active-frame")

    @property
    def outputs(self):
        return self.webview("notebookRenderer").locator("#container")

    def button(self, name="Fix and re-run"):
        return self.outputs.get_by_role("button", name=name)

    def cell(self, index):
        return self.notebook.locator(f'.code-cell-row[data-index="{index}"]')

    def focus(self, index):
        self.cell(index).locator(".view-line").first.click()

    def run(self, index):
        self.focus(index)
        self.cell(index).locator(".run-button-container .codicon-notebook-execute").click()

    def run_all(self):
        self.notebook.get_by_role("button", name="Run All").click()

    def type_at_end(self, index, text):
        self.focus(index)
        self.page.keyboard.press("Control+End")
        self.page.keyboard.type(text)

    def expect_sources(self, sources):
        """By their place in the notebook, as it is saved."""
        deadline = time.monotonic() + TIMEOUT / 1000
        while True:
            self.page.locator(".tab", has_text=self.path.name).click()
            self.page.keyboard.press("Control+s")
            self.page.wait_for_timeout(300)
            cells = json.loads(self.path.read_text() or "{}").get("cells")
            saved = cells and {index: "".join(cells[index]["source"]) for index in sources}
            if saved == sources or time.monotonic() > deadline:
                assert saved == sources
                return

    def screenshots(self, name):
        """In both themes. Saved only if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            for theme in ("dark", "light"):
                self.page.emulate_media(color_scheme=theme)
                self.page.wait_for_timeout(3000)
                self.page.screenshot(path=Path(folder, f"{name}-{theme}.png"), scale="css")
