"""Run a broken notebook as its owner would: top to bottom, taking the first fix of every card."""

import functools
import re
from dataclasses import dataclass, field

import numpy as np

from tests.support.casebook import DEVICE_LITERAL, MOST_CLICKS, click_until_it_runs, restart_and_run_all
from tests.support.machine import DEVICE, REAL
from tests.support.shell import fresh_runner

# Told from the message, and not by the extension, which could otherwise excuse itself from a fault.
DEVICE_ERROR = re.compile(r"(?i)mps|cuda|cpu|device|nnpack")
# Lightning asks more about the machine than the host device answers.
POSE = """
import platform
platform.processor = lambda: "arm"
torch.cuda.get_device_capability = lambda device=None: (7, 0)
torch.cuda.set_device = lambda device: None
torch.cuda.get_rng_state_all = lambda: []
"""
RIG = "" if REAL else POSE


@dataclass
class Trial:
    error: str  # the first that the broken notebook raised, or ""
    cells: tuple  # after the clicks
    marks: dict = field(default_factory=dict)  # each that applies, with what went wrong or "" if it was earned

    @property
    def counts(self):
        return bool(self.marks or DEVICE_ERROR.search(self.error))


@functools.cache
def run_plainly(cells, real_kernel):
    """The first error and the `result` of Restart & Run All, without the extension."""
    return restart_and_run_all(cells, DEVICE, RIG, real_kernel, "result")


def expected(notebook, real_kernel):
    error, result = run_plainly(notebook.cells, real_kernel)
    assert not error, f"{notebook.name} fails with no fault in it: {error}"
    return result


def difference(result, wanted):
    """The first entry that differs by more than rounding, or ""."""
    for key, value in wanted.items():
        if np.shape(result[key]) != np.shape(value) or not np.allclose(result[key], value, rtol=1e-4, atol=1e-6):
            return f"{key} is {result[key]}, not {value}"
    return ""


def click_through(cells, real_kernel, save_notebook):
    """Return the first error, the edited cells, the clicks, and the error that stopped the run or ""."""
    first, clicks = "", 0
    with fresh_runner(DEVICE, RIG, "\n".join(cells), real_kernel) as kernel:
        if save_notebook:
            kernel.save(cells)
        kernel.check("%load_ext jupyter_torchdevice")
        for index in range(len(cells)):
            if error := kernel.run(cells[index], f"cell-{index}").error:
                first = first or error
                cells, more, error = click_until_it_runs(kernel, cells)
                clicks += more
                if save_notebook:
                    kernel.save(cells)
                if error or clicks > MOST_CLICKS:
                    return first, tuple(cells), clicks, error or f"{clicks} clicks"
    return first, tuple(cells), clicks, ""


def observe(fault, real_kernel=False):
    """What the fault does on its own."""
    expected(fault.original, real_kernel)
    return Trial(run_plainly(fault.broken.cells, real_kernel)[0], fault.broken.cells)


def attempt(fault, real_kernel=False, save_notebook=True):
    """What the extension makes of the fault."""
    wanted = expected(fault.original, real_kernel)
    first, edited, clicks, error = click_through(fault.broken.cells, real_kernel, save_notebook)
    trial = Trial(first, edited)
    if not trial.counts:
        return trial
    # Giving up the accelerator makes any of these notebooks run, and is no cure for a missing transfer.
    before, after = (len(DEVICE_LITERAL.findall("\n".join(cells))) for cells in (fault.broken.cells, edited))
    error = error or ("it runs, but on the CPU" if after < before else "")
    trial.marks["fixed"] = error
    trial.marks["once"] = "not fixed" if error else f"{clicks} clicks" if clicks > 1 else ""
    trial.marks["lasting"], result = (
        ("no edit", None) if edited == fault.broken.cells else run_plainly(edited, real_kernel)
    )
    # A real accelerator has its own random numbers, so there `randn().to(d)` is not `randn(device=d)`.
    if result and not REAL:
        trial.marks["same"] = difference(result, wanted)
    return trial
