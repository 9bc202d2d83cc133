"""Recover the order in which a shuffled loader was going, now that its iterator has gone with the error.

The loader drew that order from the CPU's generator, which can be wound back, or from its own, which can be replayed.
The right order is the one that has the batch in hand.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import islice
from typing import Any

import torch
from torch.utils import data

from . import read

_MOST_COMPARISONS = 50_000_000  # of numbers, between a batch and one column of its data set
_LARGEST_COPY = 5_000_000  # numbers
_MOST_SHUFFLED = 10_000_000  # rows, over all the seeds that are tried
_MOST_EPOCHS = 1_000
_MOST_CHANCE = 1e-3  # that any of the seeds tried fits by luck. With a real data set it is next to none.
_LEFT, _NEXT = slice(8, 12), slice(16, 24)  # the two counters in the bytes of the Mersenne Twister's state


def recover(loader: Any, batch: list[object]) -> tuple[int, tuple[int, ...]] | None:
    """Return how many batches a shuffled loader has given up to this one, and the order of its rows."""
    if (fits := _fitting_rows(batch, loader)) is None:
        return None
    size, rows = fits.shape
    within = torch.arange(size, device="cpu")
    places = torch.arange(0, rows - size + 1, loader.batch_size, device="cpu")[:, None] + within
    chance = len(places) * fits.double().mean(1).prod().item()
    own = loader.sampler.generator
    orders = _latest_order(rows, own) if own else _recent_orders(rows)
    for order in islice(orders, int(min(_MOST_CHANCE / max(chance, 1e-12), _MOST_SHUFFLED / rows))):
        if len(found := fits[within, order[places]].all(1).nonzero()) == 1:
            return int(found) + 1, tuple(order.tolist())
    return None


def rest_of(loader: Any, order: tuple[int, ...], given: int) -> Any:
    """Return a twin of a shuffled loader that has only the batches of this order after the first `given`."""

    def batches() -> Iterator[list[int]]:
        yield from islice(data.BatchSampler(order, loader.batch_size, loader.drop_last), given, None)
        if own := loader.sampler.generator:
            _shuffled(len(order), own)  # as a sampler does at its end

    twin = copy(loader)  # a generator of its own leaves the later shuffles as they would have been
    vars(twin).update(batch_sampler=batches(), generator=torch.Generator(), persistent_workers=False)
    return twin


def _shuffled(rows: int, generator: torch.Generator) -> torch.Tensor:
    return torch.randperm(rows, generator=generator, device="cpu")


def _drawn_seed(generator: torch.Generator) -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))


def _latest_order(rows: int, own: torch.Generator) -> Iterator[torch.Tensor]:
    """Yield the order that a loader's own generator has just drawn, if a replay of its epochs comes to that state."""
    replay = torch.Generator().manual_seed(own.initial_seed())
    for _ in range(min(_MOST_SHUFFLED // rows, _MOST_EPOCHS)):
        _drawn_seed(replay)  # for the workers
        order = _shuffled(rows, replay)
        if replay.get_state().equal(own.get_state()):
            yield order
            return
        _shuffled(rows, replay)


def _recent_orders(rows: int) -> Iterator[torch.Tensor]:
    """Yield the order for each seed that the CPU's generator may have given lately, latest first."""
    state, generator = torch.get_rng_state(), torch.Generator()
    left, position = state[_LEFT].view(torch.int32), state[_NEXT].view(torch.int64)
    for wound_back in range(1, int(position)):
        left += 1
        position -= 1
        if wound_back > 1:  # a seed takes two words
            yield _shuffled(rows, generator.manual_seed(_drawn_seed(generator.set_state(state))))


def _fitting_rows(batch: list[object], loader: Any) -> torch.Tensor | None:
    """For each item of a batch, say which rows of the data set it may be. Return None if no column tells."""
    held = [part.detach().cpu() for part in batch if isinstance(part, torch.Tensor) and part.ndim and part.numel()]
    comparisons = (
        _equal_rows(part, column)
        for column in (_columns(loader.dataset) if held else ())
        for part in held
        if (len(part), len(column)) == (len(held[0]), len(loader.sampler)) and _may_be_from(part, column)
    )
    fitting = [equal for equal in comparisons if equal.any(1).all()]
    return torch.stack(fitting).all(0) if fitting else None


def _columns(dataset: Any) -> Iterator[torch.Tensor]:
    """Yield the numbers that a data set keeps for each of its rows, such as its labels, and run none of its code."""
    if type(dataset) is data.Subset:
        small = (column for column in _columns(dataset.dataset) if column.numel() <= _LARGEST_COPY)
        yield from (column[dataset.indices] for column in small)
        return
    for kept in _parts_of(dataset):
        is_array = read.is_from(kept, "numpy.ndarray") and kept.ndim and kept.dtype.kind in "bif"
        is_listed = type(kept) in (list, tuple) and len(kept) > 0
        if is_array or (is_listed and all(type(label) is int for label in kept)):
            yield torch.asarray(kept, device="cpu")
        elif type(kept) is torch.Tensor and kept.ndim:
            yield kept.detach()
        elif is_listed and all(type(row) is torch.Tensor and row.shape == kept[0].shape for row in kept):
            yield from [torch.stack(kept).detach()] if len(kept) * kept[0].numel() <= _LARGEST_COPY else []


def _parts_of(dataset: Any) -> Iterable[Any]:
    if type(dataset) is list and all(type(row) is tuple for row in dataset):
        return zip(*dataset, strict=False)
    return dataset.tensors if type(dataset) is data.TensorDataset else getattr(dataset, "__dict__", {}).values()


def _may_be_from(part: torch.Tensor, column: torch.Tensor) -> bool:
    is_affordable = len(part) * column.numel() <= _MOST_COMPARISONS
    return is_affordable and len(column) >= len(part) and part[0].numel() == column[0].numel()


def _equal_rows(part: torch.Tensor, column: torch.Tensor) -> torch.Tensor:
    """For each row of a part of a batch, say which rows of a column equal it."""
    rows = column.cpu().to(part.dtype).reshape(len(column), -1)
    return torch.stack([(rows == row.flatten()).all(1) for row in part])
