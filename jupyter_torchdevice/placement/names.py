"""What the user's variables hold at some point, and how to write a library's name there."""

from collections.abc import Iterator

from ..flow.values import Class, Container, Frame, Object, Slot, Symbol, Value
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site


def visible(frame: Frame, time: int) -> Iterator[tuple[str, Slot, Frame]]:
    """Each variable that has a value there, the innermost first, with the frame that it is in."""
    hidden: set[object] = set()
    for scope in frame.scopes():
        for name, latest in scope.variables.items():
            if name not in hidden and (slot := latest.at(time)) and isinstance(name, str) and name.isidentifier():
                hidden.add(name)
                yield name, slot, scope
        if (
            scope.function and scope.parent and scope.parent.function is not scope.function
        ):  # its locals that come later
            hidden |= syntax.local_names(scope.function)


def member(owner: Value, key: str, time: int) -> Value | None:
    """An attribute or an item that was stored outright, as it was then."""
    tables = [owner.items] if type(owner) is Container else [owner.attributes] if type(owner) in (Object, Class) else []  # type: ignore[attr-defined]
    kind = owner.of_class if type(owner) is Object else None
    tables += [base.attributes for base in kind.lineage() if type(base) is Class] if kind else []
    slots = (table[key].at(time) for table in tables if key in table)
    return next((slot.value for slot in slots if slot), None)


def library_name(frame: Frame, time: int, dotted: str) -> str | None:
    """How the code there can write a name such as `torch.nn.ModuleList`."""
    symbols = ((name, slot.value.name) for name, slot, _ in visible(frame, time) if type(slot.value) is Symbol)
    starts = [(name, start) for name, start in symbols if f"{dotted}.".startswith(f"{start}.")]
    name, start = max(starts, key=lambda pair: len(pair[1]), default=("", ""))
    return name + dotted[len(start) :] if name else None


def qualified(site: Site, frame: Frame, time: int, dotted: str) -> tuple[str, list[Change]]:
    """`library_name`, with the import that it needs if there is no way yet."""
    if name := library_name(frame, time, dotted):
        return name, []
    return dotted, changes.insert_before(site.document, site.statement, f"import {dotted.partition('.')[0]}")
