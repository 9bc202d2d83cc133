"""The lines that edits change, cell by cell. Where a line is left out, the diff says so."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import zip_longest

from ..model.program import Edit
from ..model.wording import counted
from ..source.document import Document
from . import markup
from .markup import MONO, QUIET, Html, tag

_MOST_IN_HTML, _MOST_IN_TEXT = 1000, 200  # lines
_BRIDGED = 3  # two changes with no more lines than this between them read as one
_MOST_COLUMNS, _MARGIN = 240, 60
_WORD = re.compile(r"\w+|.")
_CELL_ID = re.compile(r"[\w-]{1,64}", re.ASCII)  # as nbformat has it; VS Code sends a URI


@dataclass(frozen=True)
class _Line:
    """A line of a diff."""

    sign: str
    number: int  # in the old text if the line is removed, and otherwise in the new
    text: str
    counterpart: str = ""  # the line that it replaces, or is replaced by


_GAP = _Line(" ", 0, "⋮")
_Excerpt = tuple[Document, list[_Line]]


def added_lines(edit: Edit) -> list[int]:
    """Return the numbers of the lines that are new or changed, in the edited text."""
    return [line.number for line in _lines(edit) if line.sign == "+"]


def _lines(edit: Edit) -> list[_Line]:
    old, new = (re.split(r"\r\n?|\n", cell.text.rstrip("\r\n")) for cell in (edit.before, edit.after))
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    lines: list[_Line] = []
    for index, (action, start, end, new_start, new_end) in enumerate(opcodes):
        removed, added = old[start:end], new[new_start:new_end]
        if action != "equal":
            lines += [*_side("-", start, removed, added), *_side("+", new_start, added, removed)]
        elif 0 < index < len(opcodes) - 1:
            lines += _side(" ", new_start, added, []) if len(added) <= _BRIDGED else [_GAP]
    return lines


def _side(sign: str, start: int, own: list[str], others: list[str]) -> Iterator[_Line]:
    """Number one side of a change. Its lines are paired with the other side's if there are as many."""
    pairs = zip_longest(own, others if len(others) == len(own) else [], fillvalue="")
    return (_Line(sign, number, *pair) for number, pair in enumerate(pairs, start + 1))


def _tidied(lines: list[_Line]) -> list[_Line]:
    """Drop the indent that all lines share, and most of what stays the same in a very long line."""
    written = (line.text for line in lines if line.number and line.text.strip())
    indent = min((len(text) - len(text.lstrip()) for text in written), default=0)
    tidied = []
    for line in lines:
        text, other = line.text[indent:], line.counterpart[indent:]
        short = replace(line, text=_shortened(text, other), counterpart=_shortened(other, text))
        tidied.append(short if line.number else line)
    return tidied


def _shortened(text: str, other: str) -> str:
    if min(len(text), len(other)) <= _MOST_COLUMNS:
        return text
    head = _common_prefix_length(text, other)
    tail = _common_prefix_length(text[head:][::-1], other[head:][::-1])
    start, end = max(head - _MARGIN, 0), len(text) - max(tail - _MARGIN, 0)
    return f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"


def _common_prefix_length(text: str, other: str) -> int:
    differences = (index for index, (left, right) in enumerate(zip(text, other, strict=False)) if left != right)
    return next(differences, min(len(text), len(other)))


def _split(excerpts: Sequence[_Excerpt], room: int) -> tuple[list[_Excerpt], list[_Excerpt]]:
    """Return the cells that fit in `room` lines, and the rest. Only the first cell is ever cut in two."""
    for index, (cell, lines) in enumerate(excerpts):
        if len(lines) > room and index == 0 and room:
            return [(cell, lines[:room])], [(cell, lines[room:]), *excerpts[1:]]
        if len(lines) > room:
            return list(excerpts[:index]), list(excerpts[index:])
        room -= len(lines)
    return list(excerpts), []


def _excerpts(edits: Iterable[Edit]) -> list[_Excerpt]:
    return [(edit.before, _tidied(_lines(edit))) for edit in edits]


