"""Run the forecast once and mend all that it meets, so that one click is enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..locate.values import Operand, Operation, is_tensor, is_trainable
from ..model.diagnosis import Culprit
from ..source.changes import CannotEdit
from .plan import Finding, Inquiry, Remedy, combine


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

    @cached_property
    def remedy(self) -> Remedy | None:
        """Nothing, if the failing operation itself has none."""
        mendable = self.verdicts and self.verdicts[0].remedy
        return combine(verdict.remedy for verdict in self.verdicts if verdict.remedy) if mendable else None

    @property
    def remedies(self) -> list[Remedy]:
        return [remedy] if (remedy := self.remedy) else []

    @property
    def causes(self) -> list[Culprit]:
        if remedy := self.remedy:
            return remedy.culprits
        return self.verdicts[0].culprits if self.verdicts else []

    @property
    def culprits(self) -> list[Culprit]:
        """The causes first, and then the names that they went by."""
        return self.causes + (self.remedy.carriers if self.remedy else [])

    def finding(self, summary: str, explanation: str) -> Finding:
        return Finding(summary, explanation, self.culprits, self.remedies)


def _assume(inquiry: Inquiry, moved: object, device: str) -> None:
    """From here on, take it that the fix is in. A variable gets a copy, and its other names keep the old tensor."""
    if type(moved) is not Operand:
        inquiry.placement.assume(moved, device)
    elif is_tensor(moved.value) and not is_trainable(moved.value):
        inquiry.forecast.assign(moved.site, replace(inquiry.placement.ghost(moved.value), device=device))
    else:
        inquiry.placement.assume(moved.value, device)


def _is_at_a_caller(verdict: Verdict, operation: Operation) -> bool:
    """Whether the remedy leaves the operation's own function as it is."""
    document, function = operation.site.document, operation.site.scope.function
    if not function or not verdict.remedy:
        return False
    start, end = document.span(function)
    return not any(one.document is document and start <= one.start <= end for one in verdict.remedy.changes)


def survey(inquiry: Inquiry, first: Check, others: Sequence[Check] = ()) -> Survey:
    """`first` finds the error at hand. Once it has, `others` look for errors of their own kinds further on."""
    verdicts: list[Verdict] = []
    judged: dict[object, str | None] = {}

    def observe(operation: Operation) -> str | None:
        # A function's operation comes up once for each call, and an edit at one caller does nothing for the others.
        anywhere = operation.site.node, operation.sort
        here = *anywhere, *(site.node for site in operation.site.stack())
        if anywhere in judged or here in judged:
            return judged.get(anywhere) or judged.get(here)
        for check in (first, *others) if verdicts else (first,):
            inquiry.moved.clear()
            try:
                verdict = check(inquiry, operation)
            except CannotEdit:
                continue
            if verdict:
                verdicts.append(verdict)
                for value in inquiry.moved if verdict.remedy and verdict.device else ():
                    _assume(inquiry, value, verdict.device or "")
                judged[here if _is_at_a_caller(verdict, operation) else anywhere] = verdict.device
                return verdict.device
        return None

    if inquiry.site:
        inquiry.forecast.run(observe)
    return Survey(verdicts)
