"""Behaviours of Python's built-ins and standard library, apart from the containers."""

from ...libraries.effects import PLAIN_READS
from ...libraries.names import behaviour_of
from ...model.machine import kind_of
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    NONE,
    PLAIN,
    UNKNOWN,
    Argument,
    Array,
    Bound,
    Class,
    Constant,
    Container,
    Device,
    Function,
    Object,
    Plain,
    Slot,
    Symbol,
    Tensor,
    Value,
    class_of,
    constant,
    contents,
    is_module,
    leaves,
    options_of,
    tensors_in,
    truth,
)
from .containers import advance
from .machine import is_tensor
from .registry import behaviour
from .tensors import compute

_SIMPLE_TYPES = {f"builtins.{kind.__name__}": kind for kind in (bool, int, str, slice, list, tuple, dict)}


@behaviour("number")
def _number(tracer: Tracer, call: Call) -> Value:
    if (
        call.last_name == "len"
        and tracer.frame.is_stub
        and type(items := call.value(0)) is Container
        and items.is_exact
    ):
        return Constant(len(items.items), is_exact=True)
    return Plain("float64" if call.last_name == "float" else None if call.last_name == "round" else "int64")


@behaviour("text")
def _text(tracer: Tracer, call: Call) -> Value:
    """Give a string as it is, and the name of a device, which may or may not have its index."""
    given = call.value(0)
    if type(given) is Device and given.name and not given.follows:
        return tracer.memory.join(Constant(name) for name in (kind_of(given.name), given.name))
    return given if given and isinstance(constant(given), str) else PLAIN


@behaviour("truth")
def _truth(tracer: Tracer, call: Call) -> Value:
    verdict = truth(call.value(0) or UNKNOWN)
    return PLAIN if verdict is None else Constant(verdict)


@behaviour("total", "absolute")
def _total(tracer: Tracer, call: Call) -> Value:
    return _combined(tracer, call, call.arguments if call.behaviour == "absolute" else _items_given(tracer, call))


def _items_given(tracer: Tracer, call: Call) -> list[Argument]:
    """Return the values that `sum` or `max` combines: its arguments, or the items of its only one."""
    if len(call.arguments) != 1:
        return call.arguments
    advance(tracer, call, source := call.arguments[0].value)
    return [Argument(tracer.element(source, call.site))]


def _combined(tracer: Tracer, call: Call, given: list[Argument]) -> Value:
    """Return the result of arithmetic on these arguments: a tensor if any is one."""
    if any(tensors_in(argument.value) for argument in given):
        return compute(tracer, call.site, call.name, given) or UNKNOWN
    return UNKNOWN if any(argument.value is UNKNOWN for argument in given) else PLAIN


@behaviour("pick")
def _pick(tracer: Tracer, call: Call) -> Value:
    """Give one of the items, as `max` does. For numbers and tensors, it only matters that they are compared."""
    items, key = _items_given(tracer, call), call.value(None, "key")
    item = tracer.memory.join(argument.value for argument in items)
    if not key and not any(type(option) in (Container, Object) for option in options_of(item)):
        return _combined(tracer, call, items)
    if key:
        tracer.invoke(key, call.site, [Argument(item)])
    return item