def _size(excerpts: Sequence[_Excerpt]) -> str:
    """Count the changed lines, as in `6 lines in 2 cells`."""
    lines = sum(line.sign != " " for _, own in excerpts for line in own)
    files = sum(cell.path is not None for cell, _ in excerpts)
    places = [counted(number, noun) for number, noun in ((len(excerpts) - files, "cell"), (files, "file")) if number]
    return f"{counted(lines, 'line')} in {' and '.join(places)}"


def _too_long(rest: Sequence[_Excerpt]) -> str:
    return f"Too long to show: another {_size(rest)}. last_diagnosis().to_dict() has all of it." if rest else ""


def as_text(edits: Iterable[Edit]) -> str:
    shown, rest = _split(_excerpts(edits), _MOST_IN_TEXT)
    rows = []
    for cell, lines in shown:
        rows.append(": ".join(filter(None, [cell.name, cell.caption])))
        rows += [f"{line.number or '':>4} {line.sign} {line.text}" for line in lines]
    return "\n".join(filter(None, [*rows, _too_long(rest)]))


def as_html(edits: Iterable[Edit], room: int = 14, leads: bool = True) -> Html:
    """Draw a diff, and fold what is past `room` lines. One that `leads` keeps its start open; others fold whole."""
    kept, rest = _split(_excerpts(edits), _MOST_IN_HTML)
    shown, folded = _split(kept, room)
    if folded and not leads:
        shown, folded = [], kept
    summary = f"Show {'another ' * bool(shown)}{_size(folded)}"
    fold = markup.fold(summary, *map(_excerpt_html, folded)) if folded else ""
    return markup.join([*map(_excerpt_html, shown), fold, markup.line(_too_long(rest))])


def cell_link(cell: Document) -> str:
    """Draw a cell's name, as a link if it has an id."""
    if not (cell.cell_id and _CELL_ID.fullmatch(cell.cell_id)):
        return cell.name
    inert = "color:inherit;text-decoration:none;pointer-events:none"  # until a front end can follow it
    return tag("a", cell.name, href=f"#cell-id={cell.cell_id}", class_="torchdevice-link", style=inert)


def _excerpt_html(excerpt: _Excerpt) -> Html:
    """Draw one cell's lines under its name. js/src/reveal.ts reads the link and the lines."""
    cell, lines = excerpt
    caption = tag("span", cell.caption, style=f"{MONO};{QUIET};margin-left:10px")
    heading = tag("div", cell_link(cell), caption, style="margin-bottom:2px")
    return tag("div", heading, *map(_line_html, lines), class_="torchdevice-excerpt", style="margin-top:6px")


def _line_html(line: _Line) -> Html:
    colour = {"-": markup.RED, "+": markup.GREEN}.get(line.sign, markup.GREY)
    gutter = tag("span", f"{line.number or '':>3} {line.sign} ", style="opacity:0.6;white-space:pre;user-select:none")
    code = tag("span", *_highlighted(line, colour), style="white-space:pre-wrap")
    style = f"{MONO};{markup.tint(colour, 0.06 if line.sign == ' ' else 0.12)};display:flex;padding:1px 8px 1px 2px"
    return tag("div", gutter, code, class_="" if line.sign == " " else "torchdevice-line", style=style)


def _highlighted(line: _Line, colour: str) -> Iterator[str]:
    """Yield the line's text, with the words that its counterpart lacks marked."""
    if not line.counterpart or len(line.text) > 2 * _MOST_COLUMNS:  # comparing words takes quadratic time
        yield line.text
        return
    highlight = f"{markup.tint(colour, 0.3)};border-radius:2px"
    words, others = _WORD.findall(line.text), _WORD.findall(line.counterpart)
    for action, start, end, *_ in SequenceMatcher(None, words, others, autojunk=False).get_opcodes():
        if text := "".join(words[start:end]):
            yield text if action == "equal" else tag("span", text, style=highlight)
