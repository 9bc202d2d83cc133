"""Make instances of the classes that the user or a stub has defined."""

from collections.abc import Sequence

from ..libraries.names import behaviour_of
from ..source.site import Site
from .tracer import Tracer
from .values import (
    NONE,
    SPREAD,
    UNKNOWN,
    Argument,
    Class,
    Container,
    Keywords,
    Object,
    Symbol,
    Value,
    contents,
    is_module,
    submodules,
    weights,
)

# The role that the user's class has if it derives from a library's class with this behaviour.
_ROLES = {
    **dict.fromkeys(("bare-layer", "layer", "recurrent-layer", "loss-layer", "sequential", "layer-list"), "module"),
    "model": "module",
    "optimizer": "optimizer",
    "tensor-dataset": "dataset",
}


def instantiate(tracer: Tracer, cls: Class, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
    """Call a class: make an instance, and run its constructor."""
    lineage = cls.lineage()
    if any(type(base) is Symbol and behaviour_of(base.name) == "record" for base in lineage):
        return _record(tracer, cls, site, arguments, keywords)
    bases_with_a_role = (base for base in lineage if type(base) is Symbol and behaviour_of(base.name) in _ROLES)
    base = next(bases_with_a_role, None)
    role = _ROLES[behaviour_of(base.name)] if type(base) is Symbol else "record" if cls.is_tuple else "other"
    made = tracer.instance(role, site)
    made.of_class, made.stub = (None, cls) if cls.package else (cls, None)
    has_unread_base = any(map(_is_unread, lineage))
    if role == "other" and has_unread_base and tracer.from_class(made, "forward", site):
        made.role = "module"
    is_a_batch = made.role == "other" and cls.defines("to") and not cls.defines("__iter__")
    made.has_to = is_a_batch and not any(type(base) is Class and base.package for base in lineage)
    if constructor := tracer.from_class(made, "__init__", site):
        tracer.invoke(constructor, site, arguments, keywords)
    elif cls.is_record:
        _fill_fields(tracer, made, cls, site, arguments, keywords)
    elif base:
        initialise_base(tracer, site, [Argument(made), Argument(base), *arguments], keywords)
    if is_module(made) and not weights(made) and (has_unread_base or _has_unread_parts(made)):
        weight = tracer.origin(tracer.setting("device", "cpu"), site, is_leaf=True, is_parameter=True, has_grad=True)
        tracer.memory.store(made.attributes, "#weight", weight)  # it stands for the unread weights
    return made


def _record(tracer: Tracer, cls: Class, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Container:
    """Make an instance of a stub's `Record`: a dict of tensors, with methods and a `.to()`."""
    record = tracer.container("dict")
    record.has_to, record.stub = True, cls
    tracer.invoke(tracer.from_class(record, "__init__", site) or UNKNOWN, site, arguments, keywords)
    return record


def _fill_fields(
    tracer: Tracer, made: Object, cls: Class, site: Site, arguments: Sequence[Argument], keywords: Keywords
) -> None:
    """Do what the generated constructor of a dataclass or a named tuple does."""
    names = [name for base in reversed(cls.lineage()) if type(base) is Class for name in base.fields]
    given = dict(zip(names, arguments, strict=False)) | keywords
    for name in names:
        value, source = given.get(name) or given.get(SPREAD) or Argument(tracer.attribute(cls, name, site))
        if type(value) is Object and value.role == "default-factory":
            value = tracer.invoke(tracer.field(value, "function"), site, [])
        tracer.memory.store(made.attributes, name, value, source)
    if cls.is_tuple:
        made.items = tracer.sequence(tracer.field(made, name) for name in names)
    if finish := tracer.from_class(made, "__post_init__", site):
        tracer.invoke(finish, site, [])


def initialise_base(tracer: Tracer, site: Site, arguments: list[Argument], keywords: Keywords) -> Value:
    """Run a torch base class's constructor. The first two arguments are the instance and the base."""
    (own, _), (base, _), *rest = arguments
    made = (
        tracer.invoke(base, site, rest, keywords)
        if type(base) is Symbol and behaviour_of(base.name) in _ROLES
        else None
    )
    if type(own) is Object and type(made) is Object:
        own.type_name, own.behaviour, own.items = made.type_name, made.behaviour, made.items
        own.attributes.update(made.attributes)
        own.buffers |= made.buffers
        tracer.flow.optimizers[:] = [own if optimizer is made else optimizer for optimizer in tracer.flow.optimizers]
    return NONE


def _is_unread(base: Value) -> bool:
    return base is UNKNOWN or (type(base) is Symbol and behaviour_of(base.name) == "unknown")


def _has_unread_parts(module: Object) -> bool:
    """Return whether a module holds an unknown value, which may be a layer."""
    parts = submodules(module)
    values = (slot.value for part in parts for slot in (*part.attributes.values(), *contents(part).items.values()))
    return UNKNOWN in values
