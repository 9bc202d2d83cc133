"""What was found and what can be done about it, as plain data. The card, the text and the JSON are views of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..source.document import Document
from . import evidence
from .actions import Action
from .kinds import Kind
from .program import Edit, Program
from .timing import Bar, CostlyLine
from .wording import listing


@dataclass(frozen=True)
class Culprit:
    """A row of the card: an object, by the name that the user knows."""

    name: str
    device: str
    description: str = ""
    detail: str = ""
    cell: Document | None = field(default=None, repr=False, compare=False)  # if `name` is a place, where that is


class Substitute(NamedTuple):
    """What stands for an expression that has run, in whole or in part, in the run that goes on."""

    text: str  # the expression, as `ast.unparse` gives it
    # call: the rest of the call. receiver: the tensor that it has changed in place. argument: the value that it gave.
    way: Literal["call", "receiver", "argument"]
    key: int | str = 0  # which argument of the failed call, and the device that the edit wants it on
    device: str = ""


class ResumePoint(NamedTuple):
    """Where the cell, or a call that it had made, goes on."""

    document: Document  # as edited
    position: tuple[int, int]
    loops: tuple[evidence.LoopProgress, ...] = ()  # the `for` loops around that, outermost first
    substitutes: tuple[Substitute, ...] = ()


@dataclass(frozen=True)
class Rerun:
    """How the failed cell runs again."""

    start: tuple[int, int] | None = None  # line and column in the edited cell, when earlier statements are skipped
    warning: str = ""  # what the run will repeat
    resume_points: tuple[ResumePoint, ...] = ()  # if it starts inside a loop or a call: the cell's, then each call's
    relies_on: frozenset[str] = frozenset()  # the global variables that those loops had set, or were reading from
    repeated_modules: tuple[evidence.Path, ...] = ()  # for each forward pass with running statistics that it repeats

    @property
    def level(self) -> int:
        """The frame of the traceback that it starts in."""
        return max(len(self.resume_points) - 1, 0)

    @property
    def needs_suspended_calls(self) -> bool:
        return any(substitute.way != "receiver" for point in self.resume_points for substitute in point.substitutes)


@dataclass(frozen=True, eq=False)
class Fix:
    """One button of a card: a new version of the program, and the actions that bring live objects in line with it."""

    id: str
    label: str
    program: Program = field(repr=False)
    actions: Sequence[Action] = ()
    button: str = "Fix"
    note: str = ""
    irreversible: str = ""  # what Undo cannot bring back
    rerun: Rerun | None = Rerun()
    is_never_first: bool = False  # it changes the numbers, so a card with no other fix does without it
    other_ids: tuple[str, ...] = ()  # of the fixes that would have made the same edits

    @cached_property
    def edits(self) -> tuple[Edit, ...]:
        """Each cell and file that changes, including the files that edited `%%writefile` cells have written."""
        edits = [Edit(before, after) for before, after in self.program.edited().items()]
        written = (edit for edit in edits if edit.before.writes and Path(edit.before.writes).exists())
        return (*edits, *map(_written_file, written))

    @property
    def title(self) -> str:
        """The short name of the fix, with the files that it edits."""
        if not (files := listing(edit.before.name for edit in self.edits if edit.before.path)):
            return self.button
        return f"Edit {files}" if self.button == "Fix" else f"{self.button}, edit {files}"

    @property
    def caption(self) -> str:
        """The text on the button."""
        if not self.rerun:
            return self.title
        if self.rerun.resume_points:
            return f"{self.title} and go on"
        return f"{self.title} and re-run" + (f" from line {self.rerun.start[0]}" if self.rerun.start else "")

    def to_dict(self) -> dict[str, Any]:
        after = [edit.after for edit in self.edits]
        return {
            "id": self.id,
            "label": self.label,
            "button": self.caption,
            "edits": [{"cell_id": cell.cell_id, "source": cell.text} for cell in after if not cell.path],
            "files": [{"path": str(file.path), "source": file.text} for file in after if file.path],
            "rerun": self.rerun is not None,
            "notes": self.notes,
        }

    @property
    def notes(self) -> list[str]:
        """What the card says under the button."""
        lost = self.irreversible and f"Undo cannot bring back {self.irreversible}."
        return [note for note in (self.note, self.rerun.warning if self.rerun else "", lost) if note]


def _written_file(edit: Edit) -> Edit:
    """What an edit to a `%%writefile` cell would do to its file, if the cell ran again."""
    path = Path(edit.before.writes or "").resolve()
    before, after = (
        cell.text.lstrip().partition("\n")[2].removesuffix("\n") + "\n" for cell in (edit.before, edit.after)
    )
    return Edit(Document(before, path=path), Document(after, path=path))


@dataclass(frozen=True)
class Diagnosis:
    """Why a cell failed. It holds no frame and no tensor."""

    kind: Kind
    summary: str
    explanation: str = ""
    culprits: tuple[Culprit, ...] = ()
    bystanders: tuple[Culprit, ...] = ()  # the other objects in the failing operation
    fixes: tuple[Fix, ...] = ()  # best first
    cell: Document | None = field(default=None, repr=False)
    remarks: tuple[str, ...] = ()  # how far the analysis could see, and any fault of the extension's own
    bars: tuple[Bar, ...] = ()  # what `compare` or `profile` has measured
    lines: tuple[CostlyLine, ...] = ()  # a profile's culprits, costliest first

    def to_dict(self) -> dict[str, Any]:
        rows = [{"name": row.name, "device": row.device, "detail": row.detail} for row in self.culprits]
        return {
            "kind": self.kind,
            "summary": self.summary,
            "explanation": self.explanation,
            "culprits": rows + [line.to_dict() for line in self.lines],
            "fixes": [fix.to_dict() for fix in self.fixes],
            "remarks": list(self.remarks),
            **({"times": [bar.to_dict() for bar in self.bars]} if self.bars else {}),
        }

    def __repr__(self) -> str:
        return f"<Diagnosis {self.kind}: {self.summary}>"
