"""Explain why this machine cannot give a backend that the notebook asks for."""

import os
import platform
import re
import shutil
import sys

import torch

from . import devices


def why_missing(kind: str, message: str) -> str:
    """Return a sentence or two: the cause, and what would fix it. `message` is PyTorch's own, if there is one."""
    if "kernel image" in message:
        return f"PyTorch {torch.__version__} was not built for this model of GPU. Install a build that was."
    if "busy or unavailable" in message:
        return "Another process has the GPU to itself. `nvidia-smi` shows which."
    if found := devices.count(kind):
        return f"There {'is one GPU' if found == 1 else f'are {found} GPUs'} here, numbered from {kind}:0."
    if kind == "mps":
        return _why_no_mps(message)
    return (
        _why_no_cuda(message) if kind == "cuda" else f"PyTorch {torch.__version__} has no working {kind} device here."
    )


def _why_no_mps(message: str) -> str:
    if stated := re.search(r"supported on macOS ([\d.]+\d)", message, re.IGNORECASE):
        return f"PyTorch {torch.__version__} needs macOS {stated[1]} or later for mps."
    if sys.platform != "darwin":
        return "mps is the GPU of a Mac, and this machine is not one."
    if not torch.backends.mps.is_built():
        return f"PyTorch {torch.__version__} was built without mps. Install it again, in an arm64 Python."
    return (
        f"Current PyTorch needs Apple silicon and macOS 14.0 or later for mps. This is macOS {platform.mac_ver()[0]}."
    )


def _why_no_cuda(message: str) -> str:
    if re.search("too old|insufficient|forward compat|unsupported display driver", message):
        return f"The NVIDIA driver does not suit PyTorch {torch.__version__}. Update it, or use a build for its CUDA."
    if devices.installed("cuda"):
        return (
            "There is a GPU here, but its driver does not start. Restart the kernel; "
            "if that does not help, restart the machine, as is needed after a driver update or a suspend."
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides any GPU. It is read once, so change it and restart."
    if "KAGGLE_KERNEL_RUN_TYPE" in os.environ:  # first, since Kaggle's image is built on Colab's
        return "This Kaggle notebook has no GPU. Choose one under Settings > Accelerator."
    if "google.colab" in sys.modules or "COLAB_RELEASE_TAG" in os.environ:
        return "This Colab runtime has no GPU. Choose one under Runtime > Change runtime type."
    if sys.platform == "darwin" or devices.count("mps"):
        return "A Mac has no CUDA. Its GPU is called mps."
    if not (torch.version.cuda or getattr(torch.version, "hip", None)):
        has_driver = "An NVIDIA driver is installed, but " if shutil.which("nvidia-smi") else ""
        return f"{has_driver}PyTorch {torch.__version__} is a CPU-only build. For a GPU, install a CUDA build."
    return "PyTorch was built for CUDA, and finds no NVIDIA driver or no GPU. If there is one, try `nvidia-smi`."
