"""Find the tensors that autograd keeps for a backward pass."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch

from . import read, tensors
from .walk import Walk

# `_saved_x` would run the unpack hooks, which recompute a checkpoint. Without these a graph's memory has no name.
_RAW_SAVED = "_raw_saved_"


class SavedTensors:
    """A search of autograd's graphs that visits each node once, however many results lead to it."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._seen: set[Any] = {None}  # it holds the nodes, whose Python objects are otherwise made anew each time

    def saved_by(self, results: list[torch.Tensor]) -> list[torch.Tensor]:
        """Return the tensors that the graphs of these results hold, other than in nodes that were visited before."""
        found: list[torch.Tensor] = []
        pending = [tensors.fact(result, "grad_fn") for result in results]
        while pending:
            if (node := pending.pop()) in self._seen:
                continue
            if not self._walk.spend():
                break
            self._seen.add(node)
            found += (value for value in _saved(node) if read.is_a(value, torch.Tensor))
            pending += (earlier for earlier, _ in node.next_functions)
        return found


def _saved(node: Any) -> Iterator[object]:
    if read.type_name(node) == "AccumulateGrad":
        yield from (node.variable, tensors.gradient_of(node.variable))
    for name in _saved_names(type(node)):  # type: ignore[arg-type]
        with suppress(RuntimeError):  # a backward pass has freed it
            saved = getattr(node, name)
            yield from (getattr(entry, "data", None) for entry in (saved if type(saved) is tuple else (saved,)))


@lru_cache(maxsize=1024)
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith(_RAW_SAVED)]
