"""Behaviours of lists, tuples and dicts, and of the built-ins that iterate over them."""

from collections.abc import Iterator

from ..graph import Call
from ..tracer import MOST_ITEMS, Tracer
from ..values import (
    ANY,
    NONE,
    PLAIN,
    UNKNOWN,
    Argument,
    Constant,
    Container,
    Object,
    Plain,
    Value,
    contents,
    is_plain,
    leaves,
    options_of,
    truth,
)
from .registry import behaviour


def key_of(value: Value | None) -> object:
    """Return the string or the integer that a value is, as a key, or else `ANY`."""
    return value.value if type(value) is Constant and isinstance(value.value, str | int) else ANY


def note_key(container: Container, key: Value) -> None:
    """Keep a dict's key that is no plain value, such as a parameter, for a loop over the dict to get back."""
    if container.sort == "dict" and not all(map(is_plain, leaves(key))):
        container.key = key


def lookup(tracer: Tracer, container: Container, key: object) -> Value | None:
    """Return what a container may have under a key, or None if it has nothing there."""
    items = container.items
    if type(key) is int and key < 0 and container.is_exact and container.sort != "dict":
        key += len(items)
    if key is not ANY and key in items:
        return tracer.memory.load(items, key)
    keys = list(items) if key is ANY or container.sort != "dict" else [ANY] if ANY in items else []
    return tracer.memory.join(tracer.memory.load(items, candidate) or UNKNOWN for candidate in keys) if keys else None


def exact_items(value: Value) -> list[Value] | None:
    """Return the items that a loop over a value gets, if each is known and there are any."""
    if type(value) is not Container and not (type(value) is Object and value.items):
        return None
    found = contents(value)
    if not found.is_exact or not found.items:
        return None
    return (
        [Constant(key) for key in found.items] if found.sort == "dict" and type(value) is Container else found.values()
    )


def like(tracer: Tracer, call: Call, source: Value, sort: str) -> Container:
    """Return a new container with the items of `source`."""
    items = exact_items(source)
    made = tracer.sequence(items, sort) if items else tracer.container(sort)
    if not items and (type(source) is not Container or source.items):
        tracer.put(made, ANY, tracer.element(source, call.site))
    if type(source) is Container:
        made.owner, made.other_owners = source.owner, source.other_owners
    return made


def joined(tracer: Tracer, parts: list[Container]) -> Container:
    """Return the concatenation of containers."""
    values = [value for part in parts for value in part.values()]
    is_exact = all(part.is_exact for part in parts) and len(values) <= MOST_ITEMS
    made = (
        tracer.sequence(values, parts[0].sort) if is_exact else tracer.many(tracer.memory.join(values), parts[0].sort)
    )
    made.other_owners = tuple(owner for part in parts for owner in (part.owner, *part.other_owners) if owner)
    return made


def advance(tracer: Tracer, call: Call, source: Value | None) -> None:
    """Record that a call uses up its source, if that is an iterator or a file."""
    if getattr(source, "sort", getattr(source, "role", "")) in ("iterator", "file"):
        tracer.effect("change", call.site, getattr(source, "created_at", 0))


@behaviour("sequence")
def _sequence(tracer: Tracer, call: Call) -> Value:
    sort = "tuple" if call.last_name == "tuple" else "list"
    if not (source := call.value(0)):
        empty = tracer.container(sort)
        empty.is_special = call.last_name in ("set", "deque")
        return empty
    advance(tracer, call, source)
    if call.last_name in ("list", "tuple") or (type(source) is Container and not source.items):
        return like(tracer, call, source, sort)
    return tracer.many(tracer.element(source, call.site))


@behaviour("iterator")
def _iterator(tracer: Tracer, call: Call) -> Value:
    source = call.value(0, "iterable") or UNKNOWN
    advance(tracer, call, source)
    return tracer.instance("iterator", call.site, call.name, source=source)


@behaviour("range")
def _range(tracer: Tracer, call: Call) -> Value:
    """Give integers, or none where the count is surely 0, as that of the GPUs may be."""
    is_empty = len(call.arguments) == 1 and truth(call.arguments[0].value) is False
    return tracer.container("range") if is_empty else tracer.many(Plain("int64"))


@behaviour("next", "choice")
def _next(tracer: Tracer, call: Call) -> Value:
    source = call.value(0) or UNKNOWN
    if call.last_name == "next":
        tracer.effect("change", call.site, getattr(source, "created_at", 0))
    elif call.last_name == "choice":
        tracer.effect("random", call.site)
    return tracer.element(source, call.site)


@behaviour("choices", "filter")
def _choices(tracer: Tracer, call: Call) -> Value:
    source = call.value(int(call.last_name == "filter")) or UNKNOWN
    if call.last_name != "filter":
        tracer.effect("random", call.site)
    made = tracer.many(tracer.element(source, call.site))
    made.owner = contents(source).owner
    return made


@behaviour("enumerate")
def _enumerate(tracer: Tracer, call: Call) -> Value:
    source = call.value(0) or UNKNOWN
    advance(tracer, call, source)
    if items := exact_items(source):
        return tracer.sequence((tracer.sequence([Plain("int64"), item]) for item in items), "iterator")
    columns = tracer.sequence([tracer.many(Plain("int64")), source])
    return tracer.instance("iterator", call.site, call.name, columns=columns)


