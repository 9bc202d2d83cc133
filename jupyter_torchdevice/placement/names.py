"""What the user's variables hold at some point, and how to write a library's name there."""

from collections.abc import Iterator

from ..flow.graph import Call
from ..flow.values import Class, Container, Frame, Object, Slot, Symbol, Value
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site


def visible(frame: Frame, time: int) -> Iterator[tuple[str, Slot, Frame]]:
    """Yield each variable that has a value at that moment, innermost first, with its slot and its frame."""
    hidden: set[object] = set()
    for scope in frame.scopes():
        for name, latest in scope.variables.items():
            if name not in hidden and (slot := latest.at(time)) and isinstance(name, str) and name.isidentifier():
                hidden.add(name)
                yield name, slot, scope
        # A local that gets its value later hides an outer variable too.
        if scope.function and scope.parent and scope.parent.function is not scope.function:
            hidden |= syntax.local_names(scope.function)


def member(owner: Value, key: str, time: int) -> Value | None:
    """Return the value that an attribute or an item had at that time, if it was stored outright."""
    tables = [owner.items] if type(owner) is Container else [owner.attributes] if type(owner) in (Object, Class) else []  # type: ignore[attr-defined]
    kind = owner.of_class if type(owner) is Object else None
    tables += [base.attributes for base in kind.lineage() if type(base) is Class] if kind else []
    slots = (table[key].at(time) for table in tables if key in table)
    return next((slot.value for slot in slots if slot), None)


def library_name(frame: Frame, time: int, dotted: str) -> str | None:
    """Return how the code there can write a name such as `torch.nn.ModuleList`, or None if it cannot."""
    symbols = ((name, slot.value.name) for name, slot, _ in visible(frame, time) if type(slot.value) is Symbol)
    starts = [(name, start) for name, start in symbols if f"{dotted}.".startswith(f"{start}.")]
    name, start = max(starts, key=lambda pair: len(pair[1]), default=("", ""))
    return name + dotted[len(start) :] if name else None


def qualified(site: Site, frame: Frame, time: int, dotted: str) -> tuple[str, list[Change]]:
    """Return how to write a library's name at a site, and the import that has to be added for that, if any."""
    if name := library_name(frame, time, dotted):
        return name, []
    return dotted, changes.insert_before(site.document, site.statement, f"import {dotted.partition('.')[0]}")


def at_call(call: Call, dotted: str) -> tuple[str, list[Change]]:
    """Return `qualified` for the place of a call."""
    return qualified(call.site, call.frame, call.time, dotted)
