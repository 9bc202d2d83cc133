"""The fixes on offer, and those that have been made."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...knowledge.messages import kind_of
from ...model.diagnosis import Diagnosis, Edit, Fix
from ...source.document import Document
from ..notebook import Notebook
from ..recognise import message_of
from .transaction import Refusal, Step, transact


@dataclass(eq=False)
class Repair:
    """A fix that has been applied."""

    fix: Fix
    cell: Document | None  # the failed cell, with its new text
    undo_steps: list[Step]

    @property
    def undo_edits(self) -> tuple[Edit, ...]:
        return tuple(Edit(edit.after, edit.before) for edit in self.fix.edits)


class Repairs:
    """`apply` and `undo` must be called on the main thread, from a request of their own."""

    def __init__(self, notebook: Notebook, namespace: dict[str, Any]) -> None:
        self.notebook, self.namespace = notebook, namespace
        self.diagnosis: Diagnosis | None = None
        self.made: list[Repair] = []
        self._spent: str = ""  # why the diagnosis's fixes can no longer be taken

    def offer(self, diagnosis: Diagnosis | None) -> None:
        self.diagnosis, self._spent = diagnosis, ""

    def withdraw(self, why: str) -> None:
        self._spent = self._spent or why

    @property
    def has_offer(self) -> bool:
        return bool(self.diagnosis and self.diagnosis.fixes and not self._spent)

    def check(self, diagnosis: Diagnosis, fix: Fix) -> None:
        """Raise `Refusal` if the card is out of date. It only reads, so any thread may call it."""
        if diagnosis is not self.diagnosis:
            raise Refusal("This card is from an earlier error. Run the cell again for a new one.")
        if self._spent:
            raise Refusal(self._spent)
        cells = [edit.before for edit in fix.edits] + ([diagnosis.cell] if fix.rerun and diagnosis.cell else [])
        self._check_cells(cells, "since the error. Run it again for a new card")

    def _check_cells(self, cells: Iterable[Document], since: str) -> None:
        for cell in cells:
            shown = cell.text if cell.path else self.notebook.shown_text(cell)
            if shown is None or shown.rstrip("\n") != cell.text.rstrip("\n"):
                raise Refusal(f"{cell.name.capitalize()} has been {'deleted' if shown is None else 'edited'} {since}.")

    def apply(self, diagnosis: Diagnosis, fix: Fix) -> Repair:
        self.check(diagnosis, fix)
        from .files import Rewrite
        from .patch import Patch

        early, late = ([step for step in fix.steps if step.is_final == final] for final in (False, True))
        files = [Rewrite(edit.before.path, edit.before.text, edit.after.text) for edit in fix.edits if edit.before.path]
        patches = [Patch(edit.before, edit.after, self.namespace) for edit in fix.edits]
        undo_steps = transact_or_refuse([*early, *patches, *files, *late])
        self._rewrite(fix.edits)
        cell = next((edit.after for edit in fix.edits if edit.before is diagnosis.cell), diagnosis.cell)
        repair = Repair(fix, cell, undo_steps)
        if fix.edits or fix.rerun:
            self.withdraw("A fix from this card has been applied already.")
        if fix.edits or undo_steps:
            self.made.append(repair)
        return repair

    def check_undo(self, repair: Repair) -> None:
        if repair not in self.made:
            raise Refusal("This fix has been undone already.")
        if repair is not self.made[-1]:
            raise Refusal("A later fix has to be undone first.")
        self._check_cells((edit.after for edit in repair.fix.edits), "since the fix, and undoing would overwrite that")

    def undo(self, repair: Repair) -> None:
        self.check_undo(repair)
        transact_or_refuse(repair.undo_steps)
        self._rewrite(repair.undo_edits)
        self.made.pop()
        self.withdraw("A fix has been undone since this card was made. Run the cell again for a new one.")

    def _rewrite(self, edits: Iterable[Edit]) -> None:
        for edit in edits:
            if not edit.before.path:
                self.notebook.rewrite(edit.before, edit.after.text)


def transact_or_refuse(steps: list[Step]) -> list[Step]:
    try:
        return transact(steps)
    except Refusal:
        raise
    except Exception as error:
        why = f"It failed with {type(error).__name__}: {error}."
        if kind_of(message_of(error)) == "out-of-memory":
            why = "There is no room for it on the device."
    # Raised out here, so that it does not keep the half-made copies alive through its context.
    raise Refusal(why)
