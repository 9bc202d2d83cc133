"""The notebook as the kernel knows it: the cells that ran, and what the front end or the file says of the rest."""

import ast
import linecache
import os
import re
import time
import traceback
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import count
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

from ..source.document import Document
from ..source.files import compile_quietly, user_file
from .observe.namespace import current_shell
from .saved import CellVersions, SavedFile

# Code run by these magics has no text in linecache.
MAGIC_FILENAMES = ("<timed exec>", "<timed eval>", "<magic-timeit>")
_NUMBER = re.compile(r"(?<=Constant\(value=)[\d.e+-]+")


class Notebook:
    """The latest version of each cell, and their order."""

    def __init__(self, history: Iterable[str] = ()) -> None:
        """Begin with the cells that ran before the extension was loaded. `history` is IPython's `In`."""
        self._ran: dict[str, CellVersions] = {}  # by id, or else by text, in the order of first runs
        self._unrun: dict[str, Document] = {}  # those of the outline
        self._turns = count()
        self._outline: dict[str, str] = {}
        self._seen_in_outline: set[str] = set()
        self._file = SavedFile()
        for number, text in enumerate(history):
            if text.strip():
                self.record(text, None, number)

    def record(self, text: str, cell_id: str | None, number: int | None) -> Document:
        """Take note that a cell has started to run."""
        if cell_id:
            self._adopt(cell_id, text)
        document = Document(text, cell_id, number, next(self._turns))
        cell = self._ran.setdefault(cell_id or text, CellVersions(document))
        cell.update(document)
        cell.ran_at = time.time()
        return document

    def _adopt(self, cell_id: str, text: str) -> None:
        """Give its id to a cell from the history, which drops trailing line ends."""
        if cell_id not in self._ran and (known := self._ran.get(text.rstrip("\n"))) and not known.document.cell_id:
            self._revise(known, replace(known.document, text=text, cell_id=cell_id))

    def _revise(self, cell: CellVersions, document: Document) -> None:
        cell.update(document)
        self._ran = {ran.document.cell_id or ran.document.text: ran for ran in self._ran.values()}

    def current(self, document: Document) -> Document | None:
        """The version of a cell that the kernel has now."""
        if document.number and document.cell_id not in self._ran and document.cell_id not in self._unrun:
            return self._file.current(document, list(self._ran.values()))
        if found := self._ran.get(document.cell_id or document.text):
            return found.document
        if document.cell_id:
            return self._unrun.get(document.cell_id)
        return next((cell.document for cell in self._ran.values() if cell.document.turn == document.turn), None)

    def rewrite(self, document: Document, text: str) -> None:
        """Take note that a fix, or its undo, has changed a cell."""
        old = self.current(document) or document
        new = old.with_text(text)
        if cell := next((cell for cell in self._ran.values() if cell.document is old), None):
            self._revise(cell, new)
        elif old.number and (saved := self._file.find(old)):
            saved.update(new)
        if new.cell_id in self._outline:
            self._outline = self._outline | {new.cell_id: text}
        if new.cell_id in self._unrun:
            self._unrun[new.cell_id] = new

    def set_outline(self, cells: dict[str, str]) -> None:
        """Take note of the text of each code cell, by id and in order, as the front end shows it."""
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
        """The cells whose code the kernel runs, in the order of Restart & Run All."""
        return [cell for cell in self._in_order() if not cell.writes]

    def cells_as_shown(self) -> list[Document]:
        """The cells of `cells()`, with what has been typed in them since they ran."""
        shown = ((cell, cell.text if (text := self.shown_text(cell)) is None else text) for cell in self.cells())
        return [cell if has_text(cell, text) else _retyped(cell, text) for cell, text in shown]

    def file_cells(self) -> list[Document]:
        """The `%%writefile` cells that make Python files, in the same order."""
        return [cell for cell in self._in_order() if cell.writes]

    def _in_order(self) -> list[Document]:
        """All cells, ordered by the front end's outline, or else by the saved file, or else by first runs."""
        ran = {key: cell.document for key, cell in self._ran.items()}
        if not self._outline:
            arranged = None if self._seen_in_outline else self._file.arrange(list(self._ran.values()))
            return arranged or [cell for cell in ran.values() if cell.cell_id not in self._seen_in_outline]
        for position, (cell_id, text) in enumerate(self._outline.items(), 1):
            known = self._unrun.get(cell_id)
            if cell_id not in ran and (not known or (known.text, known.position) != (text, position)):
                self._unrun[cell_id] = Document(text, cell_id, position=position)
        shown = [ran.get(cell_id) or self._unrun[cell_id] for cell_id in self._outline]
        # With an outline, a cell that has no id is an old version of some cell, or came from a console.
        return shown + [cell for cell in ran.values() if cell.cell_id and cell.cell_id not in self._seen_in_outline]

    def document_of(self, code: CodeType) -> Document | None:
        """The cell or the user's own file that `code` was compiled from, if it still has that text.

        Of identical cells it is the one that ran last, whose definitions replaced those of the others.
        """
        latest_first = sorted((cell.document for cell in self._ran.values()), key=lambda cell: -(cell.turn or 0))
        return user_file(code) or next((cell for cell in latest_first if is_compiled_from(code, cell)), None)

    def cell_that_raised(self, error: BaseException) -> Document | None:
        """The cell that was running when an error came; None for an error in a widget's callback."""
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_name.startswith(("<module>", "<cell line")) and (cell := self.document_of(frame.f_code)):
                return None if cell.path else cell
        return None


