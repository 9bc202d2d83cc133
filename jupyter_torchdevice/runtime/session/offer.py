"""Checks, at a click, that a card is still true."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...model.diagnosis import Diagnosis, Fix
from ...source import syntax
from ...source.document import Document
from ..change.transaction import Refusal
from ..notebook import Notebook, has_text
from .runs import CellRun

OUTDATED = "This card is from an earlier error. Run the cell again for a new one."


@dataclass(eq=False)
class Offer:
    """A card whose fixes can be clicked, with what they count on."""

    diagnosis: Diagnosis
    notebook: Notebook
    namespace: dict[str, Any] = field(repr=False)
    runs_before: int  # how many runs of cells came before the card
    remake: Callable[[], Diagnosis] | None = None  # for a card that the user asked for
    spent: str = ""  # why its fixes can no longer be taken

    def __post_init__(self) -> None:
        self._devices = self._device_variables()

    def withdraw(self, why: str) -> None:
        self.spent = self.spent or why

    def checked(self, fix: Fix, since: Sequence[CellRun]) -> Fix:
        """Return the fix for the objects as they now are, or raise `Refusal` if what it counts on has changed."""
        if self.spent:
            raise Refusal(self.spent)
        fresh = self.remake().fixes if self.remake and since else ()
        if same := next((new for new in fresh if new.id == fix.id and _texts(new) == _texts(fix)), None):
            return same
        self._check(fix, since)
        return fix

    def _check(self, fix: Fix, since: Sequence[CellRun]) -> None:
        failed = self.diagnosis.cell if fix.rerun else None
        cells = [edit.before for edit in fix.edits if not edit.before.path] + ([failed] if failed else [])
        for cell in cells:
            self._check_cell(cell)
        if not since:
            return
        self._check_devices([*cells, *(edit.after for edit in fix.edits)])
        if failed and fix.rerun:
            from .rerun_guard import check_rerun  # it imports torch

            edited = next((edit.after for edit in fix.edits if edit.before is failed), failed)
            check_rerun(fix.rerun, edited, since, self.namespace)

    def _check_cell(self, cell: Document) -> None:
        shown = self.notebook.shown_text(cell)
        if shown is None or not has_text(cell, shown):
            what = f"{cell.name.capitalize()} has been {'deleted' if shown is None else 'edited'}"
            is_above = shown is not None and cell.turn is not None and cell is not self.diagnosis.cell
            raise self._outdated(what, "it and the failed cell" if is_above else "the failed cell")
        # The fix has no steps for the objects of a cell that had not run.
        if cell.turn is None and (now := self.notebook.current(cell)) and now.turn is not None:
            raise self._outdated(f"{now.name.capitalize()}, which this fix edits, has run")

    def _check_devices(self, cells: list[Document]) -> None:
        used = {name for cell in cells if cell.parsed for name in syntax.names_in(cell.parsed)}
        now = self._device_variables()
        if changed := sorted(name for name in used & self._devices.keys() if now.get(name) != self._devices[name]):
            raise self._outdated(f"`{changed[0]}` has changed")

    def _outdated(self, what: str, to_run: str = "the failed cell") -> Refusal:
        if self.diagnosis.cell:
            return Refusal(f"{what} since the error. Run {to_run} again for a new card.")
        return Refusal(f"{what} since this card was made. Ask for a new one.")

    def _device_variables(self) -> dict[str, str]:
        if "torch" not in sys.modules:
            return {}
        from ..observe.devices import device_variable

        named = ((name, value) for name, value in dict(self.namespace).items() if type(name) is str)
        return {name: device for name, value in named if (device := device_variable(name, value))}


def _texts(fix: Fix) -> list[tuple[str, str]]:
    return [(edit.before.text, edit.after.text) for edit in fix.edits]
