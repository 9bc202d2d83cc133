"""The far end of `shell.py`: a plain IPython shell that runs cells, or forks a copy of itself, on request."""

import gc
import importlib
import json
import logging
import os
import pkgutil
import signal
import sys
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


class Server:
    def __init__(self, connection):
        self.connection = connection
        # Formatting a traceback takes longer than most cells.
        config = Config(HistoryManager={"hist_file": ":memory:"}, InteractiveShell={"xmode": "Minimal"})
        self.shell = InteractiveShell.instance(config=config)

    def serve(self):
        while True:
            try:
                name, *arguments = self.connection.recv()
            except EOFError:
                os._exit(0)
            try:
                reply = "", getattr(self, name)(*arguments)
            except Exception as error:
                reply = f"{type(error).__name__}: {error}", None
            self.connection.send(reply)

    def fork(self):
        """The copy answers on the connection that comes with the request."""
        connection = Connection(recv_handle(self.connection))
        # Collections, and the extension's searches for functions and optimizers, then pass over the libraries.
        gc.freeze()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if os.fork():
            connection.close()
        else:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self.connection.close()
            self.connection = connection
        return os.getpid()

    def prepare(self, code):
        """Run code that leaves nothing in the user's namespace."""
        exec(code, {})

    def import_package(self):
        """All of it that a plain shell may load, except what would import a library for its own sake."""
        import jupyter_torchdevice as package

        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not {"hosts", "libraries", "__main__"} & set(module.name.split(".")):
                importlib.import_module(module.name)
        importlib.import_module("jupyter_torchdevice.hosts.ipython.extension")

    def enter(self, folder):
        os.chdir(folder)
        sys.path.insert(0, "")
        logging.getLogger("jupyter_torchdevice").handlers = [logging.FileHandler("failures.log", delay=True)]
        gc.enable()
        # A fork drops PyTorch's thread pool, and the autograd threads of two GPUs would race to make the next one.
        sys.modules["torch"].set_num_threads(1)

    def run(self, code, cell_id, silent):
        """Return the content of a kernel's reply."""
        result = self.shell.run_cell(code, store_history=not silent, silent=silent, cell_id=cell_id)
        if result.success:
            return {"status": "ok"}
        error = result.error_in_exec if result.error_before_exec is None else result.error_before_exec
        return {"status": "error", "ename": type(error).__name__, "evalue": str(error)}

    def value(self, expression):
        return json.dumps(eval(expression, self.shell.user_ns))


if __name__ == "__main__":
    gc.disable()  # imports make next to no garbage
    Server(Connection(int(sys.argv[1]))).serve()
