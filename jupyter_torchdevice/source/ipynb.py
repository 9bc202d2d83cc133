"""A saved notebook: its code cells, and its bytes with some of them edited.

A JSON writer would lay the whole file out anew, so an edit is spliced into the text that is there.
"""

import json
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from .document import Document
from .masking import split_lines

MOST_MEGABYTES = 100

_BOM = "\ufeff"
_MERGE_MARKER = re.compile(r"^<{7}(?: |\r?$)", re.MULTILINE)
_PUNCTUATION = re.compile(r"[\s,:]*")
_CHARACTER = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.")  # as a JSON string spells it
_DECODER = json.JSONDecoder()

_Span = tuple[int, int]


class UnreadableNotebook(Exception):
    """A file is no usable notebook. The message is one line that names the cause, to follow the file's name."""


class OtherLanguage(UnreadableNotebook):
    """Nothing is wrong with the notebook, but it is not in Python."""


class SavedNotebook:
    """The contents of an `.ipynb` file."""

    def __init__(self, data: bytes) -> None:
        try:
            self._text = data.decode()
        except UnicodeDecodeError as error:
            is_cut = error.reason == "unexpected end of data"
            raise UnreadableNotebook("the file is truncated" if is_cut else "the file is not UTF-8 text") from None
        content = _parse(self._text.removeprefix(_BOM))
        _check_format(content)
        self.cells: list[Document] = list(_code_cells(content["cells"]))

    @classmethod
    def read(cls, path: Path) -> "SavedNotebook":
        try:
            if path.stat().st_size > MOST_MEGABYTES * 10**6:
                raise UnreadableNotebook(f"the file is larger than {MOST_MEGABYTES} MB; clear its outputs")
            return cls(path.read_bytes())
        except OSError as error:
            raise UnreadableNotebook(f"the file cannot be read: {error.strerror}") from None

    def edited(self, cells: Mapping[Document, str]) -> bytes:
        """Return the file with a new text for some of `self.cells`. Only the lines that changed differ."""
        text, pieces, position = self._text, [], 0
        spans = list(_items(text, _members(text, text.index("{"))["cells"][0]))
        for cell in self.cells:
            if cell.number and cells.get(cell, cell.text) != cell.text:
                start, end = _members(text, spans[cell.number - 1][0])["source"]
                pieces += [text[position:start], _Source(text[start:end], text.isascii()).spell(cells[cell])]
                position = end
        return "".join([*pieces, text[position:]]).encode()


# ---- Reading


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UnreadableNotebook(_why_not_json(text, error)) from None
    except (RecursionError, ValueError):
        raise UnreadableNotebook("the file has JSON that is nested too deeply, or a number that is too long") from None


def _why_not_json(text: str, error: json.JSONDecodeError) -> str:
    if not text.strip():
        return "the file is empty"
    if text.startswith("version https://git-lfs"):
        return "the file is a Git LFS pointer; run `git lfs pull`"
    if marker := _MERGE_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        return f"the file has merge conflict markers, from line {line}"
    stops_at_the_end = error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.+-]*\s*", text[error.pos :])
    if text.lstrip().startswith("{") and error.msg != "Extra data" and stops_at_the_end:
        return "the file is truncated"
    return f"the file is not valid JSON, at line {error.lineno}, column {error.colno}"


def _check_format(content: Any) -> None:
    version = _at(content, "nbformat")
    if isinstance(version, int) and version != 4:
        advice = "; open it in Jupyter and save it" if version < 4 else ""
        raise UnreadableNotebook(f"the file is in nbformat {version}, and only 4 is supported{advice}")
    if not isinstance(_at(content, "cells"), list):
        raise UnreadableNotebook("the file is not a notebook: it has no list of cells")
    metadata = _at(content, "metadata")
    language = _at(metadata, "kernelspec", "language") or _at(metadata, "language_info", "name")
    if not _is_python(language):
        raise OtherLanguage(f"the notebook is in {language[:40]!r}, not Python")


def _code_cells(cells: list[Any]) -> Iterator[Document]:
    ids = set()
    for number, cell in enumerate(cells, 1):
        if (kind := _at(cell, "cell_type")) not in ("code", "markdown", "raw", "heading"):
            raise UnreadableNotebook(f"cell {number} has no known `cell_type`")
        if kind != "code" or not _is_python(_at(cell, "metadata", "vscode", "languageId")):
            continue
        source, cell_id = cell.get("source"), cell.get("id")
        parts = source if isinstance(source, list) else [source]
        if not all(isinstance(part, str) for part in parts):
            raise UnreadableNotebook(f"the source of cell {number} is not text")
        # A merge can leave two cells with one id.
        cell_id = cell_id if isinstance(cell_id, str) and cell_id not in ids else None
        ids.add(cell_id)
        yield Document("".join(parts), cell_id, number=number)


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    """Whether a language is Python. A notebook or a cell that names none counts as Python."""
    return not (language and isinstance(language, str)) or "python" in language.lower()


# ---- Writing


def _items(text: str, opening: int) -> Iterator[_Span]:
    """Yield the span of each value of a valid JSON array; for an object, of its keys and values in turn."""
    end = opening + 1
    while (gap := _PUNCTUATION.match(text, end)) and text[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(text, gap.end())
        yield gap.end(), end


def _members(text: str, opening: int) -> dict[str, _Span]:
    spans = list(_items(text, opening))
    return {json.loads(text[slice(*key)]): value for key, value in zip(spans[::2], spans[1::2], strict=True)}


class _Source:
    """A cell's `source` as the file spells it: a string, or a list of strings, which need not be its lines."""

    def __init__(self, raw: str, ascii_only: bool) -> None:
        self._ascii_only = ascii_only
        is_list = raw.startswith("[")
        strings = _items(raw, 0) if is_list else [(0, len(raw))]
        found = [spelling for start, end in strings for spelling in _CHARACTER.finditer(raw, start + 1, end - 1)]
        text = "".join(json.loads(raw))
        self._spellings = {character: spelling[0] for character, spelling in zip(text, found, strict=True)}
        self._lines = split_lines(text)

        remaining = iter(found)
        by_line = (list(islice(remaining, len(line))) for line in self._lines)
        spans = [(line[0].start(), line[-1].end()) for line in by_line]
        self._spelled = [raw[start:end] for start, end in spans]
        # What stands between two lines: nothing inside a string, and `",\n    "` between two.
        self._joints = [raw[end:start] for (_, end), (start, _) in pairwise(spans)]
        blank = ('["', '"]') if is_list else ('"', '"')
        self._opening, self._closing = (raw[: spans[0][0]], raw[spans[-1][1] :]) if spans else blank
        indent = self._opening[1:].partition('"')[0]
        self._joint = self._joints[0] if self._joints else f'",{indent}"' if is_list else ""

    def spell(self, text: str) -> str:
        """Return `text` as JSON in the layout of the old source. A line that stays keeps its spelling."""
        lines = split_lines(text)
        blocks = SequenceMatcher(None, self._lines, lines).get_matching_blocks()
        kept = {new + step: old + step for old, new, size in blocks for step in range(size)}
        pieces = []
        for index, line in enumerate(lines):
            old = kept.get(index, len(self._lines))
            pieces.append(self._spelled[old] if index in kept else "".join(map(self._spell_character, line)))
            pieces.append(self._joints[old] if old < len(self._joints) else self._joint)
        return "".join([self._opening, *pieces[:-1], self._closing])

    def _spell_character(self, character: str) -> str:
        return self._spellings.get(character) or json.dumps(character, ensure_ascii=self._ascii_only)[1:-1]