@behaviour("zip")
def _zip(tracer: Tracer, call: Call) -> Value:
    sources = [argument.value for argument in call.arguments]
    for source in sources:
        advance(tracer, call, source)
    if call.is_open and len(sources) == 1:  # `zip(*rows)` gives the columns
        row = sources[0]
        if items := exact_items(options_of(row)[-1]):
            return tracer.sequence((tracer.many(item, "tuple") for item in items), "iterator")
        return tracer.many(tracer.many(tracer.element(row, call.site), "tuple"), "iterator")
    columns = [exact_items(source) or [] for source in sources]
    if columns and all(columns) and call.last_name == "zip":
        return tracer.sequence((tracer.sequence(row) for row in zip(*columns, strict=False)), "iterator")
    return tracer.instance("iterator", call.site, call.name, columns=tracer.sequence(sources))


@behaviour("chain")
def _chain(tracer: Tracer, call: Call) -> Value:
    return (
        joined(tracer, [like(tracer, call, argument.value, "iterator") for argument in call.arguments])
        if call.all
        else UNKNOWN
    )


@behaviour("map")
def _map(tracer: Tracer, call: Call) -> Value:
    function, *sources = (argument.value for argument in call.arguments or [Argument(UNKNOWN)])
    if len(sources) == 1 and (items := exact_items(sources[0])):
        return tracer.sequence([tracer.invoke(function, call.site, [Argument(item)]) for item in items], "iterator")
    given = [Argument(tracer.element(source, call.site)) for source in sources]
    return tracer.many(tracer.invoke(function, call.site, given), "iterator")


def entries(tracer: Tracer, call: Call, source: Value) -> Iterator[tuple[object, Value]]:
    """Yield the keys and values of a mapping, or of a sequence of pairs."""
    if type(source) is Container and source.sort == "dict":
        yield from ((key, slot.value) for key, slot in source.items.items())
        return
    for pair in exact_items(source) or [tracer.element(source, call.site)]:
        both = exact_items(pair) or []
        yield (key_of(both[0]), both[1]) if len(both) == 2 else (ANY, UNKNOWN)


@behaviour("mapping")
def _mapping(tracer: Tracer, call: Call) -> Value:
    given = [entry for argument in call.arguments[:1] for entry in entries(tracer, call, argument.value)]
    return tracer.container("dict", given + [(name, argument.value) for name, argument in call.keywords.items()])


@behaviour("default-mapping")
def _default_mapping(tracer: Tracer, call: Call) -> Value:
    if not call.arguments:
        return UNKNOWN
    made = tracer.many(tracer.invoke(call.arguments[0].value, call.site, []), "dict")
    made.is_special = True
    return made


def _changing(tracer: Tracer, call: Call) -> Container:
    """Record that a method changes its container, and return the container."""
    container = call.arguments[0].value
    assert type(container) is Container
    tracer.effect("change", call.site, container.created_at)
    return container


def append(tracer: Tracer, container: Container, value: Value, call: Call) -> None:
    """Add an item to a container. In a loop or an undecided branch, its position is not known."""
    is_counted = (
        container.is_exact and container.created_at > tracer.undecided_since and call.last_name in ("append", "extend")
    )
    tracer.put(container, len(container.items) if is_counted else ANY, value, call.site)


@behaviour("append")
def _append(tracer: Tracer, call: Call) -> Value:
    append(tracer, _changing(tracer, call), call.arguments[-1].value if call.arguments[1:] else UNKNOWN, call)
    return NONE


@behaviour("extend")
def _extend(tracer: Tracer, call: Call) -> Value:
    container, source = _changing(tracer, call), call.value(1)
    if container.sort == "dict":
        given = [*entries(tracer, call, source)] if source else []
        for key, value in given + [(name, argument.value) for name, argument in call.keywords.items()]:
            tracer.put(container, key, value, call.site)
    elif items := exact_items(source or UNKNOWN):
        for item in items:
            append(tracer, container, item, call)
    else:
        tracer.put(container, ANY, tracer.element(source or UNKNOWN, call.site), call.site)
        container.other_owners += tuple(filter(None, [contents(source or UNKNOWN).owner]))
    return NONE


@behaviour("lookup")
def _lookup(tracer: Tracer, call: Call) -> Value:
    container = call.arguments[0].value if call.last_name == "get" else _changing(tracer, call)
    assert type(container) is Container
    key, default = key_of(call.value(1)), call.value(2) or (NONE if call.last_name == "get" else UNKNOWN)
    if (found := lookup(tracer, container, key)) is None:
        if call.last_name == "setdefault":
            tracer.put(container, key, default, call.site)
            note_key(container, call.value(1) or UNKNOWN)
        return default
    is_sure = key is not ANY and key in container.items
    if call.last_name == "pop" and is_sure and container.sort == "dict":
        tracer.memory.store(container.items, key, NONE)
    return found if is_sure or not call.argument(2) else tracer.memory.join([found, default])


@behaviour("view-of")
def _view_of(tracer: Tracer, call: Call) -> Value:
    container = call.arguments[0].value
    assert type(container) is Container

    def viewed(key: object) -> Value:
        name = Constant(key) if key is not ANY else container.key or PLAIN
        value = tracer.memory.load(container.items, key) or UNKNOWN
        return {"keys": name, "values": value}.get(call.last_name) or tracer.sequence([name, value])

    views = [viewed(key) for key in container.items]
    return tracer.sequence(views, "list") if container.is_exact else tracer.many(tracer.memory.join(views))


@behaviour("copy-of")
def _copy_of(tracer: Tracer, call: Call) -> Value:
    return tracer.mapped(call.arguments[0].value, lambda tensor: tensor, depth=1)


@behaviour("rearrange")
def _rearrange(tracer: Tracer, call: Call) -> Value:
    if call.last_name in ("index", "count", "most_common"):
        return PLAIN
    container = _changing(tracer, call)
    if container.items and not all(map(is_plain, container.values())):
        tracer.put(container, ANY, tracer.memory.join(container.values()))
    return NONE
