"""Would a re-run make anew something that other cells have worked on since the error?

The objects cannot tell: version counters miss writes through `.data`, as fastai's optimizer makes. So an object counts
as changed once a cell that could reach it has done more than look.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType

import torch

from ...source import syntax
from ...source.document import Document
from .. import private
from ..change.transaction import Refusal
from ..observe import read, tensors
from ..observe.reach import reachable
from .runs import Run, made_anew

_UNCHANGING: tuple[type, ...] = (type, ModuleType, FunctionType, range, torch.device, torch.dtype)


def check_nothing_is_rebuilt(
    cell: Document, start: tuple[int, int] | None, since: Iterable[Run], namespace: Mapping[str, object]
) -> None:
    """Raise `Refusal` if running `cell` from `start` would throw away the work of the runs `since`."""
    values = {name: namespace.get(name) for name in sorted(made_anew(_statements_from(cell, start)))}
    parts = {name: list(reachable([value], False)) for name, value in values.items() if _can_change(value)}
    # Latest first: a variable that has been assigned again holds nothing of what earlier runs did to it.
    for run in reversed(list(since)):
        if not parts:
            return
        assigned, touched = run.names()
        reached = list(reachable((namespace.get(name) for name in touched), True))
        identities = set(_identities(reached))

        for name, own in list(parts.items()):
            if name in assigned and not any(read.is_a(one, torch.Tensor) and tensors.is_trainable(one) for one in own):
                del parts[name]  # a scratch variable, such as `out`
            elif name in assigned or identities.intersection(_identities(own)):
                raise Refusal(
                    f"`{name}` may have been changed by {run.cell.name} since the error, and the re-run would make it "
                    "anew. To keep it, run only the failing lines again, in a cell of their own."
                )


def check_loops_are_as_left(names: frozenset[str], since: Iterable[Run], namespace: Mapping[str, object]) -> None:
    """Raise `Refusal` if the runs `since` have set a variable of a loop that is to go on, or read from its iterator."""
    for run in since:
        assigned, _ = run.names()
        read_from = {
            name for one in run.statements for name in syntax.names_in(one) if isinstance(namespace.get(name), Iterator)
        }
        if spoilt := sorted(names & (assigned | read_from)):
            raise Refusal(
                f"`{spoilt[0]}` has been changed by {run.cell.name} since the error, so the loop cannot go on from "
                "where it stopped. Run the cell again for a new card."
            )


def _statements_from(cell: Document, start: tuple[int, int] | None) -> Iterator[ast.stmt]:
    statements = (node for node in syntax.own_nodes(cell.statements) if isinstance(node, ast.stmt))
    return (one for one in statements if syntax.start(one) >= start) if start else iter(cell.statements)


def _can_change(value: object) -> bool:
    return type(value) not in read.ATOMS and not any(read.is_a(value, kind) for kind in _UNCHANGING)


def _identities(objects: list[object]) -> Iterator[object]:
    """A tensor is known by its memory too, since a write through any view changes it."""
    for obj in objects:
        if read.is_a(obj, torch.Tensor):
            with private.no_torch_function():
                blocks = tensors.storages(obj)
            yield from (block for block in blocks if block[0])
        if not read.is_a(obj, tuple):  # there is only one empty tuple
            yield id(obj)