def _is_instance(value: Value, kind: Value) -> bool | None:
    """Decide `isinstance(value, kind)`, or return None if it may go either way."""
    if type(kind) is Container:
        verdicts = [_is_instance(value, option) for option in kind.values()]
        return True if any(verdicts) else None if None in verdicts else False
    if value is UNKNOWN or (type(value) is Tensor and not value.storage.is_tensor):
        return None
    if type(kind) is Class:
        own = class_of(value)
        return own is not None and kind in own.lineage()
    name = kind.name if type(kind) is Symbol else ""
    if name == "torch.Tensor":
        return is_tensor(value)
    if type(value) is Constant and name in _SIMPLE_TYPES:
        return isinstance(value.value, _SIMPLE_TYPES[name])
    if behaviour_of(name) == "loader" and not getattr(value, "of_class", None):
        return type(value) is Object and value.role == "loader"
    if type(value) is Container and not value.stub and name.startswith("builtins."):
        return name == f"builtins.{value.sort}"
    if type(value) is Object and behaviour_of(name) in ("layer", "recurrent-layer") and not value.of_class:
        return value.type_name == name or (None if value.behaviour == "model" else False)
    if name == "torch.nn.Module":
        return is_module(value)
    if name == "torch.device":
        return type(value) is Device
    if name in _SIMPLE_TYPES and (type(value) in (Device, Function, Class) or _is_no_builtin(value)):
        return False
    is_foreign = name.startswith(("builtins.", "numpy.", "collections."))
    return False if type(value) is Tensor and is_foreign else None


def _is_no_builtin(value: Value) -> bool:
    """Return whether it is an object that surely is no list, tuple or dict."""
    if type(value) is not Object or value.role == "record":
        return False
    bases = value.of_class.lineage() if value.of_class else []
    return value.role == "module" or all(type(base) is Class for base in bases)


@behaviour("isinstance")
def _isinstance(tracer: Tracer, call: Call) -> Value:
    verdicts = {_is_instance(option, call.value(1) or UNKNOWN) for option in options_of(call.value(0) or UNKNOWN)}
    return Constant(verdicts.pop()) if len(verdicts) == 1 and None not in verdicts else PLAIN


def _has(value: Value, name: str) -> bool | None:
    """Decide `hasattr(value, name)`, or return None if it may go either way."""
    if type(value) is Tensor:
        return True if value.storage.is_tensor and name in ("to", "cpu", "detach", "numpy", "item", "device") else None
    if type(value) in (Array, Plain, Constant, Container) and name in ("to", "cpu", "detach"):
        return getattr(value, "has_to", False) and name == "to"
    if type(value) is Object and value.of_class:
        lineage = value.of_class.lineage()
        if name in value.attributes or any(name in base.attributes for base in lineage if type(base) is Class):
            return True
        is_inherited = name == "training" or name[:1] == "_" or behaviour_of(f"<module>.{name}") != "unknown"
        known = () if is_inherited or any(str(key)[0] == "#" for key in value.attributes) else ("torch.nn.Module",)
        is_closed = all(
            not base.package if type(base) is Class else getattr(base, "name", "") in known for base in lineage
        )
        return False if is_closed else None
    return None


@behaviour("hasattr")
def _hasattr(tracer: Tracer, call: Call) -> Value:
    owner, name = call.value(0) or UNKNOWN, constant(call.value(1))
    if type(owner) is Symbol and owner.name.startswith("torch"):  # a test for a recent release
        return Constant(True)
    verdict = _has(owner, name) if isinstance(name, str) else None
    return PLAIN if verdict is None else Constant(verdict)


@behaviour("getattr")
def _getattr(tracer: Tracer, call: Call) -> Value:
    owner, name, default = call.value(0) or UNKNOWN, constant(call.value(1)), call.value(2)
    if not isinstance(name, str):
        return UNKNOWN
    return default if default and _has(owner, name) is False else tracer.attribute(owner, name, call.site)


@behaviour("fields")
def _fields(tracer: Tracer, call: Call) -> Value:
    fields = tracer.attribute(call.value(0) or UNKNOWN, "__dict__", call.site)
    return fields if call.last_name == "vars" else tracer.mapped(fields, lambda tensor: tensor)


@behaviour("setattr")
def _setattr(tracer: Tracer, call: Call) -> Value:
    owner, name = call.value(0), constant(call.value(1))
    tracer.effect("change", call.site, getattr(owner, "created_at", 0))
    if type(owner) is Object:
        key = name if isinstance(name, str) else f"#{tracer.memory.tick()}"
        tracer.memory.store(owner.attributes, key, call.value(2) or UNKNOWN, call.site)
    return NONE


