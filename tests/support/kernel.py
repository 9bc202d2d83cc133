"""Real ipykernel processes, driven as a front end drives them.

Importing torch takes longer than most tests, so kernels are forked from a server that has imported it once.
"""

import ast
import json
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jupyter_client.blocking import BlockingKernelClient
from jupyter_client.connect import write_connection_file

from .machine import DEVICE, REAL, setup_code

TIMEOUT = 300
# Metal does not survive a fork.
_processes = multiprocessing.get_context("spawn" if sys.platform == "darwin" else "forkserver")
# None of these may ask whether CUDA is there, as `torch.utils.cpp_extension` does: a fork could not start it then.
_SLOW_IMPORTS = "ipykernel.kernelapp torch torch._dynamo jupyter_torchdevice.engine"
_processes.set_forkserver_preload([*_SLOW_IMPORTS.split(), __name__])


@dataclass
class Run:
    """What one execute request brought back."""

    reply: dict
    messages: list

    @property
    def error(self):
        ok = self.reply["status"] == "ok"
        return "" if ok else f"{self.reply.get('ename')}: {self.reply.get('evalue', '')[:300]}"

    def of_type(self, *types):
        return [message["content"] for message in self.messages if message["msg_type"] in types]

    def shown(self, mime):
        outputs = self.of_type("display_data", "execute_result")
        return "\n".join(output["data"][mime] for output in outputs if mime in output["data"])

    @property
    def text(self):
        return "".join(stream["text"] for stream in self.of_type("stream")) + self.shown("text/plain")


class Driver:
    """What a kernel and its stand-in have in common, given `run`, `value` and `folder`."""

    def check(self, code):
        """Run code that must pass, unseen by the history and by the extension."""
        run = self.run(code, silent=True, store_history=False)
        assert not run.error, run.error
        return run

    def diagnosis(self):
        return self.value("(lambda d: d and d.to_dict())(__import__('jupyter_torchdevice').last_diagnosis())")

    def save(self, cells):
        """Save the notebook where Jupyter Server would tell the kernel that it is."""
        saved = [{"cell_type": "code", "id": f"cell-{index}", "source": text} for index, text in enumerate(cells)]
        (path := self.folder / "notebook.ipynb").write_text(json.dumps({"nbformat": 4, "cells": saved}))
        self.check(f"__import__('os').environ['JPY_SESSION_NAME'] = {str(path)!r}")


class Kernel(Driver):
    def __init__(self, client, pid, folder):
        self.client, self.pid, self.folder = client, pid, folder

    def send(self, kind, content, **metadata):
        request = self.client.session.msg(kind, content, metadata=metadata)
        self.client.shell_channel.send(request)
        return request["header"]["msg_id"]

    def start(self, code, cell_id=None, **content):
        defaults = {"code": code, "silent": False, "store_history": True, "allow_stdin": False, "stop_on_error": False}
        return self.send("execute_request", defaults | content, **({"cellId": cell_id} if cell_id else {}))

    def listen(self, request):
        """Every broadcast until the kernel has finished with `request`."""
        messages = []
        while True:
            messages.append(message := self.client.get_iopub_msg(timeout=TIMEOUT))
            if (
                message["parent_header"].get("msg_id") == request
                and message["content"].get("execution_state") == "idle"
            ):
                return messages

    def finish(self, request):
        messages = self.listen(request)
        while (reply := self.client.get_shell_msg(timeout=TIMEOUT))["parent_header"]["msg_id"] != request:
            pass
        return Run(reply["content"], messages)

    def run(self, code, cell_id=None, **content):
        return self.finish(self.start(code, cell_id, **content))

    def value(self, expression):
        """The value of an expression, through JSON."""
        asked = {"it": f"__import__('json').dumps({expression})"}
        answer = self.run("", silent=True, user_expressions=asked).reply["user_expressions"]["it"]
        assert answer["status"] == "ok", f"{answer['ename']}: {answer['evalue']}"
        return json.loads(ast.literal_eval(answer["data"]["text/plain"]))

    def interrupt(self):
        os.kill(self.pid, signal.SIGINT)


def assert_no_failure_logged(folder):
    """The extension hides its own failures from users, but logs them."""
    assert not (log := folder / "failures.log").exists(), log.read_text()[-3000:]


def _serve(folder, connection_file, environment):
    from ipykernel.kernelapp import IPKernelApp

    os.chdir(folder)
    os.environ.update(environment, IPYTHONDIR=str(Path(connection_file).parent))
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    # DataLoader workers should start as they do in any other kernel.
    multiprocessing.set_start_method(None, force=True)
    IPKernelApp.launch_instance(["-f", connection_file, "--HistoryManager.hist_file=:memory:"])


@contextmanager
def fresh_kernel(device=DEVICE, rig=""):
    """A new kernel in an empty folder, with `device` as its accelerator and `rig` run."""
    with tempfile.TemporaryDirectory() as private, tempfile.TemporaryDirectory() as folder:
        connection_file, _ = write_connection_file(
            f"{private}/kernel.json", transport="ipc", ip=f"{private}/k", key=b"k"
        )
        environment = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" and REAL else {}
        process = _processes.Process(target=_serve, args=(folder, connection_file, environment))
        process.start()
        client = BlockingKernelClient(connection_file=connection_file)
        client.load_connection_file()
        client.start_channels(hb=False)
        try:
            kernel = Kernel(client, process.pid, Path(folder))
            # iopub greets a new subscriber only on recent kernels; a reply that echoes there works on all.
            while True:
                client.kernel_info(reply=True, timeout=TIMEOUT)
                if client.iopub_channel.socket.poll(100):
                    break
            error = kernel.run(f"{setup_code(device)}\n{rig}").error
            assert not error, f"the rig failed: {error}"
            yield kernel
            assert_no_failure_logged(kernel.folder)
        finally:
            client.stop_channels()
            process.kill()
            process.join()
