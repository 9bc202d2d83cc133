"""Reads how far the loops around a failure had come. Their iterators went with the error, so their variables tell."""

import ast
from collections.abc import Iterator, Sized
from contextlib import suppress
from itertools import islice
from typing import Any

import torch
from torch.utils import data

from ...libraries.effects import PROGRESS_BARS
from ...model.evidence import LoopProgress
from ...source import syntax
from ...source.site import Site
from . import read, shuffles
from .expressions import is_a_container, look_up

_MOST_ITEMS = 10_000  # that are searched for the one in hand
_WRAPPERS = (*PROGRESS_BARS, "enumerate", "zip", "islice")


def loops_around(site: Site, variables: dict[str, Any]) -> dict[ast.AST, LoopProgress]:
    """The progress of each `for` loop whose body a site is in, in its own function."""
    found: dict[ast.AST, LoopProgress] = {}
    for node in site.document.lineage_in_scope(site.node):
        loop = site.document.parent(node)
        if isinstance(loop, ast.For) and node in loop.body:
            rebound = _rebound_in(loop.body[: loop.body.index(node) + 1])
            with suppress(RuntimeError):  # the device may be full, or past use
                found[loop] = _LoopReader(variables, rebound).progress(loop.target, loop.iter)
    return found


class _LoopReader:
    """Reads how far one loop had come, by comparing the items of its source with the one in hand."""

    def __init__(self, variables: dict[str, Any], rebound: set[str]) -> None:
        self._variables, self._rebound = variables, rebound

    def progress(self, target: ast.expr | None, source: ast.expr) -> LoopProgress:
        """Return the progress over a source, looking through wrappers such as `enumerate`, `zip` and `tqdm`."""
        name, targets = syntax.called_name(source), syntax.items_of(target)
        if not isinstance(source, ast.Call) or not source.args or name not in _WRAPPERS:
            return self._over(target, source)
        if name == "zip":
            aligned = targets if len(targets) == len(source.args) else [None] * len(source.args)
            return _together(*map(self.progress, aligned, source.args))
        if name == "islice":
            inner = self.progress(target, source.args[0]) if len(source.args) == 2 else LoopProgress()
            return _together(inner, LoopProgress(None, "by-count"))
        if name != "enumerate":
            return self.progress(target, source.args[0])
        counter, item = targets if len(targets) == 2 else (None, None)
        first = look_up(given, self._variables) if (given := syntax.argument(source, 1, "start")) else 0
        counting = self._counted(counter, range(first, 2**62)) if type(first) is int else LoopProgress()
        return _together(counting, self.progress(item, source.args[0]))

    def _over(self, target: ast.expr | None, source: ast.expr) -> LoopProgress:
        """Return the progress over a source that has no wrapper."""
        if syntax.called_name(source) == "trange" and isinstance(source, ast.Call):  # it would draw a bar
            source = ast.fix_missing_locations(ast.Call(ast.Name("range", ast.Load()), source.args, []))
        found = look_up(source, self._variables)
        items = found.iterable if read.is_from(found, "tqdm.std.tqdm") else found
        if isinstance(items, Iterator) and not isinstance(source, ast.Call):
            return LoopProgress(None, "as-left", (ast.unparse(source),))
        sampler = _sampler_of(items)
        if type(sampler) is data.SequentialSampler:
            batches = zip(*(column.split(items.batch_size) for column in _columns_of(items)), strict=True)
            return self._counted(target, list(batches))
        if _takes_each_row_once(sampler) and (shuffle := shuffles.recover(items, self._batch_in_hand(target))):
            begun, order = shuffle
            return LoopProgress(begun, "by-count", shuffles=((ast.unparse(source), order),))
        return self._counted(target, items) if is_a_container(items) or isinstance(items, Iterator) else LoopProgress()

    def _counted(self, target: ast.expr | None, items: Any) -> LoopProgress:
        """The progress over items that can be had again. Its count is known if only one can be the item in hand."""
        if type(items) is range:
            number = self._in_hand(target)
            fitting = [items.index(number) + 1] if type(number) is int and number in items else []
        else:
            searched = () if isinstance(items, Sized) and len(items) > _MOST_ITEMS else islice(items, _MOST_ITEMS)
            fitting = [count for count, item in enumerate(searched, 1) if self._fits(target, item)]
        return LoopProgress(fitting[0] if len(fitting) == 1 else None, "by-count")

    def _batch_in_hand(self, target: ast.expr | None) -> list[object]:
        """The parts of the batch that the loop's variables still hold."""
        batch = [*map(self._in_hand, syntax.items_of(target))] or self._in_hand(target)
        return [*batch.values()] if type(batch) is dict else [*batch] if type(batch) in (list, tuple) else [batch]

    def _fits(self, target: ast.expr | None, item: Any) -> bool:
        """Whether the loop's variables may be from this item."""
        if (targets := syntax.items_of(target)) and isinstance(item, tuple | list):
            return all(map(self._fits, targets, item))
        held = self._in_hand(target)
        if held is read.UNKNOWN or held is item:
            return True
        if read.is_a(item, torch.Tensor) and read.is_a(held, torch.Tensor):
            is_alike = held.shape == item.shape and held.dtype == item.dtype
            return bool(is_alike and (held.data_ptr() == item.data_ptr() or _is_a_copy(held, item)))
        if read.is_from(item, "numpy.ndarray", "numpy.generic"):
            return bool(type(held) is type(item) and held.shape == item.shape and (held == item).all())
        return type(item) in read.ATOMS and type(held) is type(item) and held == item

    def _in_hand(self, target: ast.expr | None) -> Any:
        """The value of a loop variable, unless the loop's body has given it another."""
        is_intact = isinstance(target, ast.Name) and target.id not in self._rebound
        return self._variables.get(getattr(target, "id", ""), read.UNKNOWN) if is_intact else read.UNKNOWN