@behaviour("super")
def _super(tracer: Tracer, call: Call) -> Value:
    frame = next((scope for scope in tracer.frame.scopes() if scope.defined_in), None)
    if not frame or not frame.defined_in or not frame.owner:
        return UNKNOWN
    return tracer.instance("super", call.site, owner=frame.owner, after=frame.defined_in)


@behaviour("type")
def _type(tracer: Tracer, call: Call) -> Value:
    value = call.value(0)
    if type(value) is Container and value.sort != "iterator":
        return Symbol(f"builtins.{value.sort}")
    return value.of_class if type(value) is Object and value.of_class else UNKNOWN


@behaviour("method-kind")
def _method_kind(tracer: Tracer, call: Call) -> Value:
    if type(function := call.value(0)) is Function:
        function.binding = call.last_name.removeprefix("cached_")
    return function or UNKNOWN


@behaviour("partial")
def _partial(tracer: Tracer, call: Call) -> Value:
    """Bind arguments to a function. They lose their sites, which say nothing of the later calls that use them."""
    if not call.arguments:
        return UNKNOWN
    for argument in call.all[1:]:
        tracer.memory.keep(argument.value, tracer.flow.globals)
    keywords = {name: Argument(given.value) for name, given in call.keywords.items()}
    return Bound(call.arguments[0].value, tuple(Argument(given.value) for given in call.arguments[1:]), keywords)


@behaviour("decorator")
def _decorator(tracer: Tracer, call: Call) -> Value:
    """Apply a decorator that leaves a function as it is, as far as devices go."""
    given = call.value(0)
    if call.last_name == "contextmanager" and given:
        return Bound(Symbol("contextlib.entered"), (Argument(given),))
    if type(given) is Class:
        given.is_record = True
    if type(given) is Function and call.last_name.endswith("cache"):
        given.is_cached = True
    is_target = type(given) in (Function, Class) and call.last_name != "wraps"
    return given if given and is_target else Symbol("contextlib.unchanged" if call.last_name == "wraps" else call.name)


@behaviour("entered")
def _entered(tracer: Tracer, call: Call) -> Value:
    """Call a `@contextmanager` function, and give what it yields."""
    made = tracer.invoke(call.arguments[0].value, call.site, call.arguments[1:], call.keywords)
    return tracer.element(made, call.site)


@behaviour("field")
def _field(tracer: Tracer, call: Call) -> Value:
    if factory := call.value(None, "default_factory"):
        return tracer.instance("default-factory", call.site, function=factory)
    return call.value(None, "default") or UNKNOWN


@behaviour("record-class")
def _record_class(tracer: Tracer, call: Call) -> Value:
    given = call.value(1, "field_names") or UNKNOWN
    text = constant(given)
    names = (
        text.replace(",", " ").split()
        if isinstance(text, str)
        else [str(constant(name)) for name in contents(given).values()]
    )
    return Class(str(constant(call.value(0))), [], fields=names, is_record=True, is_tuple=True) if names else UNKNOWN


@behaviour("namespace", "parser")
def _namespace(tracer: Tracer, call: Call) -> Value:
    role = "parser" if call.last_name == "ArgumentParser" else "other"
    return tracer.instance(
        role, call.site, call.name, **{name: argument.value for name, argument in call.keywords.items()}
    )


@behaviour("parser-option")
def _parser_option(tracer: Tracer, call: Call) -> Value:
    """Give a parser's option its default, since a notebook has no command line."""
    parser, flags = call.arguments[0].value, [str(constant(argument.value)) for argument in call.arguments[1:]]
    if type(parser) is Object and flags:
        name = constant(call.value(None, "dest")) or max(flags, key=len).lstrip("-").replace("-", "_")
        switch = {"store_true": Constant(False), "store_false": Constant(True)}.get(
            str(constant(call.value(None, "action")))
        )
        tracer.memory.store(parser.attributes, name, call.value(None, "default") or switch or PLAIN, call.site)
    return PLAIN


