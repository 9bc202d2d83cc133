"""Holds what the calls on the last card's traceback need to go on, for as long as that card can be clicked."""

from collections.abc import Callable, Iterable
from typing import Any

HANDLE = "__go_on__"  # the name by which a resumed run's code reaches its `Continuation`


class SuspendedCall(dict[str, Any]):
    """The variables of one call on the traceback. A fix may move them, like the globals."""

    globals: dict[str, Any]
    arguments: dict[int | str, Any]  # of the call that it was making, as they were passed
    modules: list[Any]  # those whose forward passes were under way beneath it, outermost first
    wrappers: tuple[Callable[[], Any], ...] = ()  # each makes a decorator that it ran under, such as `no_grad()`
    finish_step: Callable[[], None] | None = None  # if it had called an optimizer, which failed half-way


_held: list[SuspendedCall] = []  # by level; the first stands for the cell


def hold(calls: Iterable[SuspendedCall]) -> None:
    """Keep these calls, in place of those of any earlier error."""
    _held[:] = calls


def at(level: int) -> SuspendedCall:
    """Return the call that is at this level of the traceback."""
    return _held[level]


def take() -> list[SuspendedCall]:
    """Return the calls, and stop holding them."""
    taken, _held[:] = [*_held], []
    return taken
