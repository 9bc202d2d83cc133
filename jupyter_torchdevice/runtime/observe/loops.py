"""How far the loops around a failure had come. Their iterators went with the error, so their variables have to tell."""

import ast
from collections.abc import Iterator, Mapping, MappingView, Sequence, Sized
from contextlib import suppress
from itertools import islice
from typing import Any

import torch
from torch.utils import data

from ...libraries.effects import PROGRESS_BARS, REPEATABLE
from ...model.evidence import LoopProgress
from ...source import syntax
from ...source.site import Site
from . import read

_MOST_ITEMS = 10_000  # that are searched for the one in hand
_CONTAINERS: tuple[type, ...] = (Sequence, Mapping, MappingView, torch.Tensor, torch.nn.ModuleList)
_WRAPPERS = (*PROGRESS_BARS, "enumerate", "zip", "islice")
_TRUSTED = ("builtins", "math", "numpy", "torch")  # whose `split` or `items` is the one that is meant
_READS = ast.Name | ast.Attribute | ast.Subscript | ast.Slice
_HARMLESS = _READS | ast.Constant | ast.List | ast.Tuple | ast.BinOp | ast.UnaryOp


def laps_around(site: Site, variables: dict[str, Any]) -> dict[ast.AST, LoopProgress]:
    function, found = site.document.function_of(site.node), dict[ast.AST, LoopProgress]()
    for node in site.document.lineage(site.node):
        loop = site.document.parent(node)
        if isinstance(loop, ast.For) and node in loop.body and site.document.function_of(loop) is function:
            rebound = _rebound_in(loop.body[: loop.body.index(node) + 1])
            with suppress(RuntimeError):  # the device may be full, or past use
                found[loop] = _Header(variables, rebound).laps(loop.target, loop.iter)
    return found


def look_up(node: ast.expr, variables: dict[str, Any]) -> Any:
    """The value of an expression that only reads, and so gives the same each time; or else UNKNOWN."""

    def value_of(part: ast.expr) -> Any:
        return eval(compile(ast.Expression(part), "<header>", "eval"), variables)

    def only_reads(part: ast.expr) -> bool:
        match part:
            case ast.Subscript(whole):
                return _is_a_container(value_of(whole))
            case ast.Call(function) if (name := syntax.called_name(part)) in REPEATABLE:
                given = [value_of(one) for one in syntax.arguments(part) if syntax.is_path(one) and name != "len"]
                package = str(getattr(value_of(function), "__module__", None) or "builtins").partition(".")[0]
                return package in _TRUSTED and all(type(one) in read.ATOMS or _is_a_container(one) for one in given)
        return isinstance(part, _HARMLESS)

    with suppress(Exception):
        inner_first = reversed([part for part in ast.walk(node) if isinstance(part, ast.expr)])
        if all(map(only_reads, inner_first)):
            return value_of(node)
    return read.UNKNOWN


