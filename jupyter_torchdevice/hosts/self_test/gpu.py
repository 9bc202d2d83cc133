"""What PyTorch can use on this machine, and what to do if that is no GPU."""

import shutil
import sys
from importlib.util import find_spec
from typing import NamedTuple

import torch

from ...model.machine import kind_of
from ...runtime.observe import devices
from ...runtime.observe.missing_gpu import why_missing


class GpuFindings(NamedTuple):
    """What came of trying the GPU."""

    device: str  # the kind that works: "cpu" if no GPU does
    facts: dict[str, str]  # rows of the report
    advice: list[str]


def examine_gpu() -> GpuFindings:
    """Compute on the GPU that this machine has or is likeliest to have, since one that is listed may not work."""
    kind = kind_of(devices.best())
    kind = kind if kind != "cpu" else "mps" if sys.platform == "darwin" else "cuda"
    facts = {"PyTorch": f"{torch.__version__}, built for {_build()}"}
    try:
        (torch.ones(1, device=kind) + 1).item()
    except Exception as error:
        facts |= {"PyTorch can use": "the CPU only", f"Error on {kind}": str(error)}
        cause = why_missing(kind, str(error))
        return GpuFindings("cpu", facts, [f"PyTorch can use no GPU here. {cause}", *_install_advice(kind)])
    usable = ", ".join(_described(kind, index) for index in range(devices.count(kind)))
    return GpuFindings(kind, facts | {"PyTorch can use": usable}, [f"PyTorch can use {usable}."])


def _build() -> str:
    toolkits = {"CUDA": "cuda", "ROCm": "hip", "XPU": "xpu"}
    versions = {name: getattr(torch.version, attribute, None) for name, attribute in toolkits.items()}
    built = [f"{name} {version}" for name, version in versions.items() if version]
    return " and ".join(built + ["mps"] * torch.backends.mps.is_built()) or "the CPU only"


def _described(kind: str, index: int) -> str:
    return "mps" if kind == "mps" else f"{kind}:{index} ({getattr(torch, kind).get_device_name(index)})"


def _install_advice(kind: str) -> list[str]:
    """Return the commands that replace a CPU-only build, with the packages that have to match it."""
    if kind != "cuda" or _build() != "the CPU only":
        return []
    packages = " ".join(filter(find_spec, ("torch", "torchvision", "torchaudio")))
    commands = [f"pip uninstall -y {packages}", f"pip install {packages}"]
    if sys.platform == "win32":  # pip's default build is for the CPU there, and uv finds the one for the driver
        commands[1:] = ["pip install uv", f"uv pip install --torch-backend=auto {packages}"]
    when = "Next" if shutil.which("nvidia-smi") else "If this machine has an NVIDIA GPU, install its driver. Then"
    return [f"{when}, run these and restart the kernel:", *(f"    python -m {command}" for command in commands)]
