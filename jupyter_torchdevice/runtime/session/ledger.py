"""Keeps the fixes that are on offer and those that have been applied, and applies and undoes them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ...model.diagnosis import Diagnosis, Fix
from ...model.evidence import Evidence
from ...model.program import Edit
from ...source.document import Document
from .. import suspended
from ..change.transaction import Broken, Refusal, Step, transact_or_refuse
from ..notebook import Notebook
from .offer import OUTDATED, Offer
from .runs import CellRun

_MOST_OFFERS = 8


@dataclass(eq=False)
class AppliedFix:
    """A fix that has been applied, with what its Undo needs."""

    fix: Fix
    cell: Document | None  # the failed cell, with its new text
    undo_steps: list[Step]  # for live objects; the steps for text depend on what it is by then
    runs_before: int = 0  # how many runs of cells came before the fix
    before: Evidence = field(default_factory=Evidence, repr=False)  # the variables, just before it and just after
    after: Evidence = field(default_factory=Evidence, repr=False)
    undo_edits: tuple[Edit, ...] = ()  # once it is undone: from the text that each cell had by then
    summary: str = ""  # of its card

    def has_failed_on(self, diagnosis: Diagnosis) -> bool:
        """Whether a card is for the same error that this fix's edits should have ended."""
        return bool(self.fix.edits and self.fix.rerun) and diagnosis.summary == self.summary


def _identity(fix: Fix) -> object:
    """A key for a fix that is the same on every card that offers it."""
    return tuple(edit.after.text for edit in fix.edits) or (fix.id, fix.label)


