"""What the extension costs: python -m tests.benchmark

Each pair is measured in turns in one kernel, and the medians are compared.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from jupyter_torchdevice.hosts.jupyterlab.channel import NAME
from tests.support.kernel import fresh_kernel
from tests.support.machine import DEVICE, WITHOUT_THE_SIMULATOR

USUAL = Path(__file__).parent / "mutation" / "notebooks" / "cnn.py"
NAMESPACE = f"""
import contextlib, io, time, tracemalloc, torch, torchvision
from pytorch_memlab import MemReporter
device = torch.device("{DEVICE}")
{WITHOUT_THE_SIMULATOR}

def populate(times):
    for n in range(times):
        globals()[f"model{{n}}"] = torchvision.models.resnet50().to(device)
        globals()[f"tensors{{n}}"] = [torch.ones(4) for _ in range(10_000)]
    for n in range(300 * times):
        globals()[f"v{{n}}"] = [n, str(n), {{"x": torch.ones(2)}}][n % 3]

def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started

def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak

def memlab():
    with contextlib.redirect_stdout(io.StringIO()):
        MemReporter().report(device=torch.device("cpu"))  # it takes any other device for CUDA

populate(1)
small = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
optimizer, batch = torch.optim.SGD(small.parameters(), lr=0.01), torch.ones(4, 8)
get_ipython().meta["{NAME}"] = {{"a status bar"}}
"""
# Small operations, where a hook on each would show most.
TRAINING = "for _ in range(1500):\n    optimizer.zero_grad(); small(batch).mean().backward(); optimizer.step()"
PROFILE = "%%torchdevice profile\n"
LONG_TRAINING = """\
for _ in range(STEPS):
    optimizer.zero_grad()
    loss = small(batch.to("cpu")).mean()
    loss.backward()
    optimizer.step()
    value = loss.item()"""
FAILING = "images = torch.ones(1, 3, 32, 32)\nmodel0(images)"
FAILING_IN_A_LAYER = "model0.fc(torch.ones(1, 2048))"
BLOCKS = """
class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)
        self.scale = torch.ones(4)

    def forward(self, x):
        return self.linear(x) * self.scale

model = torch.nn.Sequential(*[Block() for _ in range(COUNT)]).to(device)
optimizer = torch.optim.Adam(model.parameters())
"""
# With the collector off, one cycle through a frame would keep each call's tensors. The pauses let the watch for CPU
# training look at the stack, both inside and outside a backward pass.
PEAK_MEMORY = """
import gc, time
allocated = torch.cuda.memory_allocated if device.type == "cuda" else torch.mps.current_allocated_memory
def step():
    weight = torch.ones(2**20, device=device, requires_grad=True)
    doubled = weight * 2
    doubled.register_hook(lambda _: time.sleep(0.1))
    doubled.sum().backward()
    time.sleep(0.1)
    return allocated()
gc.collect(), gc.disable()
start = allocated()
peaks = [step() - start for _ in range(CALLS)]
gc.enable()
"""
LOADING = """
import time
from IPython.core.interactiveshell import InteractiveShell
import ipykernel.zmqshell
shell = InteractiveShell.instance()
marks = [time.perf_counter()]
shell.run_line_magic("load_ext", "jupyter_torchdevice")
import jupyter_torchdevice.hosts.jupyter.frontend  # as it does in a kernel
marks.append(time.perf_counter())
import torch
print(marks[1] - marks[0], time.perf_counter() - marks[1])
"""


def with_and_without(kernel, code, rounds, runs):
    """Return a cell's median round trips, with and without us. A failing cell's reply comes after its card."""
    times = {"load": [], "unload": []}
    for _ in range(rounds):
        for state in times:
            kernel.check(f"%{state}_ext jupyter_torchdevice")
            for run in range(runs + 1):
                started = time.perf_counter()
                kernel.run(code, "cell")
                times[state] += [time.perf_counter() - started] if run else []
    return median(times["load"]), median(times["unload"])


def click_on_blocks(count, rounds=3):
    """Return the median seconds of a click that registers a tensor in each block of a model, with its re-run."""
    times = []
    for _ in range(rounds):
        with fresh_kernel(rig=WITHOUT_THE_SIMULATOR) as kernel:
            kernel.check("%load_ext jupyter_torchdevice")
            kernel.run(f"import torch\ndevice = torch.device('{DEVICE}')", "imports")
            kernel.run(BLOCKS.replace("COUNT", str(count)), "model")
            kernel.run("y = model(torch.ones(4, device=device))", "call")
            started = time.perf_counter()
            assert not kernel.run("%torchdevice fix", "click").error
            times.append(time.perf_counter() - started)
            assert kernel.value("len(list(model.buffers()))") == count
    return median(times)


def peak_device_memory(kernel, state):
    kernel.check(f"%{state}_ext jupyter_torchdevice")
    assert not kernel.run(PEAK_MEMORY.replace("CALLS", "30"), "cell").error
    return kernel.value("max(peaks)")


def profiled_and_plain(kernel, rounds=15):
    """Return the median round trips of a long training cell, with and without `%%torchdevice profile`."""
    times = {PROFILE: [], "": []}
    for _ in range(rounds):
        for head, own in times.items():
            started = time.perf_counter()
            assert not kernel.run(head + LONG_TRAINING.replace("STEPS", "10_000"), "cell").error
            own.append(time.perf_counter() - started)
    return median(times[PROFILE]), median(times[""])


def peak_memory_of_profile(kernel, steps):
    """Return the most that Python allocates, in any thread, from a profiled cell's first line until its card."""
    kernel.check("tracemalloc.start()")
    assert not kernel.run(PROFILE + LONG_TRAINING.replace("STEPS", str(steps)), "cell").error
    peak = kernel.value("tracemalloc.get_traced_memory()[1]")
    kernel.check("tracemalloc.stop()")
    return peak


