"""Which accelerator the tests run on: a real one if there is one, else the host device."""

import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import torch

# With no driver, counting GPUs marks CUDA as started, and a forked kernel would then report the wrong error.
_HAS_CUDA = shutil.which("nvidia-smi") and torch.cuda.device_count()
REAL = "cuda" if _HAS_CUDA else "mps" if torch.backends.mps.is_available() else None
DEVICE = REAL or os.environ.get("TEST_DEVICE", "mps")
# The libraries that the smaller venvs lack.
OPTIONAL = """accelerate datasets diffusers fastai lovely_tensors peft rich timm torch_geometric torchinfo torchsummary
    torchvision""".split()
# Once it is installed. Otherwise each card would read its source, as that of one of the user's own modules.
WITHOUT_THE_SIMULATOR = f"sys.path[:] = [entry for entry in sys.path if entry != {str(Path(__file__).parent)!r}]"


def setup_code(device=DEVICE):
    """Code that gives a new kernel `device` as its accelerator, or none for "cpu"."""
    lines = ["import sys, torch", "sys.dont_write_bytecode = True", "torch.set_num_threads(1)"]
    # The extension hides its own failures from users, and must not hide them from the tests.
    lines += [
        "import logging as _logging",
        "_log = _logging.getLogger('jupyter_torchdevice')",
        "_log.setLevel('DEBUG')",
    ]
    lines += ["_log.addHandler(_logging.FileHandler('failures.log', delay=True))"]
    if not hasattr(torch.Tensor, "is_cpu"):  # the cases' checks use it, and PyTorch 1.12 lacks it
        lines += ["torch.Tensor.is_cpu = property(lambda self: self.device.type == 'cpu')"]
    if device != "cpu" and not REAL:
        lines += [f"sys.path.append({str(Path(__file__).parent)!r})", "import host_device"]
        lines += [f"host_device.install({device!r})"]
    return "\n".join(lines)


def unsuited(device, code):
    """Why a notebook written for `device` cannot run on this machine, or ""."""
    if device not in ("any", "cpu", DEVICE):
        return f"it is for {device}"
    if REAL and "host_device" in code:
        return "it needs the host device's switches"
    if REAL == "cuda" and "cuda:1" in code and torch.cuda.device_count() < 2:
        return "it needs a second GPU"
    if REAL == "mps" and device == "cpu":
        return "a Mac cannot hide its accelerator"
    if re.search(r"set_default_(device|tensor_type)|torch\.mps\.", code) and not hasattr(torch, "set_default_device"):
        return "it needs PyTorch 2"
    missing = [name for name in OPTIONAL if re.search(rf"\b{name}\b", code) and not find_spec(name)]
    return f"it needs {missing[0]}" if missing else ""
