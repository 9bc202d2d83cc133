"""`dtype`: the device has no such type of number."""

import re

import torch

from ...locate.values import Operation
from ...runtime.apply.steps import SetDefaultDtype
from ...source import changes, syntax
from .. import checks, detour, spelling
from ..plan import Finding, Inquiry, Remedy, combine, named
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
    subject = named(found.causes) if found.causes else "A tensor is"
    source = "NumPy and pandas make float64 unless told otherwise. " if wide == "float64" else ""
    summary = f"{subject} {wide}, which this device does not have."
    if wide == "float64" and (default := _single_by_default(inquiry)):
        both = combine([default, *found.remedies])
        return Finding(summary, default.reason, found.culprits, [both] if both else [])
    return found.finding(summary, f"{source}The cast has to come before the move.")


def _single_by_default(inquiry: Inquiry) -> Remedy | None:
    """Otherwise every later tensor and layer would need a cast of its own."""
    edit = []
    for statement in inquiry.dependencies.statements if torch.get_default_dtype() is torch.float64 else ():
        for call in statement.calls:
            if syntax.called_name(call) in ("set_default_dtype", "set_default_tensor_type") and syntax.receiver(call):
                dtype, importing = spelling.qualified(inquiry.trail.site(statement.document, call), "torch.float32")
                edit += importing + changes.replace_method(statement.document, call, f"set_default_dtype({dtype})")
    reason = "The notebook makes float64 the default for every new tensor and layer."
    remedy = Remedy("default-float32", "Make float32 the default", edit, [SetDefaultDtype(torch.float32)], reason)
    return remedy if edit else None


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
