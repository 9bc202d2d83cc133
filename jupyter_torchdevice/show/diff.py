"""The lines that an edit changes, and no others."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from ..model.diagnosis import Edit
from . import markup
from .markup import Html, tag

_MOST_LINES, _MOST_COLUMNS = 12, 240
_WORD = re.compile(r"\w+|.")


@dataclass(frozen=True)
class _Line:
    sign: str
    text: str
    counterpart: str = ""  # the line that it replaces, or is replaced by


def _changed(edit: Edit) -> Iterator[_Line]:
    old, new = edit.before.text.splitlines(), edit.after.text.splitlines()
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if action != "equal":
            removed, added = old[start:end], new[new_start:new_end]
            indent = min((len(text) - len(text.lstrip()) for text in removed + added if text.strip()), default=0)
            for sign, own, others in (("-", removed, added), ("+", added, removed)):
                partners = others if len(others) == len(own) else [""] * len(own)
                for text, partner in zip(own, partners, strict=True):
                    yield _Line(sign, _clipped(text[indent:]), _clipped(partner[indent:]))


def _clipped(text: str) -> str:
    return text if len(text) <= _MOST_COLUMNS else f"{text[:_MOST_COLUMNS]}…"


def _excerpts(edits: Iterable[Edit]) -> Iterator[tuple[str, list[_Line]]]:
    room = _MOST_LINES
    for edit in edits:
        changed = list(_changed(edit))
        shown = changed[: max(room, 2)]
        room -= len(shown)
        if hidden := len(changed) - len(shown):
            shown.append(_Line(" ", f"… and {hidden} more"))
        yield edit.before.name, shown


def as_text(edits: Iterable[Edit]) -> str:
    return "\n".join(
        f"{'' if index else name:{len(name)}}  {line.sign} {line.text}"
        for name, lines in _excerpts(edits)
        for index, line in enumerate(lines)
    )


def as_html(edits: Iterable[Edit]) -> Html:
    label = f"{markup.QUIET};white-space:nowrap;width:1%"
    rows = (
        [markup.cell(name, style=label), markup.cell(*map(_line_html, lines), style="padding-right:0")]
        for name, lines in _excerpts(edits)
    )
    return markup.table(rows, "width:100%;margin-top:4px")


def _line_html(line: _Line) -> Html:
    colour = {"-": markup.RED, "+": markup.GREEN}.get(line.sign, markup.GREY)
    stress = f"{markup.tint(colour, 0.3)};border-radius:2px"
    words, others = (_WORD.findall(text) for text in (line.text, line.counterpart or line.text))
    pieces: list[str] = []
    for action, start, end, *_ in SequenceMatcher(None, words, others, autojunk=False).get_opcodes():
        if text := "".join(words[start:end]):
            pieces.append(text if action == "equal" else tag("span", text, style=stress))
    style = f"{markup.MONO};{markup.tint(colour, 0.12)};white-space:pre-wrap;padding:1px 8px"
    return tag("div", f"{line.sign} ", *pieces, style=style)
