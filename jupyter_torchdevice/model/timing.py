"""Measured times, as the cards of `compare` and `profile` show them."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..source.document import Document

# What a stretch of time was spent on. The last two are the sides of a comparison.
Activity = Literal["data", "copy", "read", "fallback", "rest", "cpu", "accelerator"]


class Segment(NamedTuple):
    """A part of a bar."""

    activity: Activity
    seconds: float
    label: str = ""  # for the legend of a bar that has several parts


@dataclass(frozen=True)
class Bar:
    """One measured time. The bars of a card are drawn to one scale."""

    label: str
    segments: tuple[Segment, ...]
    spread: tuple[float, float] | None = None  # the quartiles, if the time is the median of several calls
    note: str = ""

    @property
    def seconds(self) -> float:
        return sum(segment.seconds for segment in self.segments)

    def to_dict(self) -> dict[str, Any]:
        parts = {segment.activity: segment.seconds for segment in self.segments if segment.label}
        return {"label": self.label, "seconds": self.seconds, "spread": self.spread, "parts": parts}


@dataclass(frozen=True)
class CostlyLine:
    """A line of the user's code, with what it spent most of its time on and what to do about that."""

    document: Document
    number: int
    cost: Segment
    advice: str

    @property
    def where(self) -> str:
        return f"{self.document.name}, line {self.number}"

    @property
    def source(self) -> str:
        return self.document.text[slice(*self.document.line_span(self.number))].strip()

    def to_dict(self) -> dict[str, Any]:
        detail = f"`{self.source}`: {format_seconds(self.cost.seconds)}, {self.cost.label}. {self.advice}"
        return {"name": self.where, "device": "", "detail": detail}


def format_seconds(seconds: float) -> str:
    """Write a time to two or three figures, as `4.1 ms` or `120 s`."""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:,.{int(seconds * scale < 10)}f} {unit}"
