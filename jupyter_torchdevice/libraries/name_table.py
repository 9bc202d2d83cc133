"""A table whose rows list names, with `a.{b,c}` for two of them and `*` for any text."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

_CHOICES = re.compile(r"\{([^}]*)\}")


class NameTable:
    """Find the label of a name's row. The name itself wins over a pattern, and a longer pattern over a shorter."""

    def __init__(self, rows: Iterable[tuple[str, str]]) -> None:
        self._rows = list(rows)
        self._found: dict[str, str | None] = {}

    @cached_property
    def entries(self) -> dict[str, str]:
        """The label of each name and pattern."""
        return {name: label for label, row in self._rows for name in listed(row)}

    @cached_property
    def _patterns(self) -> list[str]:
        return sorted((name for name in self.entries if "*" in name), key=len, reverse=True)

    def get(self, name: str) -> str | None:
        if name not in self._found:
            fitting = (self.entries[pattern] for pattern in self._patterns if _matches(name, pattern))
            self._found[name] = self.entries.get(name) or next(fitting, None)
        return self._found[name]


def listed(row: str) -> list[str]:
    """Return the names in a row, with its braces expanded."""
    return [name for word in re.sub(r",\s+", ",", row).split() for name in _expanded(word)]


def _expanded(word: str) -> Iterator[str]:
    if not (found := _CHOICES.search(word)):
        yield word
        return
    for choice in found[1].split(","):
        yield from _expanded(word[: found.start()] + choice + word[found.end() :])


def _matches(name: str, pattern: str) -> bool:
    """Whether a name fits a pattern. Most have one wildcard, and need no regular expression to be compiled."""
    head, _, tail = pattern.partition("*")
    return name.startswith(head) and (fnmatchcase(name, pattern) if "*" in tail else name[len(head) :].endswith(tail))
