"""What the kernel sees of Colab: a stand-in for `google.colab`, and a driver that makes the page's requests.

The wire format is that of `google.colab._message`, so `COLAB_SOURCE`, a checkout of googlecolab/colabtools, can take
the stand-in's place. How Colab's page behaves is assumed.
"""

import html
import json
import os
import sys
import types

RIG = f"""\
import runpy
runpy.run_path({__file__!r})["install"](get_ipython())
"""


def install(shell):
    """In the kernel."""
    if source := os.environ.get("COLAB_SOURCE"):
        sys.path.append(source)
        from google.colab import _shell

        shell.__class__ = _shell.Shell
        return

    def blocking_request(request_type, timeout_sec):
        kernel, metadata = shell.kernel, {"colab_request_type": request_type, "colab_msg_id": 1}
        kernel.session.send(kernel.iopub_socket, "colab_request", {"request": ""}, metadata=metadata)
        reply = kernel.session.recv(kernel.stdin_socket, 0)[1]["content"]["value"]
        if "error" in reply:
            raise colab._message.MessageError(reply["error"])
        return reply["data"]

    callbacks = {}
    colab = sys.modules["google.colab"] = types.ModuleType("google.colab")
    sys.modules.setdefault("google", types.ModuleType("google")).colab = colab
    colab._message = types.SimpleNamespace(blocking_request=blocking_request, MessageError=RuntimeError)
    colab.output = types.SimpleNamespace(register_callback=callbacks.__setitem__, unregister_callback=callbacks.pop)
    colab.output._js = types.SimpleNamespace(_invoke_function=lambda name, args, _: callbacks[name](*json.loads(args)))
    shell.__class__ = type("Shell", (type(shell),), {"__module__": "google.colab._shell"})


class Colab:
    """Cells by id, and the outputs of each."""

    def __init__(self, kernel):
        self.kernel, self.cells, self.outputs = kernel, {}, {}
        self.answers = True

    def run(self, cell_id, text=None):
        self.cells[cell_id] = text or self.cells[cell_id]
        self.outputs[cell_id] = []
        self._request(cell_id, self.cells[cell_id], store_history=True)

    def invoke(self, cell_id, name, arguments):
        """`google.colab.kernel.invokeFunction`. It is not known to be silent, so here it is not."""
        call = (
            f"__import__('google.colab').colab.output._js._invoke_function({name!r}, {json.dumps(arguments)!r}, '{{}}')"
        )
        answer = self._request(cell_id, "pass", store_history=False, user_expressions={"it": call})
        return answer["user_expressions"]["it"]

    def html(self, cell_id):
        return "".join(output["html"] for output in self.outputs[cell_id])

    def _request(self, cell_id, code, **content):
        client = self.kernel.client
        content = {"code": code, "silent": False, "stop_on_error": False} | content
        request = self.kernel.send("execute_request", content, colab={"cell_id": cell_id})
        while True:
            message = client.get_iopub_msg(timeout=300)
            if message["msg_type"] == "colab_request":
                self._answer(message["metadata"]["colab_msg_id"])
            elif message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    break
                self._show(cell_id, message["msg_type"], message["content"])
        while (reply := client.get_shell_msg(timeout=300))["parent_header"]["msg_id"] != request:
            pass
        return reply["content"]

    def _answer(self, number):
        cells = [{"cell_type": "markdown", "metadata": {"id": "title"}, "source": ["# Title"]}]
        for key, text in self.cells.items():
            cells.append({"cell_type": "code", "metadata": {"id": key}, "source": text.splitlines(keepends=True)})
        answer = {"data": {"ipynb": {"cells": cells}}} if self.answers else {"error": "No answer"}
        self.kernel.client.input({"type": "colab_reply", "colab_msg_id": number, **answer})

    def _show(self, cell_id, kind, content):
        data, key = content.get("data", {}), content.get("transient", {}).get("display_id")
        plain = data.get("text/plain") or content.get("text") or content.get("ename", "")
        shown = data.get("text/html", f"<pre>{html.escape(plain)}</pre>")
        if kind == "update_display_data":
            for output in (output for outputs in self.outputs.values() for output in outputs if output["key"] == key):
                output["html"] = shown
        elif kind in ("display_data", "execute_result", "stream", "error"):
            self.outputs[cell_id].append({"key": key, "html": shown})
