"""Problems and edits, as the command prints them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from unicodedata import east_asian_width

from ...model.problem import Problem, tally
from ...source.document import Document
from ...source.masking import split_lines

# What a terminal would obey, and what would reorder or break the line around it.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CONTEXT, _MOST_COLUMNS, _MARGIN = 2, 160, 40


def printable(line: str) -> str:
    """A line that neither a terminal nor GitHub Actions takes for a command. Only a file's name can start one."""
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
        """Of its first line, in characters from 0."""
        document, node = self.problem.site
        (start, end), (first, last) = document.span(node), document.line_span(self.line)
        return start - first, min(end, last) - first

    @property
    def position(self) -> tuple[Path, int, int, int]:
        return self.path, self.cell or 0, self.line, self.columns[0]


def place(path: Path, document: Document, line: int | None = None) -> str:
    """Such as `train.ipynb:cell 3:12`."""
    return ":".join(str(part) for part in (path, document.number and f"cell {document.number}", line) if part)


def as_text(found: Sequence[Located]) -> Iterator[str]:
    for one in found:
        problem = one.problem
        where = f"{place(one.path, problem.site.document, one.line)}:{one.columns[0] + 1}"
        gutter = " " * len(str(one.line + _CONTEXT))
        lines = [f"{where}: {problem.severity}[{problem.kind}] {'[*] ' * bool(problem.fix)}{problem.summary}"]
        lines += [f"{gutter} |", *_excerpt(one, len(gutter)), f"{gutter} |"]
        notes = {"note": one.reached_from and f"reached from {one.reached_from}", "help": problem.advice}
        lines += [f"{gutter} = {label}: {text}" for label, text in notes.items() if text]
        yield from map(printable, [*lines, ""])
    if found:
        yield tally(one.problem for one in found)
    if fixable := sum(bool(one.problem.fix) for one in found):
        yield f"[*] {fixable} fixable with the `--fix` option."


def _excerpt(one: Located, width: int) -> Iterator[str]:
    lines, (start, end) = split_lines(one.problem.site.document.text), one.columns
    skipped = start - _MARGIN if end > _MOST_COLUMNS and start > _MARGIN else 0
    for number in range(max(one.line - _CONTEXT, 1), min(one.line + _CONTEXT, len(lines)) + 1):
        whole = lines[number - 1].rstrip("\r\n")
        text = whole[skipped : skipped + _MOST_COLUMNS]
        yield f"{number:>{width}} | {text.expandtabs(4)}{'…' * (len(whole) > skipped + _MOST_COLUMNS)}".rstrip()
        if number == one.line:
            left, right = _width(text[: start - skipped]), _width(text[: end - skipped])
            yield f"{'':>{width}} | {' ' * left}{'^' * max(right - left, 1)}"


def _width(text: str) -> int:
    return sum(1 + (east_asian_width(character) in "WF") for character in text.expandtabs(4))


def as_json(found: Sequence[Located]) -> Iterator[str]:
    items = [
        {"path": str(one.path), "cell": one.cell, "line": one.line}
        | {key: getattr(one.problem, key) for key in ("kind", "severity", "summary", "fix")}
        for one in found
    ]
    yield json.dumps(items, indent=2)


def as_github(found: Sequence[Located]) -> Iterator[str]:
    """Workflow commands. GitHub counts the lines of the file, so a notebook's place is only in the message."""
    for one in found:
        problem = one.problem
        properties = {"title": f"torchdevice ({problem.kind})", "file": str(one.path)}
        properties |= {} if one.cell else {"line": str(one.line), "col": str(one.columns[0] + 1)}
        head = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in properties.items())
        message = f"{place(one.path, problem.site.document, one.line)}: {problem.summary}"
        yield _without_controls(f"::{problem.severity} {head}::{_escaped(message)}")


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in "%\r\n" + also})


FORMATS = {"text": as_text, "json": as_json, "github": as_github}


def diff(path: Path, before: Document, after: Document) -> str:
    """A script's is one that `patch` takes, so each line keeps its own end."""
    name = printable(place(path, before))
    rows = []
    for row in unified_diff(split_lines(before.text), split_lines(after.text), name, name):
        text = row.removesuffix("\n").removesuffix("\r")
        missing = "\n\\ No newline at end of file\n" if before.path else "\n"
        row = _without_controls(text) + (row[len(text) :] if row.endswith("\n") else missing)
        rows += [f"-{row[1:]}", f"+{row[1:]}"] if _is_a_workflow_command(row) else [row]  # it was context
    return "".join(rows)
