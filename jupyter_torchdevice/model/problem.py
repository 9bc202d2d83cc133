"""What `check` reports of a program that has not run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ..source.site import Site
from .diagnosis import Fix
from .kinds import Kind
from .wording import counted, listing

Severity = Literal["error", "warning"]  # it will raise; or else it may, or it fails silently


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong at one place."""

    kind: Kind
    severity: Severity
    site: Site
    summary: str
    advice: str = ""
    caller: Site | None = None  # the top-level call that leads there, if `site` is in a function
    fix: str | None = None  # the id of the edit that fixes it

    @property
    def key(self) -> tuple[str, Site]:
        """The kind and the place, which are the same on each machine that has this problem."""
        return self.kind, self.site


@dataclass
class Report:
    """All the problems of a program, and their fix."""

    problems: list[Problem] = field(default_factory=list)
    fix: Fix | None = None  # one for all the problems that have a fix
    remarks: list[str] = field(default_factory=list)
    is_whole: bool = True  # all of the program was read


def quoted(code: str) -> str:
    """Return code in backquotes, cut short if it is long."""
    return f"`{listing([code])}`"


def tally(problems: Iterable[Problem]) -> str:
    """Count the problems in a sentence: `Found 1 error and 2 warnings.`"""
    counts = sorted(Counter(problem.severity for problem in problems).items())
    return f"Found {listing(counted(number, severity) for severity, number in counts)}."
