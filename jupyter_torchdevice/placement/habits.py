"""How the notebook writes the transfers that it has, so that a new one can look like them."""

import ast
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..flow.graph import Call, Flow
from ..flow.values import Tensor, device_of
from ..model.machine import device_named, is_accelerator
from ..source import syntax
from ..source.site import Site

_TAKE_A_DEVICE = ("factory", "copying-factory")


class DeviceCall(NamedTuple):
    """A call that puts something on an accelerator."""

    call: Call
    device: str
    argument: Site | None  # the one that names the device, which `.cuda()` does without


class Habits:
    """The moves that a program already has, and their style."""

    def __init__(self, flow: Flow) -> None:
        calls = {call.site: call for call in flow.calls_that("move", *_TAKE_A_DEVICE)}
        self.moves = [move for call in calls.values() for move in _device_call(call)]
        self._by_statement = {move.call.site.statement: move for move in self.moves}
        self.spellings = Counter(move.argument.text for move in self.moves if move.argument)
        with_keyword = sum(move.call.behaviour in _TAKE_A_DEVICE for move in self.moves)
        with_a_move = sum(_moves_a_new_tensor(move.call, calls) for move in self.moves)
        self.makes_then_moves = with_a_move > with_keyword + 1  # once is no habit

    def is_beside_a_move(self, site: Site) -> bool:
        """Whether the statement above or below assigns what it has moved, as `y = y.to(device)` does."""
        block = site.document.block_of(site.statement)
        position = block.index(site.statement)
        beside = (*block[max(position - 1, 0) : position], *block[position + 1 : position + 2])
        found = (self._by_statement.get(statement) for statement in beside if isinstance(statement, ast.Assign))
        return any(move and move.call.behaviour == "move" and type(move.call.result) is Tensor for move in found)

    def moves_in(self, block: list[ast.stmt]) -> bool:
        return any(statement in self._by_statement for statement in block)

    def around(self, site: Site) -> Iterator[DeviceCall]:
        """Yield the moves in the site's block, and then in each block around that. They run whenever it does."""
        for part in site.document.lineage(site.node):
            if isinstance(part, ast.stmt):
                yield from filter(None, map(self._by_statement.get, site.document.block_of(part)))


_KNOWN: WeakKeyDictionary[Flow, Habits] = WeakKeyDictionary()


def habits_of(flow: Flow) -> Habits:
    if flow not in _KNOWN:
        _KNOWN[flow] = Habits(flow)
    return _KNOWN[flow]


def _device_call(call: Call) -> Iterator[DeviceCall]:
    value, argument = next(iter(call.device_arguments), (None, None))
    if (device := device_of(value) or device_named(call.last_name)) and is_accelerator(device):
        yield DeviceCall(call, device, argument)


def _moves_a_new_tensor(move: Call, calls: dict[Site, Call]) -> bool:
    """Whether a move is like `torch.randn(3).to(device)`."""
    source = move.value(0) if syntax.moved_by(move.site.node) else None
    maker = calls.get(source.origin) if type(source) is Tensor and source.origin else None
    return bool(maker and maker.behaviour in _TAKE_A_DEVICE and move.site.covers(maker.site))