def has_text(cell: Document, text: str) -> bool:
    """Whether a cell says `text`, apart from the line ends after it, which IPython's history drops."""
    return cell.text.rstrip("\n") == text.rstrip("\n")


def _retyped(ran: Document, text: str) -> Document:
    """Give a cell that has run the text on screen. It counts as edited unless only its numbers differ."""

    def outline(cell: Document) -> str:
        return _NUMBER.sub("", " ".join(map(ast.dump, cell.statements)))

    return replace(ran, text=text, is_edited=outline(ran) != outline(ran.with_text(text)))


def is_compiled_from(code: CodeType, document: Document) -> bool:
    """Whether a code object was made from this cell's text, or from this file."""
    if document.path:
        return os.path.realpath(code.co_filename) == str(document.path)
    if document.writes:
        return False
    if code.co_filename in MAGIC_FILENAMES:
        return "%time" in document.text and (code.co_name == "<lambda>" or f" {code.co_name}(" in document.text)
    source = _cell_text(code)
    first = source.partition("\n")[0]
    # Transforming a cell is slow, so first see whether it could be the one.
    likely = source and (first in document.text or "get_ipython()" in first)
    return bool(likely) and _plain(compiled_text(document)) == source


def compiled(document: Document, part: ast.Module | None = None) -> CodeType:
    """The code of a document or of a part of its tree, under a file name by which tracebacks find its text."""
    source = compiled_text(document)
    if document.path:
        linecache.checkcache()
        return compile_quietly(part or source, str(document.path))
    compiler = current_shell().compile
    filename = compiler.cache(source, document.count or 0, raw_code=document.text)
    return compile_quietly(part or source, filename, compiler.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def compiled_text(document: Document) -> str:
    """The text that the compiler gets for a document, whose lines `Document.line_of` maps back."""
    return document.masked.body if document.path or document.writes else _transformed(document.masked.body)


@lru_cache(maxsize=256)
def _transformed(body: str) -> str:
    return TransformerManager().transform_cell(body)


def _cell_text(code: CodeType) -> str:
    """The transformed text of the cell that `code` is from, which IPython keeps in linecache."""
    entry = linecache.cache.get(code.co_filename, ())
    return _plain("".join(entry[2])) if len(entry) == 4 else ""


@lru_cache(maxsize=64)
def _plain(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.strip().splitlines())
