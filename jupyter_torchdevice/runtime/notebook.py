"""The notebook as the kernel knows it: the cells that ran, and what the front end says of the rest."""

import linecache
import os
import traceback
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from types import CodeType

from ..source.document import Document
from ..source.files import user_file

# Code run by these magics has no text in linecache.
MAGIC_FILENAMES = ("<timed exec>", "<timed eval>", "<magic-timeit>")


class Notebook:
    def __init__(self, history: Iterable[str] = ()) -> None:
        """`history` is IPython's `In`: the cells that ran before the extension was loaded."""
        self._ran: dict[str, Document] = {}
        self._unrun: dict[str, Document] = {}
        self._turns = count()
        self._outline: dict[str, str] = {}
        self._seen_in_outline: set[str] = set()
        for number, text in enumerate(history):
            if text.strip():
                self.record(text, None, number)

    def record(self, text: str, cell_id: str | None, number: int | None) -> Document:
        if cell_id:
            self._adopt(cell_id, text)
        document = self._ran[cell_id or text] = Document(text, cell_id, number, next(self._turns))
        return document

    def _adopt(self, cell_id: str, text: str) -> None:
        """Give its id to a cell from the history, which drops trailing line ends."""
        if cell_id not in self._ran and (known := self._ran.get(key := text.rstrip("\n"))) and not known.cell_id:
            known = Document(text, cell_id, known.count, known.turn, known.passed)
            self._ran = dict((cell_id, known) if name == key else (name, cell) for name, cell in self._ran.items())

    def current(self, document: Document) -> Document | None:
        """The version of a cell that the kernel has now."""
        if found := self._ran.get(document.cell_id or document.text):
            return found
        if document.cell_id:
            return self._unrun.get(document.cell_id)
        return next((cell for cell in self._ran.values() if cell.turn == document.turn), None)

    def rewrite(self, document: Document, text: str) -> None:
        """Take note that a fix, or its undo, has changed a cell."""
        old = self.current(document) or document
        new = old.with_text(text)
        self._ran = dict((new.cell_id or text, new) if cell is old else (key, cell) for key, cell in self._ran.items())
        if new.cell_id in self._outline:
            self._outline = self._outline | {new.cell_id: text}
        if new.cell_id in self._unrun:
            self._unrun[new.cell_id] = new

    def set_outline(self, cells: dict[str, str]) -> None:
        """The text of each code cell, by id and in order, as the front end shows it."""
        for cell_id, text in cells.items():
            self._adopt(cell_id, text)
        self._outline = cells
        self._seen_in_outline.update(cells)

    def shown_text(self, document: Document) -> str | None:
        """What the user sees in the cell, as far as the kernel knows; None if it was deleted."""
        if document.cell_id in self._seen_in_outline:
            return self._outline.get(document.cell_id)
        current = self.current(document)
        return current.text if current else None

    def cells(self) -> list[Document]:
        """The cells in the order of Restart & Run All. Without an outline, that is the order of first runs."""
        for cell_id, text in self._outline.items():
            if cell_id not in self._ran and (cell_id not in self._unrun or self._unrun[cell_id].text != text):
                self._unrun[cell_id] = Document(text, cell_id)
        shown = [self._ran.get(cell_id) or self._unrun[cell_id] for cell_id in self._outline]
        unlisted = [cell for cell in self._ran.values() if cell.cell_id not in self._seen_in_outline]
        # With an outline, a cell that has no id is an old version of some cell, or came from a console.
        return shown + [cell for cell in unlisted if cell.cell_id or not shown]

    def document_of(self, code: CodeType) -> Document | None:
        """The cell or the user's own file that `code` was compiled from, if it still has that text."""
        latest_first = sorted(self._ran.values(), key=lambda cell: -(cell.turn or 0))
        return user_file(code) or next((cell for cell in latest_first if is_compiled_from(code, cell)), None)

    def cell_that_raised(self, error: BaseException) -> Document | None:
        """None for an error in a widget's callback, which no cell was running."""
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_name.startswith(("<module>", "<cell line")) and (cell := self.document_of(frame.f_code)):
                return None if cell.path else cell
        return None


def is_compiled_from(code: CodeType, document: Document) -> bool:
    if document.path:
        return os.path.realpath(code.co_filename) == str(document.path)
    if code.co_filename in MAGIC_FILENAMES:
        return "%time" in document.text and (code.co_name == "<lambda>" or f" {code.co_name}(" in document.text)
    compiled = cell_text(code)
    first = compiled.partition("\n")[0]
    # Transforming a cell is slow, so first see whether it could be the one.
    likely = compiled and (first in document.text or "get_ipython()" in first)
    return bool(likely) and _plain(document.masked.compiled) == compiled


def cell_text(code: CodeType) -> str:
    """The transformed text of the cell that `code` is from, which IPython keeps in linecache."""
    entry = linecache.cache.get(code.co_filename, ())
    return _plain("".join(entry[2])) if len(entry) == 4 else ""


@lru_cache(maxsize=64)
def _plain(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.strip().splitlines())
