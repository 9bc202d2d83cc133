"""What a call would return. PyTorch's are known by name; the user's own are followed."""

import ast
from dataclasses import replace
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from .. import private
from ..live import devices, read, tensors
from ..live.read import UNKNOWN
from ..source import syntax
from . import torch_api
from .evaluate import Evaluator
from .scopes import Scope, Site
from .values import HOST, HOST_PACKAGES, Ghost, Many, Operand, Operation, is_module, is_tensor

_DEEPEST = 12
# These return the module that they are called on.
_CHAINABLE = frozenset({"eval", "train", "float", "double", "half", "requires_grad_", "apply"})
# As far as devices go, these give back their argument.
_TRANSPARENT = frozenset({"iter", "list", "tuple", "reversed", "sorted", "tqdm", "progress_bar", "cycle", "dict"})


def package_behind(obj: object) -> str:
    """The top-level package that a module, class, function or instance is from."""
    if type(obj) is MethodType:
        obj = obj.__func__
    if read.is_a(obj, ModuleType):
        name = read.fields(obj).get("__name__")
    elif type(obj) in (FunctionType, BuiltinFunctionType):
        name = obj.__module__
    else:
        return read.package_of(obj if read.is_a(obj, type) else type(obj))
    return name.partition(".")[0] if type(name) is str else ""


