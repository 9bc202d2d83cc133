"""Plain text, for a terminal and for front ends that show no HTML."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def lines(*parts: str) -> str:
    """Join the parts that are not empty as lines, with nothing left in them that a terminal would obey."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", "\n".join(filter(None, parts)).replace("\r\n", "\n"))


def columns(rows: Iterable[Sequence[str]]) -> str:
    """Lay rows out as an indented table."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ([text.ljust(width) for text, width in zip(row, widths, strict=True) if width] for row in rows)
    return "\n".join(f"  {'   '.join(row)}".rstrip() for row in padded)
