"""Store variables, attributes and items, and join their values after a branch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from ..source.site import Site
from .graph import Flow
from .values import (
    PLAIN,
    UNKNOWN,
    Array,
    Constant,
    Frame,
    OneOf,
    Plain,
    Slot,
    Symbol,
    Table,
    Tensor,
    Value,
    leaves,
    options_of,
)

_MOST_OPTIONS = 6
# For each place that has been assigned to, its table and what it held before.
Journal = dict[tuple[int, object], tuple[Table, Slot | None]]


class Memory:
    """Reads and writes tables of slots, and keeps the trace's clock. A write can be rolled back."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.time = 0
        self._journals: list[Journal] = []

    def tick(self) -> int:
        """Advance the clock, and return the new time."""
        self.time += 1
        return self.time

    def load(self, table: Table, key: object) -> Value | None:
        """Return the value under a key, if there is one, and note when it was read."""
        if (slot := table.get(key)) is None:
            return None
        slot.read_at = self.time
        return slot.value

    def store(self, table: Table, key: object, value: Value, site: Site | None = None, by: Frame | None = None) -> None:
        """Assign a value. `by` is the frame that owns the table; an object's may last as long as the globals."""
        old = table.get(key)
        if self._journals:
            self._journals[-1].setdefault((id(table), key), (table, old))
        table[key] = Slot(value, self.tick(), site, old)
        self.keep(value, by or self.flow.globals)

    def keep(self, value: Value, frame: Frame) -> None:
        """Note that a frame has a name for these tensors, and so for any copy that a crossing would have made."""
        for tensor in leaves(value):
            if type(tensor) is not Tensor and type(tensor) is not Array:
                continue
            if _outlives(frame, tensor.storage.holder):
                tensor.storage.holder = frame
            crossing = tensor.crossing if type(tensor) is Tensor else None
            while crossing and _outlives(frame, crossing.kept_by):
                crossing.is_unsafe |= tensor.storage.is_foreign
                crossing.kept_by, crossing = frame, crossing.source.crossing
            crossing = tensor.crossing if type(tensor) is Array else None
            while crossing and crossing.source.device == "cpu" and _outlives(frame, crossing.viewed_by):
                crossing.viewed_by, crossing = frame, crossing.source.crossing

    @contextmanager
    def recording(self) -> Iterator[Journal]:
        """Yield a journal of the places that are assigned to meanwhile."""
        self._journals.append(journal := Journal())
        try:
            yield journal
        finally:
            self._journals.pop()
            for place, entry in journal.items() if self._journals else ():
                self._journals[-1].setdefault(place, entry)

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Roll back what is assigned meanwhile, as for code that may never run."""
        with self.recording() as journal:
            yield
        self._roll_back(journal)

    @contextmanager
    def permanently(self) -> Iterator[None]:
        """Keep what is assigned meanwhile, even if the branch or the reading that asked for it is taken back."""
        journals, self._journals = self._journals, []
        try:
            yield
        finally:
            self._journals = journals

    def _roll_back(self, journal: Journal) -> None:
        for (_, key), (table, old) in journal.items():
            if old:
                table[key] = old
            else:
                table.pop(key, None)

    def fork(self, branches: Sequence[Callable[[], bool]], local: Table) -> None:
        """Take each branch from the same state, and join the results. A branch returns True if it leaves the call."""
        outcomes, before = [], Journal()
        for branch in branches:
            with self.recording() as journal:
                has_left = branch()
            outcomes.append((has_left, {place: table.get(place[1]) for place, (table, _) in journal.items()}))
            before |= journal
            self._roll_back(journal)
        for place, (table, old) in before.items():
            staying = (changed for has_left, changed in outcomes if not (has_left and table is local))
            slots = list(dict.fromkeys(filter(None, (changed.get(place, old) for changed in staying))))
            if len(slots) == 1:
                table[place[1]] = slots[0]
            elif slots:
                latest = max(slots, key=lambda slot: slot.time)
                table[place[1]] = Slot(self.join(slot.value for slot in slots), self.tick(), latest.site, latest)

    def join(self, values: Iterable[Value]) -> Value:
        """Return one value that may be any of these."""
        options = list(dict.fromkeys(option for value in values for option in options_of(value)))
        if len(options) > 1:
            options = reduce(self._with_option, options, [])
        if len(options) > _MOST_OPTIONS:
            options = self._fewer(options)
        return OneOf(tuple(options)) if len(options) > 1 else options[0] if options else UNKNOWN

    def _with_option(self, options: list[Value], new: Value) -> list[Value]:
        for index, old in enumerate(options) if type(new) in (Constant, Plain, Symbol) else ():
            if merged := _merged(old, new):
                return [*options[:index], merged, *options[index + 1 :]]
        return [*options, new]

    def _fewer(self, options: list[Value]) -> list[Value]:
        """Shorten a list of options: one tensor stands for all on its device, and the latest few for the rest."""
        first: dict[str | None, Tensor] = {}
        for tensor in (option for option in options if type(option) is Tensor):
            self.flow.ties.append((first.setdefault(tensor.device, tensor).node, tensor.node))
        return [*first.values(), *[option for option in options if type(option) is not Tensor][-_MOST_OPTIONS + 2 :]]


def _outlives(frame: Frame, other: Frame | None) -> bool:
    return other is None or not other.is_running or frame.depth < other.depth


def _merged(first: Value, second: Value) -> Value | None:
    """Return one value that says as much as these two, if there is one."""
    match first, second:
        case (Constant(value=left), Constant(value=right)) if type(left) is type(right) and left == right:
            return first
        case (Constant(value=None), _) | (_, Constant(value=None)):
            return None
        case (Constant(value=str()), Constant(value=str())):
            return None  # they may be two devices, or two keys
        case (Constant() | Plain(), Constant() | Plain()):
            return PLAIN
        case (Symbol(name=left), Symbol(name=right)) if left == right:
            return first
    return None