@behaviour("parser-result")
def _parser_result(tracer: Tracer, call: Call) -> Value:
    options = tracer.instance("other", call.site, "argparse.Namespace")
    options.attributes = dict(getattr(call.arguments[0].value, "attributes", {}))
    return options if call.last_name == "parse_args" else tracer.sequence([options, PLAIN])


@behaviour("environment")
def _environment(tracer: Tracer, call: Call) -> Value:
    return tracer.memory.join([PLAIN, call.value(1, "default") or NONE])


@behaviour("plain-method")
def _plain_method(tracer: Tracer, call: Call) -> Value:
    """Call a method of something that surely is no tensor, but may still be a list, a path or a logger."""
    text, ends = constant(call.value(0)), [constant(leaf) for leaf in leaves(call.value(1) or UNKNOWN)]
    if call.last_name in ("startswith", "endswith") and all(isinstance(part, str) for part in (text, *ends)):
        return Constant(getattr(text, call.last_name)(tuple(ends))) if len(call.all) == 2 else PLAIN
    if call.last_name not in PLAIN_READS:
        tracer.effect("unknown", call.site)
    return PLAIN


@behaviour("draw")
def _draw(tracer: Tracer, call: Call) -> Value:
    tracer.effect("random", call.site)
    return PLAIN


@behaviour("print")
def _print(tracer: Tracer, call: Call) -> Value:
    if (file := call.value(None, "file")) and type(file) is not Symbol:
        tracer.effect("change", call.site, getattr(file, "created_at", 0))
    return NONE


@behaviour("open")
def _open(tracer: Tracer, call: Call) -> Value:
    """Open a file. Mode `w` empties it, so the effect then counts the file as newly created."""
    file, mode = tracer.instance("file", call.site, call.name), constant(call.value(1, "mode") or Constant("r"))
    if not isinstance(mode, str) or mode.strip("rbt"):
        tracer.effect("outside", call.site, file.created_at if "w" in str(mode) else 0)
    return file


@behaviour("file-use")
def _file_use(tracer: Tracer, call: Call) -> Value:
    tracer.effect("change", call.site, getattr(call.value(0), "created_at", 0))
    return PLAIN


@behaviour("path")
def _path(tracer: Tracer, call: Call) -> Value:
    """Make a path. That has no effect, though most of its methods have one."""
    return tracer.instance("effect", call.site, call.name)


@behaviour("deep-copy")
def _deep_copy(tracer: Tracer, call: Call) -> Value:
    """Copy a value. The copy starts on the device of its original, and can be moved by itself."""
    copies: dict[Value, Value] = {}

    def copied(value: Value) -> Value:
        if value in copies:
            return copies[value]
        if type(value) is Tensor:
            twin = copies[value] = value.copy(storage=tracer.storage(value.storage.is_tensor), crossing=None)
            twin.storage.holder = tracer.flow.globals if value.is_parameter else None
        elif type(value) is Container:
            items = copies[value] = Container(value.sort, tracer.memory.tick(), has_to=value.has_to, stub=value.stub)
            items.items = {
                key: Slot(copied(slot.value), items.created_at, slot.site) for key, slot in value.items.items()
            }
        elif type(value) is Object and len(copies) < 2000:
            made = copies[value] = tracer.instance(value.role, call.site, value.type_name, value.behaviour)
            made.of_class, made.stub, made.buffers = value.of_class, value.stub, set(value.buffers)
            made.items = value.items and contents(copied(value.items))
            made.attributes = {
                key: Slot(copied(slot.value), made.created_at, slot.site) for key, slot in value.attributes.items()
            }
        return copies.get(value, value)

    source = call.value(0) or UNKNOWN
    return (
        tracer.each(source, copied) if call.last_name == "deepcopy" else tracer.mapped(source, lambda tensor: tensor, 1)
    )