class _Header:
    def __init__(self, variables: dict[str, Any], rebound: set[str]) -> None:
        self._variables, self._rebound = variables, rebound

    def laps(self, target: ast.expr | None, source: ast.expr) -> LoopProgress:
        name, targets = syntax.called_name(source), syntax.items_of(target)
        if not isinstance(source, ast.Call) or not source.args or name not in _WRAPPERS:
            return self._over(target, source)
        if name == "zip":
            aligned = targets if len(targets) == len(source.args) else [None] * len(source.args)
            return _together([*map(self.laps, aligned, source.args)])
        if name == "islice":
            inner = self.laps(target, source.args[0]) if len(source.args) == 2 else LoopProgress()
            return _together([inner, LoopProgress(None, "by-count")])
        if name != "enumerate":
            return self.laps(target, source.args[0])
        counter, item = targets if len(targets) == 2 else (None, None)
        first = look_up(given, self._variables) if (given := syntax.argument(source, 1, "start")) else 0
        counting = (
            LoopProgress(self._count(counter, range(first, 2**62)), "by-count")
            if type(first) is int
            else LoopProgress()
        )
        return _together([counting, self.laps(item, source.args[0])])

    def _over(self, target: ast.expr | None, source: ast.expr) -> LoopProgress:
        if syntax.called_name(source) == "trange" and isinstance(source, ast.Call):  # it would draw a bar
            source = ast.fix_missing_locations(ast.Call(ast.Name("range", ast.Load()), source.args, []))
        items = look_up(source, self._variables)
        items = items.iterable if read.is_from(items, "tqdm.std.tqdm") else items
        if isinstance(items, Iterator) and not isinstance(source, ast.Call):
            return LoopProgress(None, "as-left", (ast.unparse(source),))
        if type(items) is data.DataLoader and _keeps_its_order(items):
            return LoopProgress(self._count(target, _batches_of(items)), "by-count")
        if _is_a_container(items) or isinstance(items, Iterator):
            return LoopProgress(self._count(target, items), "by-count")
        return LoopProgress()

    def _count(self, target: ast.expr | None, items: Any) -> int | None:
        """The laps that have begun, if only one of the items can be the one in hand."""
        if type(items) is range:
            number = self._in_hand(target)
            return items.index(number) + 1 if type(number) is int and number in items else None
        if isinstance(items, Sized) and len(items) > _MOST_ITEMS:
            return None
        fitting = [lap for lap, item in enumerate(islice(items, _MOST_ITEMS), 1) if self._fits(target, item)]
        return fitting[0] if len(fitting) == 1 else None

    def _fits(self, target: ast.expr | None, item: Any) -> bool:
        if (targets := syntax.items_of(target)) and isinstance(item, tuple | list):
            return all(map(self._fits, targets, item))
        held = self._in_hand(target)
        if held is read.UNKNOWN or held is item:
            return True
        if read.is_a(item, torch.Tensor) and read.is_a(held, torch.Tensor):
            is_alike = held.shape == item.shape and held.dtype == item.dtype
            return bool(is_alike and (held.data_ptr() == item.data_ptr() or _is_a_copy(held, item)))
        if read.is_from(item, "numpy.ndarray") or read.is_from(item, "numpy.generic"):
            return bool(type(held) is type(item) and held.shape == item.shape and (held == item).all())
        return type(item) in read.ATOMS and type(held) is type(item) and held == item

    def _in_hand(self, target: ast.expr | None) -> Any:
        is_intact = isinstance(target, ast.Name) and target.id not in self._rebound
        return self._variables.get(getattr(target, "id", ""), read.UNKNOWN) if is_intact else read.UNKNOWN


def _together(columns: list[LoopProgress]) -> LoopProgress:
    ways = {one.rest for one in columns}
    begun = next((one.begun for one in columns if one.begun), None)
    rest = "lost" if "lost" in ways else "by-count" if "by-count" in ways else "as-left"
    return LoopProgress(begun, rest, tuple(name for one in columns for name in one.iterators))  # type: ignore[arg-type]


def _rebound_in(block: list[ast.stmt]) -> set[str]:
    """`x = x.to(device)` leaves the values as they were."""
    nodes = list(syntax.own_nodes(block))
    moved: set[ast.AST] = set()
    for line in (node for node in nodes if isinstance(node, ast.Assign)):
        sides = (syntax.items_of(side) or [side] for side in (line.targets[0], line.value))
        pairs = zip(*sides, strict=False)
        moved.update(name for name, value in pairs if getattr(syntax.moved_by(value), "id", "") == ast.unparse(name))
    return syntax.stored_names(node for node in nodes if node not in moved)


def _is_a_copy(held: torch.Tensor, item: torch.Tensor) -> bool:
    """As a loader or a move makes. Weights are known by identity, and not copied to compare them."""
    return not item.requires_grad and item.equal(held.to(item.device))


def _is_a_container(value: object) -> bool:
    return isinstance(value, _CONTAINERS) or read.is_from(value, "numpy.ndarray")


def _keeps_its_order(loader: Any) -> bool:
    return (
        type(loader.sampler) is data.SequentialSampler
        and type(loader.batch_sampler) is data.BatchSampler
        and (loader.batch_sampler.sampler is loader.sampler)
    )


def _batches_of(loader: Any) -> list[tuple[torch.Tensor, ...]]:
    """Only where they can be had without loading anything."""
    is_plain = type(loader.dataset) is data.TensorDataset and loader.collate_fn is data.default_collate
    if not is_plain or len(loader) > _MOST_ITEMS:
        return []
    return list(zip(*(column.split(loader.batch_size) for column in loader.dataset.tensors), strict=True))
