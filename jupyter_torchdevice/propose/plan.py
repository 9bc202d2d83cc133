"""What a rule is given, and what it gives back."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..locate.bindings import Trail
from ..locate.dependencies import Dependencies
from ..locate.failure import Failure
from ..locate.forecast import Forecast
from ..locate.holders import Holder, roots
from ..locate.scopes import Site
from ..locate.values import Ghost, Many, Operand, Operation, is_module
from ..model.devicemap import format_bytes
from ..model.diagnosis import Culprit
from ..runtime.apply.transaction import Step
from ..runtime.live import read, tensors
from ..source.changes import Change


@dataclass
class Remedy:
    """Changes to the source, and the steps that bring the live objects in line with them."""

    id: str
    label: str  # `{}` stands for the culprits' names
    changes: list[Change] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    reason: str = ""
    culprits: list[Culprit] = field(default_factory=list)  # the causes
    carriers: list[Culprit] = field(default_factory=list)  # what was made from them, on the way to the failure
    button: str = "Fix"
    note: str = ""
    irreversible: str = ""
    reruns: bool = True

    @property
    def title(self) -> str:
        return self.label.replace("{}", listing(culprit.name for culprit in self.culprits))

    @classmethod
    def needless(cls) -> "Remedy":
        """For a stray that comes right of itself, once another remedy is in."""
        return cls(id="", label="")


def combine(remedies: Iterable[Remedy]) -> Remedy | None:
    """One click for several remedies. One that would touch the same text as an earlier one is left out."""
    alike: dict[tuple[str, str], Remedy] = {}
    changes: list[Change] = []
    steps: list[Step] = []
    for remedy in (remedies := list(remedies)):
        if any(new.clashes_with(old) for new in remedy.changes for old in changes):
            continue
        changes += [change for change in remedy.changes if change not in changes]
        steps += [step for step in remedy.steps if step not in steps]
        if remedy.id:
            group = alike.setdefault((remedy.id, remedy.label), replace(remedy, culprits=[], carriers=[]))
            group.culprits += remedy.culprits
            group.carriers += remedy.carriers
    if not (groups := list(alike.values())):
        return replace(Remedy.needless(), steps=steps) if remedies else None
    titles = [group.title if group is groups[0] else group.title[0].lower() + group.title[1:] for group in groups]
    return replace(
        groups[0],
        label=groups[0].label if len(groups) == 1 else "; ".join(titles),
        changes=changes,
        steps=steps,
        culprits=[culprit for group in groups for culprit in group.culprits],
        carriers=[culprit for group in groups for culprit in group.carriers],
        note=" ".join(dict.fromkeys(group.note for group in groups if group.note)),
        irreversible=listing(group.irreversible for group in groups if group.irreversible),
    )


def all_of(remedies: Iterable[Remedy | None]) -> Remedy | None:
    """All of them as one, or nothing if any is missing."""
    found = []
    for remedy in remedies:
        if remedy is None:
            return None
        found.append(remedy)
    return combine(found)


@dataclass
class Finding:
    summary: str
    explanation: str = ""
    culprits: list[Culprit] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)  # best first
    bystanders: list[Culprit] = field(default_factory=list)
    prelude: list[Step] = field(default_factory=list)  # repairs that every fix on the card begins with

    @classmethod
    def of(cls, remedy: Remedy | None, summary: str, explanation: str = "") -> "Finding":
        if not remedy:
            return cls(summary, explanation)
        return cls(summary, explanation or remedy.reason, remedy.culprits, [remedy])


class Inquiry:
    """A failure, seen from one of the places where it may have arisen."""

    def __init__(self, failure: Failure, site: Site | None) -> None:
        self.failure, self.site = failure, site
        self.forecast = Forecast(failure, site)
        self.placement = self.forecast.placement
        self.trail = Trail(self.forecast)
        self.moved: list[object] = []  # the values that the remedy being drawn up would move

    @cached_property
    def operation(self) -> Operation | None:
        return self.forecast.operation() if self.site else None

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.operation.operands if self.operation else ()

    @property
    def operand_rows(self) -> list[Culprit]:
        return [self.row(one) for one in self.operands if self.placement.leaves(one.value)]

    @cached_property
    def roots(self) -> list[Holder]:
        """The variables that the failing code mentions, from the cell inwards."""
        return list(roots(self.failure.sites[-1])) if self.failure.sites else []

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies(self.trail)

    def operand(self, near: Site, node: ast.expr) -> Operand:
        """Another expression in the same scope, with its value."""
        return self.forecast.operand(near.at(node))

    def value(self, near: Site, node: ast.expr) -> Any:
        return self.forecast.peek(near.at(node))

    def culprit(self, name: str, value: object, detail: str = "") -> Culprit:
        """A row of the card. With no `detail`, it gives the size."""
        places = " and ".join(sorted(self.placement.devices(value, scalars=True))) or "cpu"
        if type(value) is Ghost or value is read.UNKNOWN:
            return Culprit(name, places, "Module" if is_module(value) else "Tensor", detail)
        leaves = [leaf for leaf in self.placement.leaves(value) if type(leaf) is not Ghost]
        is_all_seen = read.length(value) <= len(leaves)
        if leaves and is_all_seen and not detail:
            detail = format_bytes(sum(map(tensors.size_of, leaves)))
        return Culprit(name, places, "list" if type(value) is Many else tensors.describe(value), detail)

    def row(self, operand: Operand, detail: str = "") -> Culprit:
        return self.culprit(operand.site.text, operand.value, detail)


def listing(names: Iterable[str], most: int = 4) -> str:
    """`a`, `a and b`, `a, b and c`."""
    unique = [name if len(name) <= 48 else f"{name[:47]}…" for name in dict.fromkeys(names)]
    if len(unique) > most:
        unique[most - 1 :] = [f"{len(unique) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def named(culprits: Iterable[Culprit]) -> str:
    """`h0 is`, `h0 and c0 are`."""
    names = list(dict.fromkeys(one.name for one in culprits))
    return f"{listing(names)} {'is' if len(names) == 1 else 'are'}"


def situated(culprits: list[Culprit]) -> str:
    """`h0 and c0 are on cpu`."""
    device = culprits[0].device
    return f"{named(one for one in culprits if one.device == device)} on {device}"
