"""Problems and edits, as the command prints them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from unicodedata import east_asian_width

from ...model.problem import Problem, tally
from ...source.document import Document
from ...source.files import decode
from ...source.masking import split_lines

# What a terminal would obey, and what would reorder or break the line around it.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CONTEXT, _MOST_COLUMNS, _MARGIN = 2, 160, 40


def printable(line: str) -> str:
    """Make a line that neither a terminal nor GitHub Actions takes for a command. Only a file's name can start one."""
    line = _without_controls(line)
    return f"./{line}" if _is_a_workflow_command(line) else line


def _without_controls(line: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", line)


def _is_a_workflow_command(line: str) -> bool:
    return line.lstrip().startswith("::")


@dataclass(frozen=True)
class Located:
    """A problem, in the file where it is."""

    path: Path
    problem: Problem
    reached_from: str = ""

    @property
    def cell(self) -> int | None:
        return self.problem.site.document.number

    @property
    def line(self) -> int:
        return self.problem.site.node.lineno

    @property
    def columns(self) -> tuple[int, int]:
        """The start and end of the problem within its first line, in characters from 0."""
        document, node = self.problem.site
        (start, end), (first, last) = document.span(node), document.line_span(self.line)
        return start - first, min(end, last) - first

    @property
    def position(self) -> tuple[Path, int, int, int]:
        return self.path, self.cell or 0, self.line, self.columns[0]


def place(path: Path, document: Document, line: int | None = None) -> str:
    """Name a place in a file, as in `train.ipynb:cell 3:12`."""
    return ":".join(str(part) for part in (path, document.number and f"cell {document.number}", line) if part)


def as_text(problems: Sequence[Located]) -> Iterator[str]:
    for located in problems:
        problem = located.problem
        where = f"{place(located.path, problem.site.document, located.line)}:{located.columns[0] + 1}"
        gutter = " " * len(str(located.line + _CONTEXT))
        lines = [f"{where}: {problem.severity}[{problem.kind}] {'[*] ' * bool(problem.fix)}{problem.summary}"]
        lines += [f"{gutter} |", *_excerpt(located, len(gutter)), f"{gutter} |"]
        notes = {"note": located.reached_from and f"reached from {located.reached_from}", "help": problem.advice}
        lines += [f"{gutter} = {label}: {text}" for label, text in notes.items() if text]
        yield from map(printable, [*lines, ""])
    if problems:
        yield tally(located.problem for located in problems)
    if fixable := sum(bool(located.problem.fix) for located in problems):
        yield f"[*] {fixable} fixable with the `--fix` option."


def _excerpt(located: Located, width: int) -> Iterator[str]:
    """Yield the lines around a problem, with carets under it. `width` is that of the line numbers."""
    lines, (start, end) = split_lines(located.problem.site.document.text), located.columns
    skipped = start - _MARGIN if end > _MOST_COLUMNS and start > _MARGIN else 0
    for number in range(max(located.line - _CONTEXT, 1), min(located.line + _CONTEXT, len(lines)) + 1):
        whole = lines[number - 1].rstrip("\r\n")
        text = whole[skipped : skipped + _MOST_COLUMNS]
        yield f"{number:>{width}} | {text.expandtabs(4)}{'…' * (len(whole) > skipped + _MOST_COLUMNS)}".rstrip()
        if number == located.line:
            left, right = _width(text[: start - skipped]), _width(text[: end - skipped])
            yield f"{'':>{width}} | {' ' * left}{'^' * max(right - left, 1)}"


def _width(text: str) -> int:
    return sum(1 + (east_asian_width(character) in "WF") for character in text.expandtabs(4))


def as_json(problems: Sequence[Located]) -> Iterator[str]:
    items = [
        {"path": str(located.path), "cell": located.cell, "line": located.line}
        | {key: getattr(located.problem, key) for key in ("kind", "severity", "summary", "fix")}
        for located in problems
    ]
    yield json.dumps(items, indent=2)


def as_github(problems: Sequence[Located]) -> Iterator[str]:
    """Yield workflow commands. GitHub counts the lines of the file, so a notebook's place is only in the message."""
    for located in problems:
        problem = located.problem
        properties = {"title": f"torchdevice ({problem.kind})", "file": str(located.path)}
        properties |= {} if located.cell else {"line": str(located.line), "col": str(located.columns[0] + 1)}
        head = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in properties.items())
        message = f"{place(located.path, problem.site.document, located.line)}: {problem.summary}"
        yield _without_controls(f"::{problem.severity} {head}::{_escaped(message)}")


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in "%\r\n" + also})


FORMATS = {"text": as_text, "json": as_json, "github": as_github}


def diff(path: Path, before: Document, after: Document) -> str:
    """Return a unified diff. A script's is fit for `patch`: it keeps line ends, form feeds and a byte order mark."""
    name = printable(place(path, before)).replace(os.sep, "/")
    mark = "\ufeff" if before.path and decode(before.path.read_bytes())[1] == "utf-8-sig" else ""
    rows = []
    for row in unified_diff(split_lines(mark + before.text), split_lines(mark + after.text), name, name):
        text = row.removesuffix("\n").removesuffix("\r")
        missing = "\n\\ No newline at end of file\n" if before.path else "\n"
        row = "\f".join(map(_without_controls, text.split("\f"))) + (
            row[len(text) :] if row.endswith("\n") else missing
        )
        rows += [f"-{row[1:]}", f"+{row[1:]}"] if _is_a_workflow_command(row) else [row]  # it was context
    return "".join(rows)
