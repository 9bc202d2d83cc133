"""Find `mismatch` and `host-conversion` errors in code that has not run."""

from collections.abc import Iterator

from ...flow.analysis import Analysis
from ...flow.graph import Operand, Operation
from ...flow.values import is_module
from ...model.kinds import Kind
from ...model.machine import is_accelerator
from ...model.problem import Problem, Severity, quoted
from ...placement.names import visible
from ..shared.context import caller_of


def conflicts(analysis: Analysis) -> Iterator[Problem]:
    """Yield one problem for each misplaced tensor, though it makes every operation after it fail too."""
    known: set[object] = set()
    for operation in sorted(analysis.flow.conflicts(), key=lambda operation: not operation.is_certain):
        if all(analysis.machine.has(tensor.tensor.device or "cpu") for tensor in operation.operands):
            causes = {operation.site, *_causes(operation)}
            if known.isdisjoint(causes):
                yield _problem(operation)
            known |= causes


def _misplaced(operation: Operation) -> list[Operand]:
    """Return the operands that are on the wrong device."""
    if operation.conflict == "host":
        read = (operand for operand in operation.operands if operand.need == "host")
        return [operand for operand in read if is_accelerator(operand.tensor.device)]
    together = [operand for operand in operation.operands if operand.need == "together"]
    return [operand for operand in together if operand.tensor.device == "cpu"] or together[:1] or operation.operands[:1]


def _causes(operation: Operation) -> Iterator[object]:
    """Yield what identifies the misplaced operands: their storages, their origins and their models."""
    for tensor, argument, *_ in _misplaced(operation):
        yield tensor.storage
        if operation.conflict == "mismatch" and tensor.origin:
            yield tensor.origin
        if operation.conflict == "mismatch" and tensor.is_parameter:  # the whole model was left behind
            models = [argument.value, *(frame.owner for frame in operation.frame.stack())]
            yield from list(filter(is_module, models))[-1:]


def _problem(operation: Operation) -> Problem:
    misplaced, is_certain = _misplaced(operation)[0], operation.is_certain
    device = misplaced.tensor.device
    situated = f"{_name(misplaced, operation)} {'is' if is_certain else 'may be'} on {device}"
    kind: Kind
    if operation.conflict == "host":
        kind, summary = "host-conversion", f"{situated}, and is needed on the CPU here"
        advice = "Copy it with `.cpu()`"
    else:
        others = [operand for operand in operation.operands if operand.tensor.device not in (None, device)]
        other = min(others, key=lambda operand: operand.argument is misplaced.argument)
        name = "another part of it" if other.argument is misplaced.argument else _name(other, operation)
        kind, summary = "mismatch", f"{situated}, but {name} is on {other.tensor.device}"
        advice = "Move one of them with `.to()`"
    severity: Severity = "error" if is_certain else "warning"
    return Problem(kind, severity, operation.site, summary, advice, caller_of(operation.site, operation.frame))


def _name(operand: Operand, operation: Operation) -> str:
    """Name an operand: as it is written, by the `**batch` that it is in, or by its model's variable."""
    tensor, (value, site), *_ = operand
    if site:
        return quoted(site.text)
    if is_module(value):
        holders = (name for name, slot, _ in visible(operation.frame, operation.time) if slot.value is value)
        return next(map(quoted, holders), "a layer")
    is_spread = tensor.crossing and tensor.crossing.way == "each" and operation.site.covers(tensor.crossing.site)
    return quoted(tensor.crossing.site.text) if tensor.crossing and is_spread else "a tensor"