class Calls(Evaluator):
    returned: dict[Site, Any]  # for calls that were under way, what they would have returned

    def run_function(self, scope: Scope) -> Any:
        raise NotImplementedError

    # ---- Who is called

    def is_host(self, site: Site, function: ast.expr) -> bool:
        """Whether a function belongs to a library that reads only host memory."""
        while True:
            found = self.peek(site.at(function))
            if found is not UNKNOWN or not isinstance(function, ast.Attribute):
                break
            function = function.value
        return found is HOST or package_behind(found) in HOST_PACKAGES

    def is_torch(self, site: Site) -> bool:
        """Whether a call is of one of PyTorch's functions or classes, as opposed to a method."""
        if not isinstance(site.node, ast.Call):
            return False
        owner = syntax.receiver(site.node)
        found = self.peek(site.at(owner or site.node.func))
        if owner:
            return read.is_a(found, ModuleType) and package_behind(found) == "torch"
        return package_behind(found) == "torch" and not is_module(found) and type(found) is not MethodType

    def scope_for(self, callee: Any, caller: Site | None) -> Scope | None:
        """The scope that a call would open, if `callee` is the user's own. `self` is bound, and nothing else."""
        if read.is_a(callee, torch.nn.Module):
            callee = read.table(callee, private.SUBMODULES).get(private.COMPILED_ORIGINAL, callee)
            callee = read.attribute(callee, "forward")
        elif read.is_a(callee, torch.jit.ScriptFunction):
            callee = read.attribute(callee, private.SCRIPTED_ORIGINAL)
        elif type(callee) not in (FunctionType, MethodType) and not read.is_a(callee, type):
            callee = read.attribute(callee, "__call__")
        bound = [callee.__self__] if type(callee) is MethodType else []
        function = callee.__func__ if type(callee) is MethodType else callee
        for _ in range(4):  # through decorators
            function = read.fields(function).get("__wrapped__", function)
        if type(function) is not FunctionType or not (document := self.failure.document_of(function.__code__)):
            return None
        if not (definition := document.definition_of(function.__code__)):
            return None
        variables = dict.fromkeys((one.arg for one in ast.walk(definition.args) if isinstance(one, ast.arg)), UNKNOWN)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            variables[name] = _closed_over(cell)
        variables.update(zip(syntax.parameters(definition), bound, strict=False))
        return Scope(document, definition, function.__globals__, variables, caller)

    def enter(self, site: Site) -> Scope | None:
        """The scope that the call at `site` would open, with its arguments."""
        assert isinstance(site.node, ast.Call)
        callee = self.peek(site.at(site.node.func))
        operands = [Operand(site.at(node), self.peek(site.at(node))) for node in syntax.arguments(site.node)]
        return self._bind(callee, site, operands)

    def _bind(self, callee: Any, site: Site, operands: list[Operand]) -> Scope | None:
        assert isinstance(site.node, ast.Call)
        if not (scope := self.scope_for(callee, site)) or not scope.function:
            return None
        takes_self = type(callee) not in (FunctionType, torch.jit.ScriptFunction)
        scope.passed = passed_to(scope.function, site.node, takes_self)
        values = {operand.node: operand.value for operand in operands}
        spread = [values[one.value] for one in site.node.keywords if one.arg is None]
        open_ended = spread or any(isinstance(one, ast.Starred) for one in site.node.args)
        for name, default in syntax.defaults(scope.function).items():
            scope.variables[name] = UNKNOWN if open_ended else self.peek(Site(scope, default))
        for mapping in spread:
            scope.variables |= {key: value for key, value in read.entries(mapping) if type(key) is str and key in scope.variables}
        scope.variables |= {name: values[node] for name, node in scope.passed.items()}
        return scope

    # ---- What comes back

    def call(self, site: Site, node: ast.Call) -> Any:
        name, receiver = syntax.called_name(node), syntax.receiver(node)
        owner = self.operands(site, receiver)[0] if receiver else None
        callee = self.attribute(owner.value, name) if owner else self.value(site.at(node.func))
        operands = self.operands(site, *syntax.arguments(node))
        if site in self.returned:
            return self.returned[site]
        if site == self.failing:
            callee, operands = _as_received(node, callee, operands, self.failure.beneath.get(site, []))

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
        if self.is_host(site, node.func):
            self.observe(Operation(site, operands, "host", callee))
            return HOST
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
        dtype = next((str(value).removeprefix("torch.") for value in values if type(value) is torch.dtype), None)
        device = next(filter(None, map(self.device_in, values)), None if name == "to" else devices.device_named(name))
        if not device and (not dtype or any(value is UNKNOWN for value in values)):
            self.observe(Operation(site, (owner, *operands), "move"))
            return UNKNOWN
        if device:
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
            return UNKNOWN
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
            return Ghost("cpu", _array_dtype(values[0]) if name == "from_numpy" and values else None)
        if read.is_a(callee, type) and issubclass(callee, torch.nn.Module):
            has_weights = read.class_attribute(callee, "reset_parameters") is not UNKNOWN
            homes = {home for value in values for home in self.placement.devices(value)}
            if has_weights and not syntax.keyword(node, "device"):
                return Ghost("cpu", grad=True, role="module")
            return Ghost(homes.pop(), grad=True, role="module") if len(homes) == 1 else UNKNOWN
        is_class = read.is_a(callee, type)
        is_math = issubclass(callee, torch.distributions.Distribution) if is_class else name not in torch_api.UNFUSSY
        is_math = is_math and not any(map(is_module, values))
        device = self.observe(Operation(site, operands, "compute" if is_math else "other", callee))
        result = self.placement.result(values, device) if is_math or name in ("Parameter", "Variable") else UNKNOWN
        if type(result) is not Ghost:
            return UNKNOWN
        return replace(result, role="other", scalar=False) if is_class and is_math else torch_api.refine(result, node, False)

    def _factory(self, site: Site, node: ast.Call, operands: tuple[Operand, ...]) -> Any:
        name, source = syntax.called_name(node), operands[0].value if node.args else UNKNOWN
        copies = name in ("tensor", "as_tensor", "asarray") or name.endswith("_like")
        if syntax.keyword(node, "device"):
            device = self.device_in(self._given(node, operands, "device"))
        elif any(given.arg is None for given in node.keywords) or (name.endswith("_like") and not is_tensor(source)):
            device = None
        else:
            device = self.placement.device(source) if copies and is_tensor(source) else "cpu"
        self.observe(Operation(site, operands, "move", device=device))
        dtype = self._given(node, operands, "dtype")
        dtype = str(dtype).removeprefix("torch.") if type(dtype) is torch.dtype else _array_dtype(source) if copies else None
        scalar = copies and (type(source) in (int, float) or (is_tensor(source) and self.placement.ghost(source).scalar))
        return Ghost(device, dtype, scalar, self._given(node, operands, "requires_grad") is True) if device else UNKNOWN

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
        return first if name in _TRANSPARENT else UNKNOWN

    def _container_method(self, name: str, owner: Operand, argument: Any) -> Any:
        if name == "get":
            return read.item(owner.value, argument)
        if name in ("append", "extend"):
            added = argument if name == "append" else self.element(argument)
            if isinstance(owner.node, ast.Name | ast.Attribute) or syntax.is_path(owner.node):
                self.assign(owner.site, Many([added, *(value for _, value in zip(range(2), _values(owner.value), strict=False))]))
            return None
        sample = next((value for value in _values(owner.value) if self.placement.leaves(value)), UNKNOWN)
        return Many([(UNKNOWN, sample) if name == "items" else sample])

    # ---- What a loop would get

    def element(self, iterable: Any) -> Any:
        if iterable is HOST or type(iterable) is Ghost or is_tensor(iterable):
            return iterable if iterable is HOST else replace(self.placement.ghost(iterable), role="tensor")
        if read.is_a(iterable, torch.utils.data.DataLoader):
            own = read.fields(iterable)
            if package_behind(own.get("collate_fn")) != "torch":
                return UNKNOWN
            return self._collated(self.element(own.get("dataset")))
        if type(iterable) is torch.utils.data.TensorDataset:
            return tuple(replace(self.placement.ghost(column)) for column in read.fields(iterable)["tensors"])
        if type(iterable) is torch.utils.data.Subset:
            return self.element(read.fields(iterable)["dataset"])
        if read.backing(iterable) is not None:
            return UNKNOWN if read.is_a(read.backing(iterable), dict) else read.item(iterable, 0)
        if self.fuel > 0 and (scope := self.scope_for(read.attribute(iterable, "__getitem__"), None)):
            observer, self.observer = self.observer, None
            item = self.run_function(scope)
            self.observer = observer
            return item
        return (Ghost("cpu"), Ghost("cpu")) if read.package_of(type(iterable)) == "torchvision" else UNKNOWN

    def _collated(self, sample: Any) -> Any:
        if is_tensor(sample):
            return replace(self.placement.ghost(sample), scalar=False)
        if type(sample) in (tuple, list):
            return [self._collated(part) for part in sample]
        if type(sample) is dict:
            return {key: self._collated(part) for key, part in sample.items()}
        numeric = type(sample) in (int, float) or read.package_of(type(sample)) == "numpy"
        return Ghost("cpu", "float64" if type(sample) is float else _array_dtype(sample)) if numeric else UNKNOWN


