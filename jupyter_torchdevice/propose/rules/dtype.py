"""`dtype`: the device has no such type of number."""

import ast
import re

from ...locate.values import Operation
from .. import checks, detour
from ..plan import Finding, Inquiry, Remedy, listing
from ..survey import Verdict, survey

_NARROWER = {
    "complexdouble": ("complex128", "complex64"),
    "float64": ("float64", "float32"),
    "double": ("float64", "float32"),
    "fp64": ("float64", "float32"),
    "bfloat16": ("bfloat16", "float16"),
    "float8": ("float8", "float16"),
}


def examine(inquiry: Inquiry) -> Finding:
    found = survey(inquiry, _unsupported, checks.FORESEEABLE)
    wide = (_types(inquiry) or ("that type", ""))[0]
    subject = listing(one.name for one in found.culprits) or "A tensor"
    verb = "are" if len({one.name for one in found.culprits}) > 1 else "is"
    return Finding(
        f"{subject} {verb} {wide}, which this device does not have.", _explain(wide), found.culprits, found.remedies
    )


def _explain(wide: str) -> str:
    source = "NumPy and pandas make float64 unless told otherwise. " if wide == "float64" else ""
    return f"{source}The cast has to come before the move."


def _types(inquiry: Inquiry) -> tuple[str, str] | None:
    message = inquiry.failure.message.lower()
    return next(
        (pair for word, pair in _NARROWER.items() if word in message),
        ("int64", "int32") if "int64" in message else None,
    )


def _unsupported(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    if not operation.failed or not (types := _types(inquiry)):
        return None
    call, site = operation.site.node, operation.site
    asks_for_it = re.search(rf"\b(?:{types[0]}|double)\b", site.text) and isinstance(call, ast.Call)
    if operation.sort == "move" or asks_for_it:
        return checks.narrowed(inquiry, operation, *types)
    if types[0] == "int64" and (
        edit := detour.through_cpu(inquiry, operation)
    ):  # it is one operator that lacks the type
        return Verdict(
            Remedy(
                "detour-through-cpu",
                "Run this one operation on the CPU",
                edit,
                culprits=[inquiry.row(operation.operands[0])],
            )
        )
    return None
