"""What the calls on the last card's traceback need to go on. It is held only while that card can be clicked."""

from collections.abc import Callable, Iterable
from typing import Any

HANDLE = "__go_on__"  # the name by which a resumed run's code reaches its `Continuation`


class Scope(dict[str, Any]):
    """The variables of one call. A fix may move them, like the globals."""

    globals: dict[str, Any]
    arguments: dict[int | str, Any]  # those of the module whose call failed
    wrappers: tuple[Callable[[], Any], ...] = ()  # each makes a decorator that it ran under, such as `no_grad()`
    finish_step: Callable[[], None] | None = None  # if it had called an optimizer, which failed half-way


_held: list[Scope] = []  # by level; the first stands for the cell


def hold(scopes: Iterable[Scope]) -> None:
    _held[:] = scopes


def at(level: int) -> Scope:
    return _held[level]


def take() -> list[Scope]:
    """Stop holding them."""
    taken, _held[:] = [*_held], []
    return taken
