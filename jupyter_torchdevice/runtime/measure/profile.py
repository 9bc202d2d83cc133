"""Make the card of `%%torchdevice profile` from the samples of a cell: where did the time go?"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from types import CodeType

from ...boundary import fault_remarks
from ...model.diagnosis import Diagnosis
from ...model.timing import Activity, Bar, CostlyLine, Segment, format_seconds
from ...model.wording import counted
from ...source.document import Document
from .sampler import Sampler

SHORTEST_CELL = 0.03  # seconds
_MOST_LINES, _LEAST_SHARE = 5, 0.03
_WORTH_NAMING = 0.1  # of the cell's time, for a kind of waiting to be the verdict
_LABELS: dict[Activity, str] = {
    "data": "waiting for data",
    "copy": "copying between devices",
    "read": "waiting on the GPU for a value",
    "fallback": "in operators that fell back to the CPU",
    "rest": "in the rest",
}
_ADVICE: dict[Activity, str] = {
    "data": "Prepare the items once, before the loop, or give the loader more `num_workers`.",
    "copy": "Move the data once, before the loop, or make it on the device with `device=`.",
    "read": "Keep the value on the GPU, as in `total += loss.detach()`, and read it once after the loop.",
    "fallback": "This operator runs on the CPU: use another, or call it less often.",
    "rest": "No loader, copy or read holds this line up: have it do less, or run it less often.",
}
_ABOUT_READS = "A wait for a value includes the GPU's own work, since a read waits for all that Python has queued."


def card_for(sampler: Sampler, document_of: Callable[[CodeType], Document | None]) -> Diagnosis:
    """Return the card for a cell that has ended."""
    faults = fault_remarks(sampler.faults)
    if sampler.total < SHORTEST_CELL:
        advice = "Give it a loop that takes a second or more."
        return Diagnosis("profile", "This cell ended too soon to be profiled.", advice, remarks=tuple(faults))
    waits: dict[Activity, float] = {
        activity: sum(seconds for sample, seconds in sampler.seconds.items() if sample.activity == activity)
        for activity in _LABELS
        if activity != "rest"
    }
    spent: dict[Activity, float] = {**waits, "rest": max(sampler.total - sum(waits.values()), 0)}
    segments = tuple(Segment(activity, seconds, _LABELS[activity]) for activity, seconds in spent.items() if seconds)
    lines = sorted(_lines(sampler, cache(document_of)), key=lambda line: -line.cost.seconds)
    precision = f"The times are estimates, from {counted(sampler.count, 'sample')}."
    return Diagnosis(
        "profile",
        _verdict(max(waits.items(), key=lambda wait: wait[1]), sampler.total),
        _ABOUT_READS if waits["read"] else "",
        bars=(Bar("This cell", segments),),
        lines=tuple(line for line in lines[:_MOST_LINES] if line.cost.seconds >= _LEAST_SHARE * sampler.total),
        remarks=(precision, *faults),
    )


def _verdict(longest_wait: tuple[Activity, float], total: float) -> str:
    activity, seconds = longest_wait
    if seconds < _WORTH_NAMING * total:
        return f"This cell took {format_seconds(total)}, and spent little of it waiting."
    return f"This cell took {format_seconds(total)}, and spent {seconds / total:.0%} of it {_LABELS[activity]}."


def _lines(sampler: Sampler, document_of: Callable[[CodeType], Document | None]) -> Iterator[CostlyLine]:
    """Yield each line that was seen, with all its time, under the activity that took most of that."""
    by_line: dict[tuple[Document, int], dict[Activity, float]] = defaultdict(lambda: defaultdict(float))
    for sample, seconds in sampler.seconds.items():
        if (document := document_of(sample.code)) and (number := document.line_of(sample.line)):
            by_line[document, number][sample.activity] += seconds
    for (document, number), spent in by_line.items():
        activity = max(spent, key=spent.__getitem__)
        label = "its own work" if activity == "rest" else _LABELS[activity]
        yield CostlyLine(document, number, Segment(activity, sum(spent.values()), label), _ADVICE[activity])
