"""Lists, tuples and dicts, and the built-ins that go over them."""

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
)
from .registry import behaviour


def key_of(value: Value | None) -> object:
    """A number may be a loop's counter, so only one that is written in the subscript itself is taken as a key."""
    return value.value if type(value) is Constant and isinstance(value.value, str | int) else ANY


def note_key(container: Container, key: Value) -> None:
    """A loop over the dict gets it back, as one over `{p: zeros(p.shape) for p in parameters}` does."""
    if container.sort == "dict" and not all(map(is_plain, leaves(key))):
        container.key = key


def lookup(tracer: Tracer, container: Container, key: object) -> Value | None:
    items = container.items
    if type(key) is int and key < 0 and container.is_exact and container.sort != "dict":
        key += len(items)
    if key is not ANY and key in items:
        return tracer.memory.load(items, key)
    keys = list(items) if key is ANY or container.sort != "dict" else [ANY] if ANY in items else []
    return tracer.memory.join(tracer.memory.load(items, one) or UNKNOWN for one in keys) if keys else None


def exact_items(value: Value) -> list[Value] | None:
    """What a loop over it gives, if each lap is known."""
    if type(value) is not Container and not (type(value) is Object and value.items):
        return None
    found = contents(value)
    if not found.is_exact or not found.items:
        return None
    return (
        [Constant(key) for key in found.items] if found.sort == "dict" and type(value) is Container else found.values()
    )


def like(tracer: Tracer, call: Call, source: Value, sort: str) -> Container:
    """A container of the same items."""
    items = exact_items(source)
    made = tracer.sequence(items, sort) if items else tracer.container(sort)
    if not items and (type(source) is not Container or source.items):
        tracer.put(made, ANY, tracer.element(source, call.site))
    if type(source) is Container:
        made.owner, made.other_owners = source.owner, source.other_owners
    return made


def joined(tracer: Tracer, parts: list[Container]) -> Container:
    """`a + b`."""
    values = [value for part in parts for value in part.values()]
    is_exact = all(part.is_exact for part in parts) and len(values) <= MOST_ITEMS
    made = (
        tracer.sequence(values, parts[0].sort) if is_exact else tracer.many(tracer.memory.join(values), parts[0].sort)
    )
    made.other_owners = tuple(one for part in parts for one in (part.owner, *part.other_owners) if one)
    return made


def advance(tracer: Tracer, call: Call, source: Value | None) -> None:
    """Going over an iterator or a file uses it up."""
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
    return tracer.many(Plain("int64"))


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
    return tracer.instance("iterator", call.site, call.name, columns=tracer.sequence([_range(tracer, call), source]))


@behaviour("zip")
def _zip(tracer: Tracer, call: Call) -> Value:
    sources = [one.value for one in call.arguments]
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
        joined(tracer, [like(tracer, call, one.value, "iterator") for one in call.arguments]) if call.all else UNKNOWN
    )


@behaviour("map")
def _map(tracer: Tracer, call: Call) -> Value:
    function, *sources = (one.value for one in call.arguments or [Argument(UNKNOWN)])
    if len(sources) == 1 and (items := exact_items(sources[0])):
        return tracer.sequence([tracer.invoke(function, call.site, [Argument(item)]) for item in items], "iterator")
    given = [Argument(tracer.element(source, call.site)) for source in sources]
    return tracer.many(tracer.invoke(function, call.site, given), "iterator")


def entries(tracer: Tracer, call: Call, source: Value) -> Iterator[tuple[object, Value]]:
    """Of a mapping, or of a sequence of pairs."""
    if type(source) is Container and source.sort == "dict":
        yield from ((key, slot.value) for key, slot in source.items.items())
        return
    for pair in exact_items(source) or [tracer.element(source, call.site)]:
        both = exact_items(pair) or []
        yield (key_of(both[0]), both[1]) if len(both) == 2 else (ANY, UNKNOWN)


@behaviour("mapping")
def _mapping(tracer: Tracer, call: Call) -> Value:
    given = [entry for one in call.arguments[:1] for entry in entries(tracer, call, one.value)]
    return tracer.container("dict", given + [(name, one.value) for name, one in call.keywords.items()])


@behaviour("default-mapping")
def _default_mapping(tracer: Tracer, call: Call) -> Value:
    if not call.arguments:
        return UNKNOWN
    made = tracer.many(tracer.invoke(call.arguments[0].value, call.site, []), "dict")
    made.is_special = True
    return made


def _changing(tracer: Tracer, call: Call) -> Container:
    container = call.arguments[0].value
    assert type(container) is Container
    tracer.effect("change", call.site, container.created_at)
    return container


def append(tracer: Tracer, container: Container, value: Value, call: Call) -> None:
    """In a loop or a branch, it is not known how many there will be."""
    is_counted = (
        container.is_exact and container.created_at > tracer.open_since and call.last_name in ("append", "extend")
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
        for key, value in given + [(name, one.value) for name, one in call.keywords.items()]:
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

    def seen(key: object) -> Value:
        name = Constant(key) if key is not ANY else container.key or PLAIN
        value = tracer.memory.load(container.items, key) or UNKNOWN
        return {"keys": name, "values": value}.get(call.last_name) or tracer.sequence([name, value])

    views = [seen(key) for key in container.items]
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
