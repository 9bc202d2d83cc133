"""What `check` reports of a program that has not run."""

from dataclasses import dataclass, field
from typing import Literal

from ..source.site import Site
from .finding import Remedy, listing

Severity = Literal["error", "warning"]  # it will raise; or else it may, or it fails silently


@dataclass(frozen=True)
class Problem:
    kind: str
    severity: Severity
    site: Site
    summary: str
    advice: str = ""
    caller: Site | None = None  # the top-level call that leads there, if `site` is in a function
    fix: str | None = None  # the id of the edit that mends it

    @property
    def key(self) -> tuple[str, Site]:
        """The same on each machine that has this problem."""
        return self.kind, self.site


@dataclass
class Report:
    problems: list[Problem] = field(default_factory=list)
    remedy: Remedy | None = None  # one for all the problems that have a fix
    remarks: list[str] = field(default_factory=list)


def quoted(code: str) -> str:
    return f"`{listing([code])}`"
