"""What a call would return. PyTorch's are known by name; the user's own are followed."""

import ast
from dataclasses import replace
from itertools import islice
from types import ModuleType
from typing import Any

import torch

from ..runtime.libraries import arrays
from ..runtime.live import devices, read, tensors
from ..runtime.live.read import UNKNOWN
from ..source import syntax
from . import torch_api
from .iteration import Iteration
from .received import as_received
from .scopes import Site
from .values import HOST, Ghost, Many, Operand, Operation, dtype_of, is_module, is_tensor, or_host

_DEEPEST = 12
# These return the module that they are called on.
_CHAINABLE = frozenset({"eval", "train", "float", "double", "half", "requires_grad_", "apply"})
# As far as devices go, these give back their argument.
_TRANSPARENT = frozenset({"iter", "list", "tuple", "reversed", "sorted", "tqdm", "progress_bar", "cycle", "dict"})


class Calls(Iteration):
    returned: dict[Site, Any]  # for calls that were under way, what they would have returned

    def call(self, site: Site, node: ast.Call) -> Any:
        name, receiver = syntax.called_name(node), syntax.receiver(node)
        owner = self.operands(site, receiver)[0] if receiver else None
        callee = self.attribute(owner.value, name) if owner else self.value(site.at(node.func))
        operands = self.operands(site, *syntax.arguments(node))
        if site in self.returned:
            return self.returned[site]
        if site == self.failing and (frames := self.failure.beneath.get(site)):
            callee, operands = as_received(node, callee, operands, frames[0])

        if owner and name in syntax.MOVES and not read.is_a(owner.value, ModuleType):
            return self._move(site, node, owner, operands)
        if owner and (is_tensor(owner.value) or type(owner.value) is Ghost):
            return self._method(site, node, owner, operands)
        if owner and name in _CHAINABLE and is_module(owner.value):
            return owner.value
        if self._can_follow(site) and (scope := self._bind(callee, site, list(operands))):
            return self.run_function(scope)
        if is_module(callee) or type(callee) is Ghost:
            return self._module(site, Operand(site.at(node.func), callee), operands)
        if callee is dict and syntax.items_of(node):
            return {given.arg: one.value for given, one in zip(node.keywords, operands, strict=True)}
        if self.is_host(site, node.func):
            return self._host(site, name, callee, owner, operands)
        if self.is_torch(site):
            return self._torch(site, node, callee, operands)
        return self._other(site, name, callee, owner, operands)

    def _can_follow(self, site: Site) -> bool:
        scopes = [outer.scope.function for outer in site.stack()]
        return len(scopes) < _DEEPEST and scopes.count(site.scope.function) < 3

    def _given(self, node: ast.Call, operands: tuple[Operand, ...], name: str) -> Any:
        given = syntax.keyword(node, name)
        return next((operand.value for operand in operands if operand.node is given), None)

    def _move(self, site: Site, node: ast.Call, owner: Operand, operands: tuple[Operand, ...]) -> Any:
        name, values = syntax.called_name(node), [operand.value for operand in operands]
        dtype = next((tensors.dtype_name(value) for value in values if type(value) is torch.dtype), None)
        device = next(filter(None, map(self.device_in, values)), None if name == "to" else devices.device_named(name))
        if not device and (not dtype or any(value is UNKNOWN for value in values)):
            self.observe(Operation(site, (owner, *operands), "move"))
            return UNKNOWN
        self.observe(Operation(site, (owner, *operands), "move", device=device))
        if is_tensor(owner.value):
            known = self.placement.ghost(owner.value)
            return replace(known, device=device or known.device, dtype=dtype or known.dtype)
        if device and self.placement.leaves(owner.value):
            if self.observer:
                self.placement.assume(owner.value, device)
                return owner.value
            return Ghost(device, role="module" if is_module(owner.value) else "other")
        return Ghost(device, grad=True, role="other") if device and not is_module(owner.value) else owner.value

    def _method(self, site: Site, node: ast.Call, owner: Operand, operands: tuple[Operand, ...]) -> Any:
        name = syntax.called_name(node)
        if name == "numpy":
            self.observe(Operation(site, (owner,), "host"))
            return HOST
        if name in torch_api.DESCRIPTIONS | torch_api.EXTRACTIONS or name == "type":
            self.observe(Operation(site, (owner, *operands), "other"))
            return self._retyped(node, owner, operands) if name == "type" and operands else UNKNOWN
        if is_module(owner.value):
            return owner.value if name in _CHAINABLE else UNKNOWN
        if name == "type_as" and operands and is_tensor(operands[0].value):
            return self.placement.ghost(operands[0].value)
        fussy = name not in torch_api.UNFUSSY
        written = owner if name.endswith("_") else None
        device = self.observe(Operation(site, (owner, *operands), "compute" if fussy else "other", written=written))
        inputs = [owner.value, *(operand.value for operand in operands if fussy)]
        device = self.device_in(self._given(node, operands, "device")) or device
        return torch_api.refine(self.placement.result(inputs, device), node, owner_is_tensor=True)

    def _retyped(self, node: ast.Call, owner: Operand, operands: tuple[Operand, ...]) -> Any:
        known, wanted = self.placement.ghost(owner.value), operands[0].value
        if method := torch_api.cast_through_cpu(node):
            return replace(known, device="cpu", dtype=torch_api.CASTS[method])
        return replace(known, dtype=tensors.dtype_name(wanted)) if type(wanted) is torch.dtype else UNKNOWN

    def _host(self, site: Site, name: str, callee: Any, owner: Operand | None, operands: tuple[Operand, ...]) -> Any:
        self.observe(Operation(site, operands, "host", callee))
        values = [operand.value for operand in operands]
        if read.is_from(callee, "numpy.ufunc") and any(map(is_tensor, values)):  # np.sqrt(tensor) is a tensor
            return Ghost("cpu")
        return or_host(arrays.result(name, owner and owner.value, values))

    def _module(self, site: Site, module: Operand, operands: tuple[Operand, ...]) -> Any:
        device = self.observe(Operation(site, (module, *operands), callee=module.value))
        result = self.placement.result([module.value, *(operand.value for operand in operands)], device)
        if type(result) is not Ghost:
            return UNKNOWN
        result = replace(result, scalar=read.type_name(module.value).endswith("Loss"), grad=True, dtype=None)
        if read.is_a(module.value, torch.nn.Sequential) and self._can_follow(site):
            for layer in {type(layer): layer for _, layer in read.entries(module.value)}.values():
                if (scope := self.scope_for(layer, site)) and scope.function:
                    scope.variables.update(dict.fromkeys(syntax.parameters(scope.function)[1:2], replace(result)))
                    self.run_function(scope)
        return result

    def _torch(self, site: Site, node: ast.Call, callee: Any, operands: tuple[Operand, ...]) -> Any:
        name, values = syntax.called_name(node), [operand.value for operand in operands]
        if callee is torch.device:
            return torch.device(device) if len(values) == 1 and (device := self.device_in(values[0])) else UNKNOWN
        if name in torch_api.FACTORIES or name.endswith("_like"):
            return self._factory(site, node, operands)
        if name in torch_api.CPU_MAKERS and not any(map(self.placement.leaves, values)):
            return Ghost("cpu", dtype_of(values[0]) if name == "from_numpy" and values else None)
        if read.is_a(callee, type) and issubclass(callee, torch.nn.Module):
            return self._new_layer(node, callee, values)
        is_class = read.is_a(callee, type)
        is_math = issubclass(callee, torch.distributions.Distribution) if is_class else name not in torch_api.UNFUSSY
        is_math = is_math and not any(map(is_module, values))
        device = self.observe(Operation(site, operands, "compute" if is_math else "other", callee))
        result = self.placement.result(values, device) if is_math or name in ("Parameter", "Variable") else UNKNOWN
        if type(result) is not Ghost:
            return UNKNOWN
        if is_class and is_math:  # a distribution
            return replace(result, role="other", scalar=False)
        return torch_api.refine(result, node, owner_is_tensor=False)

    def _new_layer(self, node: ast.Call, kind: type, values: list[Any]) -> Any:
        """One with weights of its own starts on the CPU. A container is where its layers are."""
        homes = {home for value in values for home in self.placement.devices(value)}
        if read.class_attribute(kind, "reset_parameters") is not UNKNOWN and not syntax.keyword(node, "device"):
            homes = {"cpu"}
        elif not homes and kind.__name__.endswith("Loss") and read.package_of(kind) == "torch":
            return torch.nn.MSELoss()  # as far as devices go, one loss without weights is like another
        return Ghost(homes.pop(), grad=True, role="module") if len(homes) == 1 else UNKNOWN

    def _factory(self, site: Site, node: ast.Call, operands: tuple[Operand, ...]) -> Any:
        name, source = syntax.called_name(node), operands[0].value if node.args else UNKNOWN
        copies = name in torch_api.COPIERS or name.endswith("_like")
        if syntax.keyword(node, "device"):
            device = self.device_in(self._given(node, operands, "device"))
        elif any(given.arg is None for given in node.keywords) or (name.endswith("_like") and not is_tensor(source)):
            device = None
        else:
            device = self.placement.device(source) if copies and is_tensor(source) else "cpu"
        self.observe(Operation(site, operands, "move", device=device))
        if not device:
            return UNKNOWN
        made = Ghost(device, grad=self._given(node, operands, "requires_grad") is True)
        if copies:
            is_scalar = self.placement.ghost(source).scalar if is_tensor(source) else type(source) in (int, float)
            made = replace(made, dtype=dtype_of(source), scalar=is_scalar)
        dtype = self._given(node, operands, "dtype")
        return replace(made, dtype=tensors.dtype_name(dtype)) if type(dtype) is torch.dtype else made

    def _other(self, site: Site, name: str, callee: Any, owner: Operand | None, operands: tuple[Operand, ...]) -> Any:
        """Built-ins, containers' methods, and libraries that we know nothing of."""
        values = [operand.value for operand in operands]
        first = values[0] if values else UNKNOWN
        subject = (owner,) if owner and not read.is_a(owner.value, ModuleType) else ()
        if owner and read.backing(owner.value) is not None and name in ("items", "values", "append", "extend", "get"):
            return self._container_method(name, owner, first)
        fussy = owner and is_module(owner.value) and name in ("update", "generate", "forward", "encode", "decode")
        device = self.observe(Operation(site, (*subject, *operands), "compute" if fussy else "other", callee))
        if owner:
            if name in ("parameters", "buffers") and is_module(owner.value):
                return Many(self.placement.leaves(owner.value)[:1])
            return self.placement.result([owner.value], device) if fussy else UNKNOWN
        if name == "enumerate":
            return Many([(UNKNOWN, self.element(first))])
        if name == "zip" and not any(isinstance(operand.site.parent, ast.Starred) for operand in operands):
            return Many([tuple(map(self.element, values))])
        if name == "next":
            return self.element(first)
        if name in ("sum", "abs", "max", "min") and is_tensor(item := first if name == "abs" else self.element(first)):
            return self.placement.ghost(item)
        if name in _TRANSPARENT and is_tensor(first):
            return Many([self.element(first)])
        return first if name in _TRANSPARENT else UNKNOWN

    def _container_method(self, name: str, owner: Operand, argument: Any) -> Any:
        if name == "get":
            return read.item(owner.value, argument)
        if name in ("append", "extend"):
            added = argument if name == "append" else self.element(argument)
            if isinstance(owner.node, ast.Attribute) or syntax.is_path(owner.node):
                self.assign(owner.site, Many([added, *_values(owner.value, 2)]))
            return None
        sample = next((value for value in _values(owner.value, 32) if self.placement.leaves(value)), UNKNOWN)
        return Many([(UNKNOWN, sample) if name == "items" else sample])


def _values(container: Any, most: int) -> list[Any]:
    return [value for _, value in islice(read.entries(container), most)]
