"""`cpu-required`: one argument has to be on the CPU, whatever the others are on."""

from ...locate.values import Operation
from ...source import syntax
from .. import checks, loaders
from ..conversions import converted
from ..plan import Finding, Inquiry, Remedy, situated
from ..survey import Verdict, survey

_ARGUMENTS = {"pack_padded_sequence": "lengths", "tensor_split": "tensor_indices_or_sections"}
_NOTHING_TO_PIN = "Pinning speeds up a copy from the CPU. This data is on the accelerator, so there is nothing to pin."


def examine(inquiry: Inquiry) -> Finding:
    found = survey(inquiry, _argument_on_accelerator, checks.FORESEEABLE)
    if found.culprits:
        return found.finding(f"{situated(found.culprits)}, but must be on cpu.", "Only that argument has to change.")
    if "pin" in inquiry.failure.message:
        remedy = loaders.with_option(inquiry, "pin_memory", False, "no-pinning", "Turn off pin_memory for {}")
        return Finding.of(remedy, "The loader tries to pin data that is not on cpu.", _NOTHING_TO_PIN)
    return Finding("An argument that must be on cpu is on the accelerator.", "Pass it as `argument.cpu()`.")


def _argument_on_accelerator(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    if not (call := operation.site.call):
        return None
    is_function = inquiry.forecast.is_torch(operation.site)  # which may have been imported under another name
    name = getattr(operation.callee, "__name__", "") if is_function else syntax.called_name(call)
    if name == "pin_memory":
        node = syntax.receiver(call)
    elif name in _ARGUMENTS:
        node = syntax.argument(call, 1 if is_function else 0, _ARGUMENTS[name])
    else:
        named = (given.value for given in call.keywords if given.arg and given.arg in inquiry.failure.message)
        node = next(named, None) if operation.failed else None
    stray = next((one for one in operation.operands if one.node is node), None)
    if not stray or not (operation.failed or checks.on_accelerator(inquiry, stray.value)):
        return None
    edit = converted(inquiry, stray.site, stray.value, ".cpu()")
    return Verdict(Remedy("pass-on-cpu", "Pass {} on the CPU", edit, culprits=[inquiry.row(stray)]))
