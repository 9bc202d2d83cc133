"""`unavailable`: the notebook names a device that this machine does not have."""

import os
import re
import shutil
import sys

import torch

from ...runtime.live import devices
from ..plan import Finding, Inquiry, listing
from ..porting import port

# The GPU is there, and this build of PyTorch cannot use it: every test of availability says yes.
_UNUSABLE = re.compile("kernel image|busy or unavailable")


def examine(inquiry: Inquiry) -> Finding:
    message = inquiry.failure.message
    remedy = None if _UNUSABLE.search(message) else port(inquiry)
    culprits = remedy.culprits if remedy else []
    wanted = culprits[0].device if culprits else _backend_in(message)
    has_name = len(culprits) == 1 and culprits[0].name[0] not in "'\""
    subject = listing([culprits[0].name]) if has_name else "The notebook"
    summary = f"{subject} asks for {wanted}, and the best that this machine has is {devices.best()}."
    return Finding.of(remedy, summary, why_missing(devices.kind_of(wanted), message))


def _backend_in(message: str) -> str:
    """One message lists every backend, and names the wanted one last."""
    return "mps" if "mps" in message.lower().rpartition("device string")[2] else "cuda"


def why_missing(kind: str, message: str) -> str:
    if "kernel image" in message:
        return f"PyTorch {torch.__version__} was not built for this model of GPU. Install a build that was."
    if kind == "mps":
        return "mps needs a Mac with macOS 12.3 or later, and PyTorch 1.12 or later."
    if kind != "cuda":
        return f"PyTorch {torch.__version__} has no working {kind} device here."
    if found := devices.count("cuda"):
        return f"There {'is one GPU' if found == 1 else f'are {found} GPUs'} here, numbered from cuda:0."
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides any GPU. It is read once, so change it and restart."
    if "google.colab" in sys.modules or "COLAB_RELEASE_TAG" in os.environ:
        return "This Colab runtime has no GPU. Choose one under Runtime > Change runtime type."
    if "KAGGLE_KERNEL_RUN_TYPE" in os.environ:
        return "This Kaggle notebook has no GPU. Choose one under Settings > Accelerator."
    if sys.platform == "darwin" or devices.count("mps"):
        return "A Mac has no CUDA. Its GPU is called mps."
    if not (torch.version.cuda or getattr(torch.version, "hip", None)):
        has_driver = "An NVIDIA driver is installed, but " if shutil.which("nvidia-smi") else ""
        return f"{has_driver}PyTorch {torch.__version__} is a CPU-only build. For a GPU, install a CUDA build."
    if re.search("too old|insufficient|forward compat", message):
        return f"The NVIDIA driver does not suit CUDA {torch.version.cuda}. Update it, or use a build for its CUDA."
    return "PyTorch was built for CUDA, and finds no NVIDIA driver or no GPU. If there is one, try `nvidia-smi`."
