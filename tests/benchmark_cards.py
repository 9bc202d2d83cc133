"""What a card costs: python -m tests.benchmark_cards [NOTEBOOK.ipynb ...]

Each notebook is saved and run from the top until a cell gets a card. With none given, they are the mutation test's,
each with its first fault.
"""

import gc
import json
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from statistics import median

from jupyter_torchdevice.source.ipynb import SavedNotebook
from tests.mutation.faults import load_faults
from tests.mutation.trial import RIG
from tests.support.kernel import fresh_kernel
from tests.support.machine import WITHOUT_THE_SIMULATOR
from tests.support.static import HEAD, plan_for

# The extension's own callback goes between these two, and IPython has shown the traceback by then.
CLOCK = """
import time as _time
_marks = []
get_ipython().events.register("post_run_cell", lambda _: _marks.append(_time.perf_counter()))
%load_ext jupyter_torchdevice
get_ipython().events.register("post_run_cell", lambda _: _marks.append(_time.perf_counter()))
"""
MODEL = "model = nn.Linear(3, 3).to(device)\nx = torch.ones(3)\n"
SHAPES = {
    "cells, each with a tensor left on the CPU and a plot": lambda n: [
        MODEL,
        *(f"a{i} = torch.ones(3)\nb{i} = model(a{i})\nb{i}.detach().numpy()" for i in range(n)),
    ],
    "lines of `x = x + 1`": lambda n: [MODEL + "x = x + 1\n" * 2 * n + "model(x)"],
    "reads of one tensor left on the CPU": lambda n: [MODEL + "y = model(x)\n" * 2 * n],
}


def seconds_to_the_card(cells):
    with fresh_kernel(rig=f"{RIG}\n{WITHOUT_THE_SIMULATOR}") as kernel:
        listed = [{"cell_type": "code", "id": f"cell-{index}", "source": text} for index, text in enumerate(cells)]
        (saved := kernel.folder / "notebook.ipynb").write_text(json.dumps({"nbformat": 4, "cells": listed}))
        kernel.check(f"import os; os.environ['JPY_SESSION_NAME'] = {str(saved)!r}\n{CLOCK}")
        for index, text in enumerate(cells):
            if kernel.run(text, f"cell-{index}").error:
                return kernel.value("_marks[-1] - _marks[-2]") if kernel.diagnosis() else None
    return None


def cost_of_planning(cells):
    """Return the least of five times, and the peak of memory."""
    times = []
    for _ in range(5):
        gc.collect(), gc.disable()  # as it is while a card is made
        started = time.process_time()
        plan_for([HEAD, *cells])
        times.append(time.process_time() - started)
    tracemalloc.start()
    plan_for([HEAD, *cells])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop(), gc.enable()
    return min(times), peak


def main():
    given = [[cell.text for cell in SavedNotebook.read(Path(path)).cells] for path in sys.argv[1:]]
    notebooks = given or {fault.original: fault.broken.cells for fault in reversed(load_faults())}.values()
    cards = sorted(filter(None, map(seconds_to_the_card, notebooks)))
    timing = "import time; t = time.perf_counter(); import torch; print(time.perf_counter() - t)"
    torch = median(float(subprocess.check_output([sys.executable, "-c", timing])) for _ in range(5))
    print(f"From the traceback to the card, on {len(cards)} notebooks: median {median(cards) * 1000:.0f} ms,", end=" ")
    print(f"longest {cards[-1] * 1000:.0f} ms; {median(cards) / torch:.3f} of `import torch` (at most 0.05)")
    for name, shape in SHAPES.items():
        (seconds, peak), (longer, higher) = (cost_of_planning(shape(count)) for count in (100, 1000))
        print(f"Ten times the {name}: {longer / seconds:.1f} times the time, {higher / peak:.1f} times the memory")


if __name__ == "__main__":
    main()
