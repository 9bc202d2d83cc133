"""Run steps so that either all of them happen or none does."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import ExitStack
from typing import Any, ClassVar

from ...libraries.messages import kind_of
from ..observe.tracebacks import message_of


class Refusal(Exception):
    """A fix cannot be applied. The message tells the user why."""


class Broken(Refusal):
    """A fix cannot be applied because one of its steps has raised, and would do so again."""


class Journal:
    """Records how to get back to the exact state before a transaction, and lives only as long as that."""

    def __init__(self) -> None:
        self._rollbacks = ExitStack()  # which goes on with the others if one of them fails
        self._commits: list[Callable[[], object]] = []
        self.copies: dict[tuple[int, str], tuple[Any, Any]] = {}  # each moved tensor and its copy, by id and device

    def on_commit(self, action: Callable[[], object]) -> None:
        """Put off something that cannot be rolled back until every step has succeeded."""
        self._commits.append(action)

    def on_rollback(self, action: Callable[[], object]) -> None:
        """Record how to reverse a change. Call this before the change, since an interrupt can come at any line."""
        self._rollbacks.callback(action)

    def set_item(self, table: MutableMapping[Any, Any], key: object, value: object) -> None:
        """Set an item of a table, and have a rollback restore it."""
        self.keep_item(table, key)
        table[key] = value

    def keep_item(self, table: MutableMapping[Any, Any], key: object) -> None:
        """Have a rollback restore one item of a table, or remove it if it is not there yet."""
        if key in table:
            old = table[key]
            self.on_rollback(lambda: table.__setitem__(key, old))
        else:
            self.on_rollback(lambda: table.pop(key, None))

    def set_attribute(self, obj: object, name: str, value: object) -> None:
        """Set an attribute, and have a rollback restore it."""
        old = getattr(obj, name)
        self.on_rollback(lambda: setattr(obj, name, old))
        setattr(obj, name, value)

    def keep_contents(self, container: dict[Any, Any] | list[Any] | set[Any]) -> None:
        """Have a rollback restore all the contents of a container."""
        old: Any = container.copy()

        def restore() -> None:
            container.clear()
            if isinstance(container, list):
                container.extend(old)
            else:
                container.update(old)

        self.on_rollback(restore)

    def roll_back(self) -> None:
        self._rollbacks.close()

    def commit(self) -> None:
        for action in self._commits:
            action()


class Step(ABC):
    """One change to live objects or files. Steps refer to objects by where they are, and keep none alive."""

    is_final: ClassVar[bool] = False  # it cannot be rolled back, so it goes last

    def check(self) -> None:  # noqa: B027
        """Raise `Refusal` if the world is no longer as the diagnosis found it."""

    @abstractmethod
    def apply(self, journal: Journal) -> "Iterable[Step]":
        """Make the change, and return the steps that Undo will take."""


def transact(steps: Iterable[Step]) -> list[Step]:
    """Apply all the steps or none, and return the steps that take them back."""
    steps = list(steps)
    for step in steps:
        step.check()
    journal = Journal()
    undo: list[Step] = []
    try:
        for step in steps:
            undo[:0] = step.apply(journal)
    except BaseException as error:
        journal.roll_back()
        # IPython keeps an interrupt's traceback, and the half-made copies must not stay alive in it.
        journal.copies.clear()
        traceback.clear_frames(error.__traceback__)
        raise
    journal.commit()
    return undo


def transact_or_refuse(steps: list[Step]) -> list[Step]:
    """Do as `transact` does, and turn any error into a `Refusal` that tells the user why."""
    try:
        return transact(steps)
    except Refusal as refusal:
        why, error_type = str(refusal), Refusal
    except Exception as error:
        why = f"It failed with {type(error).__name__}: {str(error).rstrip('.')}."
        error_type = Refusal if isinstance(error, OSError) else Broken  # a full disk can be cleared
        if kind_of(message_of(error)) == "out-of-memory":
            why, error_type = "There is no room for it on the device.", Refusal
    # Raised out here, so that it keeps no frame of the steps alive through its context.
    raise error_type(why)
