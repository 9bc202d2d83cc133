"""Write the user's modules and files of weights, so that a failure leaves the old file whole."""

import os
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ...model.actions import KeepVacant, WriteWeights
from ...model.program import Edit
from ...source.files import decode
from ...source.saving import replace_file
from ..observe import read
from .places import Namespace, values_at
from .transaction import Journal, Refusal, Step


def text_of(path: Path) -> str:
    """Return the text of a Python file, or raise `Refusal`."""
    try:
        return decode(path.read_bytes())[0]
    except (OSError, SyntaxError, ValueError) as error:
        raise Refusal(f"`{path.name}` cannot be read: {error}.") from None


def write_files(edits: Iterable[Edit]) -> list[Step]:
    """Return a step for each edit that is of a file, and not of a cell."""
    return [_WriteFile(edit.before.path, edit.before.text, edit.after.text) for edit in edits if edit.before.path]


@dataclass(frozen=True)
class _WriteFile(Step):
    """Change one of the user's `.py` files, in its own encoding."""

    path: Path
    before: str
    after: str

    def check(self) -> None:
        if text_of(self.path) != self.before:
            raise Refusal(f"`{self.path.name}` has been edited in the meantime.")
        if not os.access(self.path, os.W_OK):
            raise Refusal(f"`{self.path.name}` is read-only.")

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = self.path.read_bytes()
        new = self.after.encode(decode(old)[1])
        journal.on_rollback(lambda: None if self.path.read_bytes() == old else replace_file(self.path, old))
        replace_file(self.path, new)
        return ()  # Undo starts from the text that the file has by then


def keep_vacant(action: KeepVacant, namespace: Namespace) -> list[Step]:
    return [_RequireVacant(Path.cwd() / action.file)]


@dataclass(frozen=True)
class _RequireVacant(Step):
    """Make sure that the name which an edit will write to is still free."""

    path: Path

    def check(self) -> None:
        if self.path.exists():
            raise Refusal(f"`{self.path.name}` has been created in the meantime. Run the cell again for a new name.")

    def apply(self, journal: Journal) -> Iterable[Step]:
        return ()


def write_weights(action: WriteWeights, namespace: Namespace) -> list[Step]:
    # A model that only a function has a name for lives as long as the last traceback does.
    values = values_at(action.path, action.function, namespace)
    models = (weakref.ref(value) for value in values if read.is_a(value, torch.nn.Module))
    return [_SaveWeights(Path.cwd() / action.file, next(models, lambda: None))]


@dataclass(frozen=True)
class _SaveWeights(_RequireVacant):
    """Write a CPU copy of a model's weights to a new file. Undo keeps the file."""

    model: Callable[[], Any]

    def check(self) -> None:
        super().check()
        if self.model() is None:
            raise Refusal("The model is gone since the error.")

    def apply(self, journal: Journal) -> Iterable[Step]:
        state = self.model().state_dict()
        for name, value in state.items():
            state[name] = value.cpu() if read.is_a(value, torch.Tensor) else value
        unfinished = self.path.with_name(f".{self.path.name}.part")  # so that a crash leaves no half of a model
        self.path.touch(exist_ok=False)  # claims the name
        journal.on_rollback(self.path.unlink)
        journal.on_rollback(lambda: unfinished.unlink(missing_ok=True))
        with unfinished.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(self.path)
        return ()
