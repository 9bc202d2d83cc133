"""Make a cell parseable as Python, without moving any of its Python code to another line."""

import re
from dataclasses import dataclass, field

from IPython.core.inputtransformer2 import TransformerManager

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_NEEDS_IPYTHON = re.compile(r"\A[ \t\f]|^[ \t]*(?:[%!?,;/]|>>>|In \[)|=[ \t]*[%!]|\?[ \t\r]*$", re.MULTILINE)
_PYTHON_BODY = re.compile(r"\s*%%(?:time|timeit|capture|prun)\b")
_LINE_MAGIC = re.compile(r"(?P<indent>[ \t]*)(?P<target>[^%!=]+=[ \t]*)?(?P<time>%time(?:it)?[ \t]+(?!-))?")


def split_lines(text: str) -> list[str]:
    """Lines as Python counts them; `str.splitlines` also breaks at form feeds and U+2028."""
    return _LINE.findall(text)


@dataclass
class Masked:
    """One entry of `lines` and of `dropped` for each line of the cell."""

    lines: list[str]
    dropped: list[int]  # characters taken from the front of the line: an indent, a prompt, `%time `
    compiled: str  # what IPython hands to the compiler
    origins: list[int]  # the cell's line number for each line of `compiled`
    timed: dict[int, int] = field(default_factory=dict)  # line number -> column where `%time`'s code starts


def unmasked(text: str) -> Masked:
    lines = split_lines(text)
    return Masked(lines, [0] * len(lines), text, list(range(1, len(lines) + 1)))


def mask(text: str) -> Masked:
    """Hide magics and shell escapes. They are the lines that IPython's own transformer rewrites."""
    raw = split_lines(text)
    index = next((i for i, line in enumerate(raw) if line.strip() and not _PYTHON_BODY.match(line)), len(raw))
    body = "".join(raw[index:])
    if body.lstrip().startswith("%%"):
        body = ""
    compiled = TransformerManager().transform_cell(body) if _NEEDS_IPYTHON.search(body) else body
    masked = Masked(["\n"] * len(raw), [0] * len(raw), compiled, [])
    for line in split_lines(compiled):
        if index == len(raw):
            break
        masked.origins.append(index + 1)
        code, written = line.rstrip("\r\n"), raw[index].rstrip("\r\n")
        if written.endswith(code):
            masked.lines[index], masked.dropped[index] = f"{code}\n", len(written) - len(code)
        else:
            _mask_magic(masked, index, written, indent=code[: len(code) - len(code.lstrip())])
            while raw[index].rstrip("\r\n").endswith("\\") and index + 1 < len(raw):
                index += 1
        index += 1
    return masked


def _mask_magic(masked: Masked, index: int, written: str, indent: str) -> None:
    found = _LINE_MAGIC.match(written)
    assert found  # every part of the pattern is optional
    target, rest = found["target"] or "", written[found.end() :]
    if found["time"] and not written.endswith("\\"):
        head = indent + (target + " " * len(found["time"]) if target else "")
        masked.lines[index], masked.dropped[index] = f"{head}{rest}\n", found.end() - len(head)
        masked.timed[index + 1] = len(head.encode())
    else:
        # As wide as the magic, so that the statement's range is the whole line.
        head = indent + (target if rest[:1] in "%!" else "")
        masked.dropped[index] = len(found["indent"]) - len(indent)
        masked.lines[index] = head.ljust(len(written) - masked.dropped[index], "0") + "\n"
