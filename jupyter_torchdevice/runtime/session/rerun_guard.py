"""Refuses a re-run that would throw away what other cells have done since the error, or that they have disturbed.

The objects cannot tell, since version counters miss writes through `.data`. So an object counts as changed once a
statement that could reach it has had any effect.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import FunctionType, ModuleType

import torch

from ...flow.analysis import Analysis
from ...flow.graph import Call, Effect
from ...model.diagnosis import Rerun
from ...model.program import Program
from ...source import syntax
from ...source.document import Document
from .. import private
from ..change.transaction import Refusal
from ..observe import evidence, read, tensors
from ..observe.reach import reachable
from .runs import CellRun

_UNCHANGING: tuple[type, ...] = (type, ModuleType, FunctionType, range, torch.device, torch.dtype)
_UNTRACED_MAGIC = re.compile(r"(?m)^[ \t]*%(?!%?time\s).*")  # such as `%timeit -n 1 train()`


def check_rerun(rerun: Rerun, cell: Document, since: Sequence[CellRun], namespace: Mapping[str, object]) -> None:
    """Raise `Refusal` if the runs `since` stand in the way of running the edited `cell` again."""
    statements = (node for node in syntax.own_nodes(cell.statements) if isinstance(node, ast.stmt))
    remade = _made_anew(line for line in statements if syntax.start(line) >= (rerun.start or (0, 0)))
    _check_nothing_is_lost(remade, since, namespace)
    for run in since:
        other = run.cell
        mentioned = {name for line in other.statements for name in syntax.names_in(line)}
        read_from = {name for name in mentioned if isinstance(namespace.get(name), Iterator)}
        if disturbed := sorted(rerun.relies_on & (_made_anew(other.statements) | read_from)):
            raise Refusal(
                f"`{disturbed[0]}` has been changed by {other.name} since the error, so the loop cannot go on from "
                "where it stopped. Run the cell again for a new card."
            )


def _check_nothing_is_lost(remade: set[str], since: Sequence[CellRun], namespace: Mapping[str, object]) -> None:
    """Raise `Refusal` if a run since the error may have changed a variable that the re-run makes anew."""
    values = {name: namespace.get(name) for name in sorted(remade)}
    parts = {name: list(reachable([value], False)) for name, value in values.items() if _can_change(value)}
    # Latest first: a variable that has been assigned again holds nothing of what earlier runs did to it.
    for run in reversed(since):
        if not parts:
            return
        assigned = _made_anew(run.cell.statements)
        changed = set(_identities(reachable(map(namespace.get, _touched_by(run, namespace)), True)))
        for name, own in list(parts.items()):
            has_weights = any(read.is_a(part, torch.Tensor) and tensors.is_trainable(part) for part in own)
            if name in assigned and not has_weights:
                del parts[name]  # a scratch variable, such as `out`
            elif name in assigned or changed.intersection(_identities(own)):
                raise Refusal(
                    f"`{name}` may have been changed by {run.cell.name} since the error, and the re-run would make it "
                    "anew. To keep it, run only the failing lines again, in a cell of their own."
                )


def _touched_by(run: CellRun, namespace: Mapping[str, object]) -> set[str]:
    """The variables in those statements of a run that may have changed an object, by a trace of that run alone."""
    cell = run.cell
    seen = evidence.snapshot({name: namespace[name] for name in evidence.names_in([cell]) if name in namespace})
    # The numbers and flags are from after the run, and must not decide its branches.
    objects = {name: value for name, value in seen.variables.items() if value.sort != "constant"}
    flow = Analysis.of(Program([cell]), evidence.machine(), replace(seen, variables=objects)).flow
    if flow.cut_short or not cell.parsed:
        return set(evidence.names_in([cell]))
    harmless = {"next", "display", run.missing if run.text.count(run.missing) == 1 else None}  # a typo calls nothing
    events: list[Call | Effect] = [effect for effect in flow.effects if not _only_iterates(effect)]
    events += flow.calls_that("forward", "set-mode", "cast-module")
    times = [event.time for event in events if syntax.called_name(event.site.node) not in harmless]
    touched = set(re.findall(r"\w+", "\n".join(_UNTRACED_MAGIC.findall(run.text))))
    for statement, start, end in flow.intervals:
        if any(start < time < end for time in times) or any(map(_writes_into, syntax.own_nodes([statement.node]))):
            touched |= syntax.names_in(statement.node)
    return touched


def _only_iterates(effect: Effect) -> bool:
    return effect.sort in ("change", "loading") and effect.site.node is getattr(effect.site.parent, "iter", None)


def _writes_into(node: ast.AST) -> bool:
    return _is_update(node) or (syntax.is_stored(node) and not isinstance(node, ast.Name))


def _made_anew(statements: Iterable[ast.stmt]) -> set[str]:
    """The variables in which these statements replace something. `model = model.to(device)` only carries it on."""
    nodes = list(syntax.own_nodes(statements))
    carried = {part for node in nodes if _is_update(node) for part in ast.walk(node)}
    return {syntax.root_name(node) for node in nodes if syntax.is_stored(node) and node not in carried}


def _is_update(node: ast.AST) -> bool:
    """Whether a statement works out a new value from the old one."""
    if isinstance(node, ast.Assign):
        targets = (part for target in node.targets for part in ast.walk(target) if syntax.is_stored(part))
        reads = (part for part in ast.walk(node.value) if isinstance(part, ast.Name | ast.Attribute | ast.Subscript))
        return set(map(ast.unparse, targets)) <= set(map(ast.unparse, reads))
    return isinstance(node, ast.AugAssign)


def _can_change(value: object) -> bool:
    return type(value) not in read.ATOMS and not any(read.is_a(value, kind) for kind in _UNCHANGING)


def _identities(objects: Iterable[object]) -> Iterator[object]:
    """Yield the id of each object, and for a tensor its blocks of memory too, which any view can write to."""
    for obj in list(objects):
        if read.is_a(obj, torch.Tensor):
            with private.no_torch_function():
                blocks = tensors.storages(obj)
            yield from (block for block in blocks if block[0])
        if not read.is_a(obj, tuple):  # there is only one empty tuple
            yield id(obj)