def _together(*parts: LoopProgress) -> LoopProgress:
    """The progress of a loop over several sources in step."""
    ways = {part.rest for part in parts}
    return LoopProgress(
        next((part.begun for part in parts if part.begun), None),
        "lost" if "lost" in ways else "by-count" if "by-count" in ways else "as-left",
        tuple(name for part in parts for name in part.iterators),
        tuple(shuffle for part in parts for shuffle in part.shuffles),
    )


def _rebound_in(block: list[ast.stmt]) -> set[str]:
    """The variables that a block gives other values. `x = x.to(device)` leaves the values as they were."""
    nodes = list(syntax.own_nodes(block))
    moved: set[ast.AST] = set()
    for line in (node for node in nodes if isinstance(node, ast.Assign)):
        sides = (syntax.items_of(side) or [side] for side in (line.targets[0], line.value))
        pairs = zip(*sides, strict=False)
        moved.update(name for name, value in pairs if getattr(syntax.moved_by(value), "id", "") == ast.unparse(name))
    return syntax.stored_names(node for node in nodes if node not in moved)


def _is_a_copy(held: torch.Tensor, item: torch.Tensor) -> bool:
    """Whether a tensor has an item's values, as after a move. Weights are not copied to compare them."""
    return not item.requires_grad and item.equal(held.to(item.device))


def _sampler_of(loader: Any) -> object:
    """The sampler of a plain DataLoader that batches in the usual way; None for anything else."""
    is_plain = type(loader) is data.DataLoader and type(loader.batch_sampler) is data.BatchSampler
    return loader.sampler if is_plain and loader.batch_sampler.sampler is loader.sampler else None


def _takes_each_row_once(sampler: object) -> bool:
    return type(sampler) is data.RandomSampler and not sampler.replacement and len(sampler) == len(sampler.data_source)


def _columns_of(loader: Any) -> tuple[torch.Tensor, ...]:
    """The tensors that a loader cuts its batches from. There are none if it would take the user's code to tell."""
    is_plain = type(loader.dataset) is data.TensorDataset and loader.collate_fn is data.default_collate
    return loader.dataset.tensors if is_plain and len(loader) <= _MOST_ITEMS else ()