def _values(container: Any) -> Any:
    return (value for _, (_, value) in zip(range(32), read.entries(container), strict=False))


def _array_dtype(value: Any) -> str | None:
    return value.dtype if type(value) is Ghost else tensors.array_dtype(value)


def _closed_over(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not yet assigned
        return UNKNOWN


def passed_to(function: syntax.Function, call: ast.Call, takes_self: bool) -> dict[str, ast.expr]:
    """The expression that a call gives to each parameter, where it gives one."""
    names = syntax.parameters(function)[takes_self:]
    given = {name: syntax.argument(call, position, name) for position, name in enumerate(names)}
    given |= {one.arg: syntax.keyword(call, one.arg) for one in function.args.kwonlyargs}
    return {name: node for name, node in given.items() if node}


def _as_received(call: ast.Call, callee: Any, operands: tuple[Operand, ...], frames: list[FrameType]) -> tuple[Any, tuple[Operand, ...]]:
    """The failing call's temporaries are still alive in the callee's frame."""
    if not frames:
        return callee, operands
    code, variables = frames[0].f_code, frames[0].f_locals
    packed = next((variables[name] for name in private.CALL_ARGS if type(variables.get(name)) is tuple), None)
    if packed is not None and type(named := variables.get(private.CALL_KWARGS)) is dict:
        if read.is_a(variables.get("self"), torch.nn.Module) and (callee is UNKNOWN or type(callee) is Ghost):
            callee = variables["self"]
        if type(callee) is MethodType and packed and packed[0] is callee.__self__:
            packed = packed[1:]
        trusted = read.is_a(callee, torch.nn.Module)
    else:
        names = code.co_varnames[: code.co_argcount]
        packed, named, trusted = tuple(variables.get(name, UNKNOWN) for name in names if name != "self"), variables, False
    received = {syntax.argument(call, index): value for index, value in enumerate(packed)}
    received |= {given.value: named[given.arg] for given in call.keywords if given.arg and given.arg in named}
    # A function may have changed its parameters by now, so they only fill the gaps.
    better = (trusted or operand.value is UNKNOWN for operand in operands)
    return callee, tuple(
        replace(operand, value=received[operand.node]) if use and operand.node in received else operand
        for operand, use in zip(operands, better, strict=True)
    )
