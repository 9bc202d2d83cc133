"""Look up the attributes, methods and items of any value, and what a loop over it gives."""

from abc import ABC

from ..libraries import arrays, pytorch
from ..libraries.names import behaviour_of, canonical, is_listed
from ..libraries.sharing import is_named_in_place
from ..model.machine import kind_of
from ..source.site import Site
from .library import containers, data, modules, tensors
from .tracer import Tracer
from .values import (
    ANY,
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
    OneOf,
    Plain,
    Symbol,
    Tensor,
    Value,
    class_of,
    contents,
)

_MAPPING_METHODS = ("items", "values", "keys", "pop", "get")


class Objects(Tracer, ABC):
    """The part of the interpreter that looks inside values."""

    def attribute(self, owner: Value, name: str, site: Site) -> Value:
        match owner:
            case Object():
                return self._of_object(owner, name, site)
            case Symbol() if name in arrays.NUMBERS and owner.name in ("math", "numpy", "torch"):
                return Plain("float64")
            case Symbol():
                return Symbol(canonical(f"{owner.name}.{name}"))
            case Tensor():
                return self._of_tensor(owner, name)
            case OneOf():
                return self.each(owner, lambda option: self.attribute(option, name, site))
            case Class():
                return self._inherited(owner.lineage(), owner, name, site) or _from_a_library(owner, name)
            case Array(columns=dict() as columns) if name in columns:
                return Array(owner.storage, columns[name], 1, owner.origin)
            case Array() if name not in arrays.FACTS:
                rank = max(owner.rank, 1) if name == "values" else owner.rank if name == "T" else 0
                return Array(owner.storage, owner.dtype if rank else None, rank, owner.origin, owner.crossing)
            case Device(name=str() as device) if name == "type":
                return Constant(kind_of(device), site)
            case Container(sort="dict", has_to=False) if name in owner.items:  # a subclass, as a model's output may be
                return containers.lookup(self, owner, name) or UNKNOWN
            case Container(has_to=True):
                defined = None if name in owner.items else self.from_class(owner, name, site)
                return defined or containers.lookup(self, owner, name) or UNKNOWN
            case Plain() | Constant() | Array() | Device():
                return PLAIN
        return UNKNOWN

    def method(self, owner: Value, name: str, site: Site) -> Value:
        match owner:
            case Tensor() if name in _MAPPING_METHODS and not owner.storage.is_tensor:
                return self.method(self.many(self.part_of(owner), "dict"), name, site)
            case Tensor():
                if name in pytorch.TENSORS_ALONE:
                    tensors.imply(owner)
                role = "unknown" if owner.storage.is_opaque and not is_listed(f"<tensor>.{name}") else "tensor"
            case OneOf():
                return self.each(owner, lambda option: self.method(option, name, site))
            case Array():
                role = "array"
            case Container():
                if defined := self.from_class(owner, name, site):
                    return defined
                is_move = owner.has_to and behaviour_of(f"<tensor>.{name}") == "move"
                is_a_dicts = not owner.stub or hasattr(dict, name)
                role = "tensor" if is_move else "container" if is_a_dicts else "unknown"
            case Plain() | Constant():
                role = "plain"
            case _:
                found = self.attribute(owner, name, site)
                if found is not UNKNOWN:
                    return found
                is_move = behaviour_of(f"<tensor>.{name}") == "move" and getattr(owner, "role", "other") == "other"
                role = "tensor" if is_move else owner.role if type(owner) is Object else "unknown"
        return Bound(Symbol(f"<{role}>.{name}"), (Argument(owner),))

    def _of_tensor(self, tensor: Tensor, name: str) -> Value:
        if name == "device":
            return Device(tensor.device, follows=tensor)
        if name in pytorch.TENSOR_VIEWS:
            return tensors.view(tensor, has_grad=tensor.has_grad and name != "data")
        if name == "grad":
            return tensors.gradient_of(self, tensor)
        if name == "dtype":
            return Symbol(f"torch.{tensor.dtype or 'dtype'}")
        if name in ("is_cuda", "is_mps", "is_cpu") and tensor.device:
            return Constant(kind_of(tensor.device) == name.removeprefix("is_"))
        if name in pytorch.TENSOR_FACTS or name.startswith("is_"):
            tensors.prove(tensor)
            return Plain("int64")
        if tensor.storage.is_tensor:  # a method that writes may be called under another name
            return Bound(Symbol(f"<tensor>.{name}"), (Argument(tensor),)) if is_named_in_place(name) else UNKNOWN
        if tensor.storage.is_opaque or tensor.storage.has_to:
            return self.opaque(tensor)
        return self.part_of(tensor).copy(has_grad=tensor.has_grad and name != "indices")

    def _of_object(self, owner: Object, name: str, site: Site) -> Value:
        if found := self.memory.load(owner.attributes, name):
            return found
        if owner.role == "super":
            return self._of_super(owner, name, site)
        if found := self.from_class(owner, name, site):
            return found
        if name == "__class__" and owner.of_class:
            return owner.of_class
        if name == "__dict__" and owner.role == "other":  # one table, so each sees what is stored through the other
            return Container("dict", owner.created_at, owner.attributes, is_special=True)
        if owner.role == "module" and (member := modules.member(self, owner, name, site)) is not UNKNOWN:
            return member
        if (fallback := self.from_class(owner, "__getattr__", site)) and getattr(fallback, "is_stub", False):
            return self.invoke(fallback, site, [Argument(Constant(name))])
        if owner.role == "distribution" and name in pytorch.DISTRIBUTION_TENSORS:
            return self.field(owner, "parameters")
        if owner.role == "distribution" and name in pytorch.DISTRIBUTION_PARTS:
            return owner
        return owner if owner.role == "plot" and not owner.of_class else UNKNOWN

    def _of_super(self, proxy: Object, name: str, site: Site) -> Value:
        """Return an attribute of `super()`."""
        owner, after = self.field(proxy, "owner"), self.field(proxy, "after")
        cls = owner if type(owner) is Class else class_of(owner)
        lineage = cls.lineage() if cls else []
        rest = lineage[lineage.index(after) + 1 :] if after in lineage else []
        if found := self._inherited(rest, owner, name, site):
            return found
        if name == "__init__":
            base = next((ancestor for ancestor in rest if type(ancestor) is Symbol), Symbol("builtins.object"))
            return Bound(Symbol("<base>.__init__"), (Argument(owner), Argument(base)))
        role = owner.role if type(owner) is Object else "unknown"
        return Bound(Symbol(f"<{role}>.{name}"), (Argument(owner),))

    def _inherited(self, lineage: list[Value], owner: Value, name: str, site: Site) -> Value | None:
        """Return the first definition of a name in these classes, bound to its owner as Python would bind it."""
        tables = (base.attributes for base in lineage if type(base) is Class)
        found = next((self.memory.load(table, name) for table in tables if name in table), None)
        if type(found) is not Function or found.binding == "staticmethod":
            return found
        if found.binding == "classmethod":
            return Bound(found, (Argument(class_of(owner) or owner),))
        if type(owner) is Class:
            return found
        bound = Bound(found, (Argument(owner),))
        return self.invoke(bound, site, []) if found.binding == "property" else bound

    def from_class(self, owner: Value, name: str, site: Site) -> Value | None:
        cls = class_of(owner)
        return self._inherited(cls.lineage(), owner, name, site) if cls else None

    def item(self, owner: Value, key: object, site: Site, index: Argument | None = None) -> Value:
        """Return `owner[key]`, for anything but a tensor or an array."""
        if getter := self.from_class(owner, "__getitem__", site):
            return self.invoke(getter, site, [index or Argument(Plain("int64"))])
        if type(owner) is Container or (type(owner) is Object and owner.items):
            return containers.lookup(self, contents(owner), key) or UNKNOWN
        if type(owner) is Object and owner.role == "module" and owner.behaviour == "model":
            return modules.member(self, owner, str(key) if key is not ANY else "part", site)
        if type(owner) is Object and owner.role in ("dataset", "plot"):
            return self.element(owner, site)
        return owner if type(owner) is Plain else PLAIN if type(owner) is Constant else UNKNOWN

    def element(self, iterable: Value, site: Site) -> Value:
        match iterable:
            case OneOf():
                return self.each(iterable, lambda option: self.element(option, site))
            case Container(sort="dict"):
                return iterable.key or PLAIN
            case Container():
                return containers.lookup(self, iterable, ANY) or UNKNOWN
            case Tensor() if not iterable.storage.is_tensor:
                return self.part_of(iterable)
            case Tensor():
                return tensors.view(iterable, rank=max(iterable.rank - 1, 0), is_scalar=iterable.is_vector)
            case Array():
                return Array(iterable.storage, iterable.dtype, max(iterable.rank - 1, 0), iterable.origin)
            case Object():
                return self._element_of_object(iterable, site)
            case Plain() | Constant():
                return PLAIN
        return UNKNOWN

    def _element_of_object(self, iterable: Object, site: Site) -> Value:
        if start := self.from_class(iterable, "__iter__", site):
            if (iterator := self.invoke(start, site, [])) is not iterable:
                return self.element(iterator, site)
            return self.invoke(self.from_class(iterable, "__next__", site) or UNKNOWN, site, [])
        if self.from_class(iterable, "__getitem__", site) or iterable.items or iterable.role == "module":
            return self.item(iterable, ANY, site)
        match iterable.role:
            case "iterator" if type(columns := self.field(iterable, "columns")) is Container:
                return self.sequence(self.element(column, site) for column in columns.values())
            case "iterator":
                return self.element(self.field(iterable, "source"), site)
            case "loader":
                self.effect("loading", site)
                return data.batch_of(self, iterable, site)
            case "dataset":
                return data.sample_of(self, iterable, site)
        return iterable if iterable.role == "plot" else UNKNOWN


def _from_a_library(cls: Class, name: str) -> Value:
    """Return a class method that the user's class inherits from a library, such as `apply`."""
    names = (f"{base.name}.{name}" for base in cls.lineage() if type(base) is Symbol)
    found = next((qualified for qualified in names if qualified in pytorch.CLASS_METHODS), None)
    return Bound(Symbol(found), (Argument(cls),)) if found else UNKNOWN
