"""`unavailable`: the notebook names a device that this machine does not have."""

import re

from ...runtime.live import devices
from ...runtime.live.absence import why_missing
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
