"""Turn what a kernel shows of live objects into values for the interpreter."""

import ast

from ..libraries.names import behaviour_of
from ..model.evidence import Observed
from ..source.site import Site
from .stubs import Stubs
from .tracer import Tracer
from .values import (
    ANY,
    OPTIMIZER_STATE,
    UNKNOWN,
    Array,
    Class,
    Constant,
    Container,
    Device,
    Object,
    Symbol,
    Tensor,
    Value,
    is_module,
    options_of,
    weight_slots,
)

_LAYERS = ("bare-layer", "layer", "recurrent-layer", "loss-layer", "sequential", "layer-list", "parallel")
_ROLES = {"loader": "loader", "optimizer": "optimizer", "tensor-dataset": "dataset", "subset": "dataset"}
_ROLES |= {"plot": "plot"}


class ObservedValues:
    """Makes a value for each observed object, and improves the trace's own values by what is observed."""

    def __init__(self, tracer: Tracer, classes: dict[str, Class], stubs: Stubs) -> None:
        self._tracer, self._classes, self._stubs = tracer, classes, stubs
        self._known: dict[Observed, Value] = {}

    def of(self, seen: Observed, is_remade: bool = False) -> Value:
        """Return the value for a live object. With `is_remade`, each call makes a new tensor or container."""
        if seen not in self._known or (is_remade and seen.sort in ("tensor", "list", "tuple", "dict", "other")):
            self._known[seen] = UNKNOWN  # in case it contains itself
            self._known[seen] = self._made(seen, is_remade)
        return self._known[seen]

    def _made(self, seen: Observed, is_remade: bool) -> Value:
        tracer = self._tracer
        match seen.sort:
            case "tensor":
                tensor = tracer.origin(seen.device, None, has_grad=seen.requires_grad)
                tensor.is_parameter = "torch.nn.Parameter" in seen.types
                tensor.is_leaf = tensor.is_parameter or (seen.requires_grad and seen.is_leaf)
                tensor.storage.holder = tracer.flow.globals  # for all that is known, it has other names
                self.refine(tensor, seen)
                return tensor
            case "array":
                self.refine(array := Array(tracer.storage()), seen)
                return array
            case "list" | "tuple" | "dict":
                made = tracer.container(
                    seen.sort, ((key, self.of(item, is_remade)) for key, item in seen.items.items())
                )
                if seen.size > len(seen.items) or len(seen.items) > 8:
                    unnamed = (self.of(item, is_remade) for item in seen.unnamed)
                    made = tracer.many(tracer.memory.join([*made.values(), *unnamed]), seen.sort)
                    made.key = UNKNOWN if seen.unnamed else made.key
                made.has_to, made.stub = seen.has_to, self._stub_of(seen) if seen.has_to else None
                return made
            case "device":
                return Device(seen.device)
            case "constant":
                return Constant(seen.value)
            case "library":
                return Symbol(str(seen.value))
            case "object" if seen.has_to and seen.device:
                batch = tracer.origin(seen.device, None, is_tensor=False)
                batch.storage.has_to = True
                return batch
            case "other" if seen.device:
                return tracer.opaque(tracer.origin(seen.device, None))
            case "module" | "object":
                return self._object(seen)
        return UNKNOWN

    def _object(self, seen: Observed) -> Object:
        """Make the value for a live module or another instance, with its members."""
        behaviours = [(name, behaviour_of(name)) for name in seen.types]
        if seen.sort == "module":
            type_name, behaviour = next(
                ((name, listed) for name, listed in behaviours if listed in _LAYERS), ("", "model")
            )
            role = "module"
        else:
            type_name, behaviour = next(
                ((name, listed) for name, listed in behaviours if listed in _ROLES), (seen.types[0], "")
            )
            role = _ROLES.get(behaviour, "other")
        made = self._known[seen] = self._tracer.instance(role, None, type_name, behaviour)
        made.of_class, made.buffers, made.observed = (
            self._classes.get(seen.type_name) if seen.is_users else None,
            set(seen.buffers),
            seen,
        )
        made.stub = None if made.of_class else self._stub_of(seen)
        is_opaque = seen.sort == "module" and not made.of_class and (not seen.members or type_name == "torch.nn.Module")
        if is_opaque and seen.devices():
            made.behaviour, made.type_name = (
                "model" if behaviour in ("bare-layer", "sequential") else behaviour,
                seen.types[0],
            )
        if seen.sort == "module" and seen.device:
            weight = self._tracer.origin(
                seen.device, None, is_leaf=True, is_parameter=True, has_grad=True, dtype=seen.dtype
            )
            self._tracer.memory.store(made.attributes, "weight", weight)
        if made.behaviour in ("sequential", "layer-list"):
            entries = ((int(name) if name.isdigit() else name, self.of(child)) for name, child in seen.members.items())
            made.items = self._tracer.container("list", entries)
            return made
        for name, member in seen.members.items():
            if (value := self.of(member)) is not UNKNOWN:
                self._tracer.memory.store(made.attributes, name, value)
        if role == "optimizer" and seen.device:
            self._tracer.memory.store(made.attributes, OPTIMIZER_STATE, self._tracer.origin(seen.device, None))
        return made

    def _stub_of(self, seen: Observed) -> Class | None:
        """Return the stub's class for a live object, if its stub needs no more than the object's public attributes."""
        anywhere = Site(self._tracer.user_frame.document, ast.Pass())
        return next(filter(None, (self._stubs.class_named(name, anywhere) for name in seen.types)), None)

    def beside(self, value: Value, leader: Tensor) -> Value:
        """Return a value with its tensors on the device of `leader`, which the trace knew already."""

        def follow(tensor: Tensor) -> Tensor:
            return tensor.copy(node=leader.node, device=leader.device)

        if type(value) is Object and is_module(value):
            self._tracer.move_weights(value, leader)
        return self._tracer.mapped(value, follow)

    def refine(self, value: Value, seen: Observed, is_sure: bool = True) -> None:
        """Copy to a value the facts that only its live object gives, such as its dtype, rank and size."""
        if type(value) is Object and seen.sort in ("module", "object"):
            value.observed = seen
            self._known.setdefault(seen, value)
        elif type(value) is Array and seen.sort == "array" and is_sure:
            value.dtype, value.rank = seen.dtype, len(seen.shape)
            value.columns = {name: column.dtype for name, column in seen.items.items()} or None
        elif type(value) is Tensor and seen.sort == "tensor" and is_sure:
            value.storage.is_tensor, value.storage.size = True, max(value.storage.size, seen.size)
            value.rank, value.is_scalar, value.is_vector = len(seen.shape), not seen.shape, len(seen.shape) == 1
            if value.device != seen.device:  # an edit has changed it, and perhaps more than its device
                return
            value.has_grad, value.is_guessed = seen.requires_grad, False
            if value.dtype and self._tracer.program.revisions:
                return
            old, part = value.dtype, value
            while part.dtype == old:  # back to the last cast
                part.dtype = seen.dtype
                if not part.crossing or old == seen.dtype:
                    break
                part = part.crossing.source
        elif type(value) is Container and seen.sort in ("list", "tuple", "dict"):
            self._known.setdefault(seen, value)

    def complete(self, value: Value, seen: Observed) -> None:
        """Add the tensors that a container or the user's object really has, and that the trace has missed."""
        if type(value) is Container and value.is_exact:
            for key in [key for key, item in seen.items.items() if key not in value.items and item.devices()]:
                self._tracer.put(value, key, self.of(seen.items[key]))
        elif type(value) is Object and value.role == "other" and value.of_class:
            for name in [
                name for name, member in seen.members.items() if name not in value.attributes and member.devices()
            ]:
                self._tracer.memory.store(value.attributes, name, self.of(seen.members[name]))

    def corrected(self, value: Value, seen: Observed) -> Value:
        """Return a value with the devices of its live object. A module changes in place, as others may hold it."""
        modules = [option for option in options_of(value) if type(option) is Object and is_module(option)]
        if seen.sort == "object" and type(value) is Object and value.role == "optimizer":
            self._tracer.memory.store(value.attributes, OPTIMIZER_STATE, self._tracer.origin(seen.device, None))
            return value
        if seen.sort == "object" and type(value) is Object and value.role == "distribution":
            self._tracer.memory.store(value.attributes, "parameters", self._tracer.origin(seen.device, None))
            return value
        if seen.sort != "module" or not modules:
            self._known.pop(seen, None)
            return self.of(seen)
        module, devices = modules[-1], seen.devices()
        if len(devices) == 1:
            arrival = self._tracer.origin(devices.pop(), None)
            self._tracer.move_weights(module, arrival)
            if not any(weight_slots(module)):
                arrival.is_leaf = arrival.is_parameter = True
                self._tracer.memory.store(module.attributes, "weight", arrival)
        if len(seen.devices()) > 1:  # the parts that the trace has right are matched later
            table = module.items.items if module.items else module.attributes
            for key in [key for key in table if key is ANY or str(key).startswith("#")]:
                del table[key]
            for name, member in seen.members.items():
                key = int(name) if module.items and name.isdigit() else name
                old = table[key].value if key in table else None
                is_replaced = (
                    member.is_users and getattr(getattr(old, "of_class", None), "name", "") != member.type_name
                )
                if member.devices() and (old is None or is_replaced):
                    self._known.pop(member, None)
                    self._tracer.memory.store(table, key, self.of(member))
        return module
