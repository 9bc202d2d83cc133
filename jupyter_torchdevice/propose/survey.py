"""Run the forecast once and mend all that it meets, so that one click is enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..diagnosis import Culprit
from ..locate.values import Operation
from ..source.changes import CannotEdit
from .plan import Inquiry, Remedy, combine


@dataclass
class Verdict:
    """What is wrong with one operation."""

    remedy: Remedy | None
    culprits: list[Culprit] = field(default_factory=list)  # for when there is no remedy to name them
    bystanders: list[Culprit] = field(default_factory=list)
    device: str | None = None  # where the result will be


Check = Callable[[Inquiry, Operation], Verdict | None]


@dataclass
class Survey:
    verdicts: list[Verdict]

    @property
    def remedy(self) -> Remedy | None:
        """Nothing, if the failing operation itself has none."""
        mendable = self.verdicts and self.verdicts[0].remedy
        return combine(verdict.remedy for verdict in self.verdicts if verdict.remedy) if mendable else None

    @property
    def remedies(self) -> list[Remedy]:
        return [remedy] if (remedy := self.remedy) else []

    @property
    def culprits(self) -> list[Culprit]:
        """The causes first, and then the names that they went by."""
        if remedy := self.remedy:
            return remedy.culprits + remedy.carriers
        return self.verdicts[0].culprits if self.verdicts else []


def survey(inquiry: Inquiry, first: Check, others: Sequence[Check] = ()) -> Survey:
    """`first` finds the error at hand. Once it has, `others` look for errors of their own kinds further on."""
    verdicts: list[Verdict] = []
    judged: dict[object, str | None] = {}

    def observe(operation: Operation) -> str | None:
        key = operation.site.node, operation.sort
        if key in judged:
            return judged[key]
        for check in (first, *others) if verdicts else (first,):
            inquiry.moved.clear()
            try:
                verdict = check(inquiry, operation)
            except CannotEdit:
                continue
            if verdict:
                verdicts.insert(0 if operation.failed and not verdicts else len(verdicts), verdict)
                for value in inquiry.moved if verdict.remedy and verdict.device else ():
                    inquiry.placement.assume(value, verdict.device or "")
                judged[key] = verdict.device
                return verdict.device
        return None

    if inquiry.site:
        inquiry.forecast.run(observe)
    return Survey(verdicts)
