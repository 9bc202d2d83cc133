"""The kernel's notebook as it was last saved, which tells the order of the cells when no front end does."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path

from IPython.core.getipython import get_ipython

from ..source.document import Document
from ..source.ipynb import SavedNotebook, UnreadableNotebook

_ALIKE = 0.6  # the share of its words that a cell keeps through an edit


@dataclass(eq=False)
class CellVersions:
    """A cell with every text that it has had, since the saved file may hold any of them."""

    document: Document
    ran_at: float = 0
    texts: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.update(self.document)

    def update(self, document: Document) -> None:
        self.document = document
        self.texts.add(_essence(document.text))


class SavedFile:
    """Matches the cells that have run with those in the notebook's file, which it reads again when that changes."""

    def __init__(self) -> None:
        self._cells: list[CellVersions] = []
        self._version: tuple[Path, float, int] | None = None
        self._saved_at = 0.0

    def arrange(self, ran: list[CellVersions]) -> list[Document] | None:
        """All cells in the file's order, with those in `ran` standing for their saved copies. None with no file."""
        self._refresh()
        places = self._match(ran)
        if not self._is_this_notebook(ran, places):
            return None
        slots = [[cell.document] for cell in self._cells]
        for cell, place in places.items():
            slots[place] = [cell.document]
        above: list[Document] = []
        slot, latest, shares_ids = above, max(ran, key=_turn, default=None), self._shares_ids(ran)
        for cell in ran:
            # A cell that the file lacks is new if it ran since the save, and else has been deleted. Where the
            # front end sends ids, one that has none is an old version, or came from a console.
            is_new = cell.ran_at > self._saved_at and (cell.document.cell_id or not shares_ids)
            if cell in places:
                slot = slots[places[cell]]
            elif is_new or cell is latest:
                slot.append(cell.document)
        return [document for slot in (above, *slots) for document in slot]

    def current(self, document: Document, ran: list[CellVersions]) -> Document | None:
        """The latest version of a cell that came from the file, or None if the file no longer has it."""
        self._refresh()
        if not (cell := self.find(document)):
            return None
        place = self._cells.index(cell)
        return next((twin for twin, at in self._match(ran).items() if at == place), cell).document

    def find(self, document: Document) -> CellVersions | None:
        """The file's cell with a document's id, or else the nearest one that has had its text."""
        if document.cell_id:
            return next((cell for cell in self._cells if cell.document.cell_id == document.cell_id), None)
        twins = (cell for cell in self._cells if _essence(document.text) in cell.texts)
        return min(twins, key=lambda cell: abs((cell.document.number or 0) - (document.number or 0)), default=None)

    def _refresh(self) -> None:
        path, saved = _path(), []
        try:
            status = path.stat() if path else None
            version = (path, status.st_mtime, status.st_size) if path and status else None
            if version == self._version:
                return
            self._version, self._saved_at = version, status.st_mtime if status else 0
            saved = SavedNotebook.read(path).cells if path else []
        except OSError:
            self._version = None
        except UnreadableNotebook:
            pass
        self._cells = [self._carry_over(document) for document in saved]

    def _carry_over(self, saved: Document) -> CellVersions:
        """Keep a fix's edit in a cell that is read again, unless the file now has a text that is new to the kernel."""
        known = self.find(saved)
        if not known or _essence(saved.text) not in known.texts or known.document.text == saved.text:
            return CellVersions(saved)
        return CellVersions(replace(saved, text=known.document.text), texts=set(known.texts))

    def _match(self, ran: list[CellVersions]) -> dict[CellVersions, int]:
        """The place in the file of each cell that has run: by id, or else by text, as VS Code has ids of its own."""
        by_id = {cell.document.cell_id: place for place, cell in enumerate(self._cells) if cell.document.cell_id}
        places = {cell: by_id[cell.document.cell_id] for cell in ran if cell.document.cell_id in by_id}
        shares_ids, taken = bool(places), set(places.values())
        by_text: dict[str, set[int]] = {}
        for place, cell in enumerate(self._cells):
            for text in cell.texts:
                by_text.setdefault(text, set()).add(place)
        in_turn, previous = sorted(ran, key=_turn), -1
        for cell in in_turn:
            twins = {place for text in cell.texts for place in by_text.get(text, ())} - taken
            if cell not in places and twins and not (shares_ids and cell.document.cell_id):
                # People work downwards, so of identical cells it was the next below the one that ran before.
                places[cell] = min((place for place in twins if place > previous), default=max(twins))
                taken.add(places[cell])
            previous = places.get(cell, previous)
        previous = -1
        for cell in () if shares_ids else in_turn:
            if cell not in places and previous + 1 not in taken and self._is_edit_of(cell, previous + 1):
                places[cell] = previous + 1
                taken.add(places[cell])
            previous = places.get(cell, previous)
        return places

    def _is_edit_of(self, cell: CellVersions, place: int) -> bool:
        """Whether a cell that ran since the save is much like the file's cell at `place`."""
        if place == len(self._cells) or cell.ran_at < self._saved_at:
            return False
        words = cell.document.text.split(), self._cells[place].document.text.split()
        return SequenceMatcher(None, *words).ratio() >= _ALIKE

    def _shares_ids(self, ran: list[CellVersions]) -> bool:
        return bool(_ids(ran) & _ids(self._cells))

    def _is_this_notebook(self, ran: list[CellVersions], places: dict[CellVersions, int]) -> bool:
        """Whether the file has enough of the cells that ran. Its path may be from before a rename, or inherited."""
        telling = [cell for cell in ran if not _is_all_magics(cell.document)]
        found = sum(cell in places for cell in telling)
        return bool(self._cells) and (self._shares_ids(ran) or 2 * found >= min(len(telling), len(self._cells)))


def _path() -> Path | None:
    """The path of this kernel's notebook, as VS Code or Jupyter Server has told it."""
    shell = get_ipython()
    name = (shell and shell.user_ns.get("__vsc_ipynb_file__")) or os.environ.get("JPY_SESSION_NAME")
    return Path(name) if isinstance(name, str) and name.endswith(".ipynb") else None


def _essence(text: str) -> str:
    """A cell's text without the line ends in which front ends and IPython's history differ."""
    return text.replace("\r\n", "\n").strip()


def _is_all_magics(document: Document) -> bool:
    """Whether a cell has only lines like `%load_ext`, which say nothing of which notebook this is."""
    return all(line.startswith(("%", "!")) for line in document.text.splitlines() if line.strip())


def _turn(cell: CellVersions) -> int:
    return cell.document.turn or 0


def _ids(cells: Iterable[CellVersions]) -> set[str]:
    return {cell.document.cell_id for cell in cells if cell.document.cell_id}
