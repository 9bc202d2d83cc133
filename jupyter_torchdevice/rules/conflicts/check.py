"""`mismatch` and `host-conversion`. One stray tensor makes every operation after it fail, and is reported once."""

from collections.abc import Iterator

from ...flow.analysis import Analysis
from ...flow.graph import Operand, Operation
from ...flow.values import is_module
from ...model.kinds import Kind
from ...model.machine import is_accelerator
from ...model.problem import Problem, Severity, quoted
from ..shared.context import caller_of


def conflicts(analysis: Analysis) -> Iterator[Problem]:
    known: set[object] = set()
    for operation in sorted(analysis.flow.conflicts(), key=lambda one: not one.is_certain):
        if all(analysis.machine.has(one.tensor.device or "cpu") for one in operation.operands):
            causes = {operation.site, *_causes(operation)}
            if known.isdisjoint(causes):
                yield _problem(operation)
            known |= causes


def _strays(operation: Operation) -> list[Operand]:
    if operation.conflict == "host":
        return [one for one in operation.operands if one.need == "host" and is_accelerator(one.tensor.device)]
    together = [one for one in operation.operands if one.need == "together"]
    return [one for one in together if one.tensor.device == "cpu"] or together[:1] or operation.operands[:1]


def _causes(operation: Operation) -> Iterator[object]:
    for tensor, argument, *_ in _strays(operation):
        yield tensor.storage
        if operation.conflict == "mismatch" and tensor.origin:
            yield tensor.origin
        if operation.conflict == "mismatch" and tensor.is_parameter:  # the whole model was left behind
            models = [argument.value, *(frame.owner for frame in operation.frame.stack())]
            yield from list(filter(is_module, models))[-1:]


def _problem(operation: Operation) -> Problem:
    stray, is_certain = _strays(operation)[0], operation.is_certain
    situated = f"{_name(stray)} {'is' if is_certain else 'may be'} on {stray.tensor.device}"
    kind: Kind
    if operation.conflict == "host":
        kind, summary = "host-conversion", f"{situated}, and is needed on the CPU here"
        advice = "Copy it with `.cpu()`"
    else:
        others = [one for one in operation.operands if one.tensor.device not in (None, stray.tensor.device)]
        other = min(others, key=lambda one: one.argument is stray.argument)
        name = "another part of it" if other.argument is stray.argument else _name(other)
        kind, summary = "mismatch", f"{situated}, but {name} is on {other.tensor.device}"
        advice = "Move one of them with `.to()`"
    severity: Severity = "error" if is_certain else "warning"
    return Problem(kind, severity, operation.site, summary, advice, caller_of(operation.site, operation.frame))


def _name(operand: Operand) -> str:
    if site := operand.argument.site:
        return quoted(site.text)
    return "a layer" if is_module(operand.argument.value) else "a tensor"
