"""A quick stand-in for a kernel: a plain IPython shell, forked from one that has done all the slow imports.

It has no front end, so cards are shown as text, and what a cell prints is thrown away.
"""

import atexit
import functools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path

from .kernel import TIMEOUT, Driver, Run, assert_no_failure_logged, fresh_kernel
from .machine import DEVICE, REAL, setup_code

EVERYDAY = ["torch._dynamo", "matplotlib.pyplot", "matplotlib.backends.backend_agg", "pandas", "sklearn.metrics"]
# These patch torch, or look at the device as they load, so only a notebook that imports them gets them.
ON_REQUEST = {
    "torchvision": "import torchvision",
    "fastai": "import fastai.basics",
    "fastai.vision": "import fastai.vision.all",
    "transformers": "from transformers import BertModel, Trainer",
    "lightning": "import lightning",
}
# An event loop, worker processes and widgets are not the same without ipykernel.
NEEDS_KERNEL = re.compile(r"\bawait\b|num_workers\W+[1-9]|ipywidgets")
# Asking the driver makes every later fork refuse CUDA with another error. Shells are only for machines with no GPU.
NO_DRIVER = """
import torch
if hasattr(torch._C, "_cuda_getDeviceCount"):
    torch._C._cuda_getDeviceCount = lambda: 0
"""

_forking = threading.Lock()


class Shell(Driver):
    def __init__(self, connection, pid=None):
        self.connection, self.pid, self.folder = connection, pid, None

    def ask(self, *request):
        self.connection.send(request)
        return self._answer()

    def _answer(self):
        assert self.connection.poll(TIMEOUT), "the shell did not answer in time"
        try:
            error, answer = self.connection.recv()
        except EOFError:
            raise AssertionError("the shell died") from None
        assert not error, error
        return answer

    def fork(self):
        ours, theirs = Pipe()
        with theirs:
            self.connection.send(("fork",))
            send_handle(self.connection, theirs.fileno(), self.pid)
            self._answer()
        copy = Shell(ours)
        copy.pid = copy._answer()
        return copy

    def run(self, code, cell_id=None, silent=False, store_history=True):
        return Run(self.ask("run", code, cell_id, silent), [])

    def value(self, expression):
        """The value of an expression, through JSON."""
        return json.loads(self.ask("value", expression))


@functools.cache
def _root():
    """The shell that all others descend from. Each ends when its connection closes, so none outlives this run."""
    ours, theirs = Pipe()
    profile = tempfile.TemporaryDirectory()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.shell_server", str(theirs.fileno())],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"IPYTHONDIR": profile.name, "MPLBACKEND": "agg", "OMP_NUM_THREADS": "1"},
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    atexit.register(lambda: (process.kill(), process.wait(), profile.cleanup()))
    root = Shell(ours, process.pid)
    root.ask("prepare", NO_DRIVER)
    root.ask("prepare", "\n".join(f"try: import {name}\nexcept ImportError: pass" for name in EVERYDAY))
    root.ask("import_package")
    return root


@functools.cache
def _template(device, libraries):
    if libraries:
        template = _template(device, libraries[:-1]).fork()
        template.ask("prepare", ON_REQUEST[libraries[-1]])
    else:
        template = _root().fork()
        template.check(setup_code(device))
    return template


def _is_installed(module):
    return find_spec(module.partition(".")[0])


@contextmanager
def fresh_shell(device=DEVICE, rig="", code=""):
    """Like `fresh_kernel`. `code` is what it is going to run, whose libraries are imported beforehand."""
    imported = (name for name in ON_REQUEST if re.search(rf"(?m)^(import|from) {name}\b", code))
    with _forking:
        shell = _template(device, tuple(filter(_is_installed, imported))).fork()
    with shell.connection, tempfile.TemporaryDirectory() as folder:
        try:
            shell.folder = Path(folder)
            shell.ask("enter", folder)
            shell.check(rig)
            yield shell
        finally:
            if not shell.connection.poll():  # or else it has died, and its id is free for another process
                with suppress(ProcessLookupError):
                    os.kill(shell.pid, signal.SIGKILL)
            assert_no_failure_logged(shell.folder)  # it is the cause of any other failure


def fresh_runner(device, rig, code, real_kernel=False):
    """A shell if that will do for `code`, and else a kernel. A real accelerator does not survive a fork."""
    if real_kernel or REAL or sys.platform != "linux" or NEEDS_KERNEL.search(code):
        return fresh_kernel(device, rig)
    return fresh_shell(device, rig, code)
