"""`dtype`: the device has no such type of number."""

import re

from ...locate.values import Operation
from .. import checks, detour
from ..plan import Finding, Inquiry, Remedy, named
from ..survey import Verdict, survey

# By the word in the message: the type that is missing, and the nearest that is there.
_NARROWER = {
    "complexdouble": ("complex128", "complex64"),
    "float64": ("float64", "float32"),
    "double": ("float64", "float32"),
    "fp64": ("float64", "float32"),
    "bfloat16": ("bfloat16", "float16"),
    "float8": ("float8", "float16"),
    "int64": ("int64", "int32"),
}


def examine(inquiry: Inquiry) -> Finding:
    found = survey(inquiry, _unsupported, checks.FORESEEABLE)
    wide, _ = _types(inquiry) or ("of a type", "")
    subject = named(found.culprits) if found.culprits else "A tensor is"
    source = "NumPy and pandas make float64 unless told otherwise. " if wide == "float64" else ""
    summary = f"{subject} {wide}, which this device does not have."
    return found.finding(summary, f"{source}The cast has to come before the move.")


def _types(inquiry: Inquiry) -> tuple[str, str] | None:
    return next((pair for word, pair in _NARROWER.items() if word in inquiry.failure.message.lower()), None)


def _unsupported(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    if not operation.failed or not (types := _types(inquiry)):
        return None
    wide, narrow = types
    asks_for_it = operation.site.call and re.search(rf"\b(?:{wide}|double)\b", operation.site.text)
    if operation.sort == "move" or asks_for_it:
        return checks.narrowed(inquiry, operation, wide, narrow)
    # The device has int64, and only this operator lacks it.
    edit = detour.through_cpu(inquiry, operation) if wide == "int64" else []
    culprits = [inquiry.row(one) for one in operation.operands[:1]]
    remedy = Remedy("detour-through-cpu", "Run this one operation on the CPU", edit, culprits=culprits)
    return Verdict(remedy) if edit else None
