"""One Jupyter server for JupyterLab and Notebook 7, with settings and kernels of its own."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import jupyter_torchdevice
from tests.support.machine import setup_code

BUNDLE = Path(jupyter_torchdevice.__file__).parent / "labextension"
LAUNCH = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
# The kernels differ in what they cost to start: only the first imports torch.
KERNELS = {
    "torch": {"language": "python", "argv": [*LAUNCH, f"--IPKernelApp.code_to_run={setup_code()}"]},
    "plain": {"language": "python", "argv": LAUNCH},
    "other": {"language": "scheme", "argv": LAUNCH},
}


@dataclass
class Server:
    url: str
    token: str
    home: Path

    @property
    def root(self):
        return self.home / "notebooks"

    def configure(self, settings):
        """Replace the user's settings, which are given by plugin id."""
        shutil.rmtree(self.home / "settings", ignore_errors=True)
        quiet = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False}}
        whole = {"@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"}}
        for plugin, values in (quiet | whole | settings).items():
            _write(self.home / "settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings", values)

    def disable(self, *extensions):
        _write(self.home / "config/labconfig/page_config.json", {"disabledExtensions": dict.fromkeys(extensions, True)})


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


@contextmanager
def serve(home):
    (home / "notebooks").mkdir()
    shutil.copytree(BUNDLE, home / "data/labextensions/jupyter-torchdevice")
    for name, spec in KERNELS.items():
        _write(home / f"data/kernels/{name}/kernel.json", spec | {"display_name": name})
    token = secrets.token_hex()
    environment = {
        "JUPYTER_TOKEN": token,
        "JUPYTER_PATH": home / "data",
        "JUPYTER_DATA_DIR": home / "data",
        "JUPYTER_CONFIG_DIR": home / "config",
        "JUPYTER_RUNTIME_DIR": home / "runtime",
        "JUPYTERLAB_SETTINGS_DIR": home / "settings",
        "JUPYTERLAB_WORKSPACES_DIR": home / "workspaces",
        "IPYTHONDIR": home / "ipython",
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"]
    options += [f"--{app}.expose_app_in_browser=True" for app in ("LabApp", "JupyterNotebookApp")]
    with open(home / "server.log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        process = subprocess.Popen(command, cwd=home / "notebooks", env=os.environ | environment, stderr=log)
    try:
        info = home / f"runtime/jpserver-{process.pid}.json"
        while not (info.exists() and info.read_text()):
            assert process.poll() is None, (home / "server.log").read_text()
            time.sleep(0.1)
        yield Server(json.loads(info.read_text())["url"], token, home)
    finally:
        process.terminate()
        process.wait()
