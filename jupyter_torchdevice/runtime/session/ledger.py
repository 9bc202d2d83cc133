"""The fixes on offer, and those that have been made."""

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
from .bound_fix import BoundFix
from .offer import OUTDATED, Offer
from .runs import Run

_MOST_OFFERS = 8


@dataclass(eq=False)
class AppliedFix:
    """A fix that has been applied."""

    fix: Fix
    cell: Document | None  # the failed cell, with its new text
    undo_steps: list[Step]  # for live objects; the steps for text depend on what it is by then
    runs_before: int = 0  # how many runs of cells came before the fix
    before: Evidence = field(default_factory=Evidence, repr=False)  # the variables, just before it and just after
    after: Evidence = field(default_factory=Evidence, repr=False)
    undo_edits: tuple[Edit, ...] = ()  # once it is undone: from the text that each cell had by then
    summary: str = ""  # of its card

    def is_met_by(self, diagnosis: Diagnosis) -> bool:
        """Whether a card is of the very error that these edits were to end."""
        return bool(self.fix.edits and self.fix.rerun) and diagnosis.summary == self.summary


def _gist(fix: Fix) -> object:
    """What is the same for one fix on any card."""
    return tuple(edit.after.text for edit in fix.edits) or (fix.id, fix.label)


class Ledger:
    """`apply` and `undo` must be called on the main thread, from a request of their own."""

    def __init__(self, notebook: Notebook, namespace: dict[str, Any]) -> None:
        self.notebook, self.namespace = notebook, namespace
        self.last_diagnosis: Diagnosis | None = None  # None after an error that was no device error
        self.made: list[AppliedFix] = []
        self._offers: deque[Offer] = deque(maxlen=_MOST_OFFERS)
        self._runs: list[Run] = []
        self._failed: set[object] = set()  # the fixes that have been tried in vain, by `_gist`

    @property
    def diagnosis(self) -> Diagnosis | None:
        """That of the latest card, whatever has failed since."""
        return self._offers[-1].diagnosis if self._offers else None

    @property
    def has_offer(self) -> bool:
        return bool(self.diagnosis and self.open_fixes(self.diagnosis) and not self._offers[-1].spent)

    def open_fixes(self, diagnosis: Diagnosis) -> tuple[Fix, ...]:
        """Those of a card that have not failed."""
        return tuple(fix for fix in diagnosis.fixes if _gist(fix) not in self._failed)

    def offer(self, diagnosis: Diagnosis, remake: Callable[[], Diagnosis] | None = None) -> Diagnosis:
        """Take note of a new card, and return it without the fixes that have failed. Earlier cards stay open."""
        if self.made and self.made[-1].runs_before + 1 == len(self._runs) and self.made[-1].is_met_by(diagnosis):
            self._failed.add(_gist(self.made[-1].fix))
        if (fixes := self.open_fixes(diagnosis)) != diagnosis.fixes:
            diagnosis = replace(diagnosis, fixes=fixes)
        self.last_diagnosis = diagnosis
        self._offers.append(Offer(diagnosis, self.notebook, self.namespace, len(self._runs), remake))
        return diagnosis

    def cell_ran(self, cell: Document, error: BaseException | None) -> None:
        missing = error.name if type(error) is NameError or type(error) is AttributeError else None
        self._runs.append(run := Run(cell.text, cell.cell_id, cell.count, missing or ""))
        for offer in self._offers:
            if offer.diagnosis.cell and run.is_of(offer.diagnosis.cell):
                offer.withdraw("The cell has run without an error since." if error is None else OUTDATED)
        if not self.has_offer:
            suspended.take()

    def apply(self, diagnosis: Diagnosis, fix: Fix) -> AppliedFix:
        if not (offer := next((one for one in self._offers if one.diagnosis is diagnosis), None)):
            raise Refusal(OUTDATED)
        if _gist(fix) in self._failed:
            raise Refusal("This fix has failed already.")
        fix = offer.checked(fix, self._runs[offer.runs_before :])
        from ..change.files import WriteFile
        from ..change.patch import Patch
        from ..observe.evidence import snapshot

        steps = fix.steps if isinstance(fix, BoundFix) else ()
        early, late = ([step for step in steps if step.is_final == final] for final in (False, True))
        files = [
            WriteFile(edit.before.path, edit.before.text, edit.after.text) for edit in fix.edits if edit.before.path
        ]
        defining = (edit for edit in fix.edits if edit.before.path or edit.before.turn is not None)
        patches = [Patch(self._as_compiled(edit.before), edit.after, self.namespace) for edit in defining]
        before = snapshot(self.namespace)
        try:
            undo_steps = transact_or_refuse([*early, *patches, *files, *late])
        except Broken:
            self._failed.add(_gist(fix))
            if self.last_diagnosis is diagnosis:
                self.last_diagnosis = replace(diagnosis, fixes=self.open_fixes(diagnosis))
            raise
        for edit in fix.edits:
            if not edit.before.path:
                self.notebook.rewrite(edit.before, edit.after.text)
        cell = next((edit.after for edit in fix.edits if edit.before is diagnosis.cell), diagnosis.cell)
        repair = AppliedFix(
            fix, cell, undo_steps, len(self._runs), before, snapshot(self.namespace), summary=diagnosis.summary
        )
        if fix.edits or fix.rerun:
            offer.withdraw("A fix from this card has been applied already.")
        if fix.edits or undo_steps:
            self.made.append(repair)
            self._withdraw_others(offer, "applied")
        return repair

    def _as_compiled(self, cell: Document) -> Document:
        """A card with no error is made from the text on screen, which may not be the one that ran."""
        return cell if cell.path else self.notebook.current(cell) or cell

    def lost(self) -> list[Document]:
        """The cells that have their text from before a fix again, though it has not been undone."""
        edits = (edit for repair in self.made for edit in repair.fix.edits if not edit.before.path)
        return [edit.before for edit in edits if self.notebook.shown_text(edit.after) == edit.before.text]

    def undo(self, repair: AppliedFix) -> None:
        if repair not in self.made:
            raise Refusal("This fix has been undone already.")
        if repair is not self.made[-1]:
            raise Refusal("A later fix has to be undone first.")
        from .undo_objects import Latecomers, Story
        from .undo_text import Unediting

        text = Unediting(repair.fix.edits, self.notebook)
        runs = self._runs[repair.runs_before :]
        cells = [Run(cell.text, cell.cell_id, cell.count) for cell in self.notebook.cells() if cell.turn is not None]
        restored = Story(repair.before, [*map(text.without_the_fix, cells)], [*map(text.without_the_fix, runs)])
        latecomers = Latecomers(self.namespace, Story(repair.after, cells, runs), restored)
        transact_or_refuse([*repair.undo_steps, latecomers, *text.steps(self.namespace)])
        text.tell_notebook()
        for cell in self.notebook.cells():  # what has run under the fix proves nothing about the notebook without it
            cell.passed &= not any(run.is_of(cell) for run in (*runs, *restored.runs))
        repair.undo_edits = text.edits
        self._runs[repair.runs_before :] = restored.runs
        self.made.pop()
        self._withdraw_others(None, "undone")

    def _withdraw_others(self, spared: Offer | None, event: str) -> None:
        for offer in self._offers:
            if offer is not spared:
                offer.withdraw(f"A fix has been {event} since this card was made. Run the cell again for a new one.")