class Ledger:
    """The cards and fixes of one kernel. Call `apply` and `undo` on the main thread, from a request of their own."""

    def __init__(self, notebook: Notebook, namespace: dict[str, Any]) -> None:
        self.notebook, self.namespace = notebook, namespace
        self.last_diagnosis: Diagnosis | None = None  # None after an error that was no device error
        self.made: list[AppliedFix] = []
        self._offers: deque[Offer] = deque(maxlen=_MOST_OFFERS)
        self._runs: list[CellRun] = []
        self._failed: set[object] = set()  # the fixes that have been tried in vain, by `_identity`

    @property
    def diagnosis(self) -> Diagnosis | None:
        """The diagnosis of the latest card, whatever has failed since."""
        return self._offers[-1].diagnosis if self._offers else None

    @property
    def has_offer(self) -> bool:
        return bool(self.diagnosis and self.open_fixes(self.diagnosis) and not self._offers[-1].spent)

    def open_fixes(self, diagnosis: Diagnosis) -> tuple[Fix, ...]:
        """The fixes of a card that have not been tried in vain."""
        return tuple(fix for fix in diagnosis.fixes if _identity(fix) not in self._failed)

    def offer(self, diagnosis: Diagnosis, remake: Callable[[], Diagnosis] | None = None) -> Diagnosis:
        """Take note of a new card, and return it without the fixes that have failed. Earlier cards stay open."""
        if self.made and self.made[-1].runs_before + 1 == len(self._runs) and self.made[-1].has_failed_on(diagnosis):
            self._failed.add(_identity(self.made[-1].fix))
        if (fixes := self.open_fixes(diagnosis)) != diagnosis.fixes:
            diagnosis = replace(diagnosis, fixes=fixes)
        self.last_diagnosis = diagnosis
        self._offers.append(Offer(diagnosis, self.notebook, self.namespace, len(self._runs), remake))
        return diagnosis

    def cell_ran(self, cell: Document, error: BaseException | None) -> None:
        """Take note of a run, which withdraws the cards of that cell."""
        self._runs.append(run := CellRun.of(cell, error))
        for offer in self._offers:
            if offer.diagnosis.cell and run.is_of(offer.diagnosis.cell):
                offer.withdraw("The cell has run without an error since." if error is None else OUTDATED)
        if not self.has_offer:
            suspended.take()

    def apply(self, diagnosis: Diagnosis, fix: Fix) -> AppliedFix:
        """Make all of a fix's changes, or raise `Refusal` and make none. The re-run is the caller's to start."""
        if not (offer := next((offer for offer in self._offers if offer.diagnosis is diagnosis), None)):
            raise Refusal(OUTDATED)
        if _identity(fix) in self._failed:
            raise Refusal("This fix has failed already.")
        fix = offer.checked(fix, self._runs[offer.runs_before :])
        from ..change.files import write_files
        from ..change.patch import Patch
        from ..observe.evidence import snapshot
        from .bound_fix import BoundFix

        steps = fix.steps if isinstance(fix, BoundFix) else ()
        early, late = ([step for step in steps if step.is_final == final] for final in (False, True))
        defining = (edit for edit in fix.edits if edit.before.path or edit.before.turn is not None)
        patches = [Patch(self._as_compiled(edit.before), edit.after, self.namespace) for edit in defining]
        before = snapshot(self.namespace)
        try:
            undo_steps = transact_or_refuse([*early, *patches, *write_files(fix.edits), *late])
        except Broken:
            self._failed.add(_identity(fix))
            if self.last_diagnosis is diagnosis:
                self.last_diagnosis = replace(diagnosis, fixes=self.open_fixes(diagnosis))
            raise
        for edit in fix.edits:
            if not edit.before.path:
                self.notebook.rewrite(edit.before, edit.after.text)
        cell = next((edit.after for edit in fix.edits if edit.before is diagnosis.cell), diagnosis.cell)
        applied = AppliedFix(
            fix, cell, undo_steps, len(self._runs), before, snapshot(self.namespace), summary=diagnosis.summary
        )
        if fix.edits or fix.rerun:
            offer.withdraw("A fix from this card has been applied already.")
        if fix.edits or undo_steps:
            self.made.append(applied)
            self._withdraw_others(offer, "applied")
        return applied

    def _as_compiled(self, cell: Document) -> Document:
        """The version of a cell that ran. A card with no error is made from the text on screen, which may differ."""
        return cell if cell.path else self.notebook.current(cell) or cell

    def lost(self) -> list[Document]:
        """The cells that have their text from before a fix again, though it has not been undone."""
        edits = (edit for applied in self.made for edit in applied.fix.edits if not edit.before.path)
        return [edit.before for edit in edits if self.notebook.shown_text(edit.after) == edit.before.text]

    def undo(self, applied: AppliedFix) -> None:
        """Take the latest fix out of the text and the live objects, or raise `Refusal` and change nothing."""
        if applied not in self.made:
            raise Refusal("This fix has been undone already.")
        if applied is not self.made[-1]:
            raise Refusal("A later fix has to be undone first.")
        from .undo_objects import History, MoveNewObjects
        from .undo_text import TextUndo

        text = TextUndo(applied.fix.edits, self.notebook)
        runs = self._runs[applied.runs_before :]
        cells = [CellRun.of(cell) for cell in self.notebook.cells() if cell.turn is not None]
        restored = History(applied.before, [*map(text.without_the_fix, cells)], [*map(text.without_the_fix, runs)])
        new_objects = MoveNewObjects(self.namespace, History(applied.after, cells, runs), restored)
        transact_or_refuse([*applied.undo_steps, new_objects, *text.steps(self.namespace)])
        text.tell_notebook()
        for cell in self.notebook.cells():  # what has run under the fix proves nothing about the notebook without it
            cell.passed &= not any(run.is_of(cell) for run in (*runs, *restored.runs))
        applied.undo_edits = text.edits
        self._runs[applied.runs_before :] = restored.runs
        self.made.pop()
        self._withdraw_others(None, "undone")

    def _withdraw_others(self, spared: Offer | None, event: str) -> None:
        for offer in self._offers:
            if offer is not spared:
                offer.withdraw(f"A fix has been {event} since this card was made. Run the cell again for a new one.")
