"""The harmless errors that the self-test provokes, and the shell that meets them as a user's would."""

import gc
from typing import Any, NamedTuple, cast
from unittest import mock

import torch
from IPython.core.interactiveshell import InteractiveShell

from ... import last_diagnosis
from ...libraries.operators import STORAGE_LABELLER
from ...model.kinds import Kind
from ...model.machine import ACCELERATORS
from ..doctor import Outcome


class Trial(NamedTuple):
    """A cell that should fail, and what should hold once it is fixed."""

    name: str
    kind: Kind
    cell: str  # `{absent}` stands for a kind of GPU that the machine lacks
    check: str = ""  # empty if the error has no fix
    devices: tuple[str, ...] = ACCELERATORS  # those on which it is tried


_EVERYWHERE = (*ACCELERATORS, "cpu")
_ON_THE_GPU = "y.device.type == device.type"
_TRIALS = (
    Trial("Tensors on two devices", "mismatch", "y = torch.ones(2, device=device) + torch.ones(2)", _ON_THE_GPU),
    Trial("CPU input to Linear", "mismatch", "y = nn.Linear(2, 2).to(device)(torch.ones(1, 2))", _ON_THE_GPU),
    Trial("CPU input to Conv2d", "mismatch", "y = nn.Conv2d(1, 1, 1).to(device)(torch.ones(16, 1, 2, 2))", _ON_THE_GPU),
    Trial("CPU input to Embedding", "mismatch", "y = nn.Embedding(2, 2).to(device)(torch.arange(2))", _ON_THE_GPU),
    Trial("Model left on the CPU", "mismatch", "y = nn.Linear(2, 2)(torch.ones(1, 2, device=device))", _ON_THE_GPU),
    Trial("GPU tensor to NumPy", "host-conversion", "y = torch.ones(2, device=device).numpy()", "y.sum() == 2"),
    Trial(
        "Lengths on the GPU",
        "cpu-required",
        "lengths = torch.tensor([2], device=device)\n"
        "y = nn.utils.rnn.pack_padded_sequence(torch.ones(2, 1, device=device), lengths).data",
        _ON_THE_GPU,
    ),
    Trial("CPU generator", "generator", "y = torch.rand(2, device=device, generator=torch.Generator())", _ON_THE_GPU),
    Trial(
        "Moved trainable tensor",
        "moved-leaf",
        "y = torch.ones(2, requires_grad=True).to(device)\noptimizer = torch.optim.SGD([y], lr=0.1)",
        f"y.is_leaf and {_ON_THE_GPU}",
    ),
    Trial("float64", "dtype", "y = torch.ones(2, dtype=torch.float64).to(device)", _ON_THE_GPU, ("mps",)),
    Trial("Missing operator", "operator", "y = torch.ones(2, device=device).mode().values", _ON_THE_GPU, ("mps",)),
    Trial(
        "Missing operator", "operator", "y = torch.ones(2, device=device).histogram(2).hist", "y.sum() == 2", ("cuda",)
    ),
    Trial("Absent device", "unavailable", "y = torch.ones(2).to('{absent}')", "y.sum() == 2", _EVERYWHERE),
    Trial("File from absent device", "load", "y = torch.load('{absent}.pt')", "y.sum() == 2", _EVERYWHERE),
    Trial("Weights with no values", "meta", "nn.Linear(2, 2, device='meta').to(device)", devices=_EVERYWHERE),
    # No GPU has a pebibyte, so the request is refused at once, and nothing is taken from other programs.
    Trial("Out of memory", "out-of-memory", "torch.empty(2**16, 2**16, 2**16, device=device)"),
)


def trials_for(device: str) -> list[Trial]:
    return [trial for trial in _TRIALS if device in trial.devices]


class TrialShell:
    """An IPython shell with the extension, in which each trial is a notebook of its own."""

    def __init__(self, device: str) -> None:
        self._device, self._absent = device, "mps" if device == "cuda" else "cuda"
        self._shell = cast(Any, InteractiveShell.instance())
        self._shell.showtraceback = lambda *_, **__: None  # nobody reads it, and it is slow to make
        with mock.patch(STORAGE_LABELLER, return_value=f"{self._absent}:0"):
            torch.save(torch.ones(2), f"{self._absent}.pt")
        gc.freeze()  # each reset of the shell collects garbage, and would go through all of torch

    def run(self, trial: Trial) -> tuple[Outcome, BaseException | None]:
        """Return how a trial ends, with PyTorch's error if it ends badly."""
        self._shell.reset()
        self._shell.run_line_magic("reload_ext", "jupyter_torchdevice")
        self._error_of(f"import torch\nfrom torch import nn\ndevice = torch.device({self._device!r})")
        if not (error := self._error_of(trial.cell.format(absent=self._absent))):
            return "no error here", None
        diagnosis = last_diagnosis()
        if not diagnosis or diagnosis.kind != trial.kind:
            return "NOT RECOGNISED", error
        if not trial.check:
            return "recognised", None
        if self._error_of("%torchdevice fix") or self._error_of(f"assert {trial.check}"):
            return "NOT FIXED", error
        return "fixed", None

    def _error_of(self, cell: str) -> BaseException | None:
        error: BaseException | None = self._shell.run_cell(cell, store_history=True).error_in_exec
        return error