def report_profile(kernel):
    kernel.check("%load_ext jupyter_torchdevice")
    kernel.check("%config TorchDevice.cpu_warning_seconds = 0")  # or its map would count as the profile's memory
    report("A long cell under `%%torchdevice profile`", *profiled_and_plain(kernel), 1.05)
    # The first run fills Python's cache of source lines.
    _, *peaks = [peak_memory_of_profile(kernel, steps) for steps in (10_000, 10_000, 1_000)]
    report("The profile of ten times as many steps: peak memory", *peaks, "bounded", "kB", 2**-10)


def command_line(rounds=7):
    """Return the median seconds of whole processes. Their bytecode is cached, as it is in an installed package."""
    command = [sys.executable, "-c", "from jupyter_torchdevice.hosts.cli.main import main; main()"]
    with tempfile.TemporaryDirectory() as folder:
        cells = [{"cell_type": "code", "source": text} for text in USUAL.read_text().split("# %%\n")]
        Path(notebook := f"{folder}/usual.ipynb").write_text(json.dumps({"nbformat": 4, "cells": cells}))
        Path(empty := f"{folder}/empty.py").touch()
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        runs = {
            "torch": [sys.executable, "-c", "import torch"],
            "start": [*command, "check", empty],
            "check": [*command, "check", notebook],
            "port": [*command, "port", "--diff", notebook],
        }
        times = {name: [] for name in runs}
        for _ in range(rounds + 1):
            for name, arguments in runs.items():
                started = time.perf_counter()
                subprocess.run(arguments, env=environment, capture_output=True, check=True)
                times[name].append(time.perf_counter() - started)
    return {name: median(own[1:]) for name, own in times.items()}


def report(work, ours, theirs, limit, unit="ms", scale=1000):
    print(f"| {work} | {ours * scale:,.1f} {unit} | {theirs * scale:,.1f} {unit} | {ours / theirs:.2f} | {limit} |")


def main():
    print(f"{platform.platform()}, Python {platform.python_version()}, on {DEVICE}\n")
    print("| Work | Ours | Baseline | Ratio | At most |\n|---|---|---|---|---|")
    with fresh_kernel(rig=NAMESPACE) as kernel:
        # Out of the history, or each card would read this checkout as one of the user's own packages.
        kernel.check("import jupyter_torchdevice")
        report("A training loop", *with_and_without(kernel, TRAINING, 50, 1), 1.02)
        report("An empty cell's round trip", *with_and_without(kernel, "pass", 40, 25), 1.10)
        report("A failing cell, until its card is sent", *with_and_without(kernel, FAILING, 8, 4), 1.5)
        report("The same, in a call of one layer", *with_and_without(kernel, FAILING_IN_A_LAYER, 8, 4), 1.2)
        peaks = [peak_device_memory(kernel, state) for state in ("load", "unload")]
        report("Peak device memory, with the collector off", *peaks, "1.00", "MB", 2**-20)
        report_profile(kernel)
        timed = "[seconds(jupyter_torchdevice.device_map), seconds(memlab)]"
        ours, theirs = map(median, zip(*(kernel.value(timed) for _ in range(7)), strict=True))
        report("`device_map()`, against `MemReporter`", ours, theirs, 0.2)
        memory = kernel.value("peak_bytes(jupyter_torchdevice.device_map)")
        kernel.check("populate(10)")
        assert kernel.value("jupyter_torchdevice.device_map().complete")
        larger = median(kernel.value("seconds(jupyter_torchdevice.device_map)") for _ in range(7))
        report("The map of ten times as much: time", larger, ours, "linear")
        peak = kernel.value("peak_bytes(jupyter_torchdevice.device_map)")
        report("The map of ten times as much: peak memory", peak, memory, "linear", "MB", 2**-20)
    report("A click on a model of 100 blocks, against one second", click := click_on_blocks(100), 1, "1.00")
    report("A click on ten times as many blocks", click_on_blocks(1000), click, "linear")
    runs = [subprocess.check_output([sys.executable, "-c", LOADING]).split() for _ in range(5)]
    report("`%load_ext`, against `import torch`", *(median(map(float, side)) for side in zip(*runs, strict=True)), 0.1)
    seconds = command_line()
    report("The command on an empty file, against `import torch`", seconds["start"], seconds["torch"], 0.1)
    for name in ("check", "port"):
        report(f"`{name}` of a usual notebook, against `import torch`", seconds[name], seconds["torch"], 0.25)


if __name__ == "__main__":
    main()
