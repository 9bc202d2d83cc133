"""Bring a stray tensor to the device: where it is made if that is safe, and otherwise where it is used."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import torch

from ..apply.move import Move
from ..apply.places import Place
from ..live import devices, read, tensors
from ..locate import readers, torch_api
from ..locate.bindings import Binding, bindings_in
from ..locate.scopes import Site
from ..locate.values import Operand, is_module, is_tensor
from ..source import changes, syntax
from ..source.changes import CannotEdit
from . import modules, spelling
from .plan import Inquiry, Remedy, combine

_DEEPEST = 8


@dataclass(frozen=True)
class Relocation:
    inquiry: Inquiry
    device: str
    anchors: tuple[Operand, ...]  # the operands that are on `device`
    depth: int = 0
    past_a_global: bool = False  # whether the trail has already passed through one

    def mend(self, stray: Operand) -> Remedy | None:
        parts = self._parts(stray)
        return _all(map(self.mend, parts)) if parts else self.at_source(stray) or self.at_use(stray)

    def _parts(self, stray: Operand) -> list[Operand]:
        """The strays in a container that is written out, such as `(h0, c0)`."""
        nodes = stray.node.values if isinstance(stray.node, ast.Dict) else getattr(stray.node, "elts", [])
        parts = (self.inquiry.forecast.operand(stray.site.at(getattr(n, "value", n) if isinstance(n, ast.Starred) else n)) for n in nodes)
        return [part for part in parts if self.is_astray(part.value)]

    def is_astray(self, value: object) -> bool:
        return bool(self.inquiry.placement.devices(value) - {self.device})

    def spell(self, site: Site, last_resort: bool = False) -> str | None:
        return spelling.device_at(self.inquiry, site, self.device, self.anchors, last_resort)

    def _is_too_precise(self, value: object) -> bool:
        placement = self.inquiry.placement
        return self.device.startswith("mps") and any(placement.ghost(one).dtype == "float64" for one in placement.leaves(value))

    # ---- Where it is used

    def at_use(self, stray: Operand) -> Remedy | None:
        device = self.spell(stray.site, last_resort=True)
        suffix, note = f".to({device})", ""
        if self._is_too_precise(stray.value):
            if not is_tensor(stray.value):
                return None
            suffix, note = f".float(){suffix}", "mps has no float64, so this computes in float32."
        try:
            if _is_plain_move(stray.node) and not note:
                edit = changes.replace_method(stray.site.document, stray.node, suffix[1:])  # type: ignore[arg-type]
            else:
                edit = spelling.converted(self.inquiry, stray.site, stray.value, suffix)
        except CannotEdit:
            return None
        base = self.inquiry.forecast.operand(stray.site.at(_base_of(stray.node)))
        return Remedy(
            "move-at-use",
            f"Move {{}} to {self.device} for this operation",
            edit,
            reason="An operation needs all its tensors on one device, and PyTorch does not move them for you.",
            culprits=[self.inquiry.row(stray, f"used in {stray.site.where}")],
            carriers=[self.inquiry.row(base)] if base.node is not stray.node and self.is_astray(base.value) else [],
            note=note,
        )

    # ---- Where it is made

    def at_source(self, stray: Operand) -> Remedy | None:
        if self.depth > _DEEPEST or self._is_too_precise(stray.value):
            return None
        deeper = replace(self, depth=self.depth + 1)
        try:
            if modules.is_weight(stray):
                return modules.mend(self.inquiry, stray, self.device, self.anchors)
            match stray.node:
                case ast.Name():
                    return deeper._variable(stray, stray.node.id)
                case ast.Attribute() if not is_tensor(self.inquiry.forecast.peek(stray.site.at(stray.node.value))):
                    return deeper._attribute(stray, stray.node)
                case ast.Call():
                    return deeper._call(stray, stray.node)
                case ast.Tuple() | ast.List() | ast.Dict():
                    return _all(map(deeper.at_source, self._parts(stray)))
                case ast.Subscript():
                    return deeper._item(stray, stray.node)
                case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.Attribute():
                    return deeper._inputs(stray, (n for n in ast.iter_child_nodes(stray.node) if isinstance(n, ast.expr)))
        except CannotEdit:
            pass
        return None

    def _inputs(self, stray: Operand, nodes: Iterable[ast.expr]) -> Remedy | None:
        """A result is on the device of its inputs, so move those, if every one of them is understood."""
        inputs = [self.inquiry.forecast.operand(stray.site.at(node)) for node in nodes]
        if not all(self.inquiry.placement.leaves(one.value) or _is_plain(self.inquiry, one) for one in inputs):
            return None
        strays = [one for one in inputs if self.is_astray(one.value)]
        # It may be float64 until a cast further out, and mps would refuse it.
        if self.device.startswith("mps") and any(self._copies_data(one) for one in strays):
            return None
        return _all(map(self.at_source, strays))

    def _copies_data(self, operand: Operand) -> bool:
        call = operand.node
        copies = isinstance(call, ast.Call) and syntax.called_name(call) in ("tensor", "as_tensor", "asarray")
        return copies and isinstance(call, ast.Call) and not syntax.keyword(call, "dtype") and not isinstance(call.args[0], ast.List)

    def _item(self, stray: Operand, node: ast.Subscript) -> Remedy | None:
        base = self.inquiry.forecast.operand(stray.site.at(node.value))
        if is_tensor(base.value):
            # A few rows are no reason to move a table that later cells may want where it is.
            if isinstance(node.value, ast.Name) and node.value.id not in base.site.scope.variables:
                found = self.inquiry.trail.bindings(node.value.id, base.site)
                is_local = found and all(one.scope.document is base.site.document for one in found)
            elif isinstance(node.value, ast.Attribute):
                is_local = is_module(self.inquiry.forecast.peek(base.site.at(node.value.value)))
            else:
                is_local = True
            return self.at_source(base) if is_local and not is_large(base.value) else None
        remedy = self.at_source(base) if read.length(base.value) <= 16 and isinstance(node.value, ast.Name) else None
        return remedy and self._carried(remedy, stray)

    def _call(self, stray: Operand, call: ast.Call) -> Remedy | None:
        forecast, name, owner = self.inquiry.forecast, syntax.called_name(call), syntax.receiver(call)
        document = stray.site.document
        if name in syntax.MOVES and owner:
            elsewhere = all(map(devices.is_accelerator, self.inquiry.placement.devices(stray.value)))
            if not _is_plain_move(call):
                return None if name != "to" else self._inputs(stray, [owner]) if self._only_casts(stray.site, call) else None
            if not elsewhere or not (device := self.spell(stray.site, last_resort=True)):
                return None  # it was sent to the CPU on purpose
            edit = changes.replace_method(document, call, f"to({device})")
            return self._made(stray, "move-at-source", f"Send {{}} to {self.device} instead", edit, "It was sent to another GPU.")
        if forecast.is_torch(stray.site) and name in torch_api.FACTORIES:
            return self._factory(stray, call)
        if forecast.is_torch(stray.site) and name in ("Parameter", "Variable") and call.args:
            inner = forecast.operand(stray.site.at(call.args[0]))
            return self.at_source(inner) or self._wrapped(inner)
        if name == "requires_grad_" and owner:
            inner = forecast.operand(stray.site.at(owner))
            return self.at_source(inner) or self._wrapped(inner)
        if owner and is_tensor(forecast.peek(stray.site.at(owner))):
            return self._inputs(stray, [owner, *syntax.arguments(call)])
        if forecast.is_torch(stray.site):
            return None if name in torch_api.CPU_MAKERS else self._inputs(stray, syntax.arguments(call))
        callee = forecast.operand(stray.site.at(call.func))
        if is_module(callee.value):
            return self._output(stray, callee, call)
        return self._returned(stray, call)

    def _only_casts(self, site: Site, call: ast.Call) -> bool:
        return all(type(self.inquiry.forecast.peek(site.at(one))) is torch.dtype for one in syntax.arguments(call))

    def _factory(self, stray: Operand, call: ast.Call) -> Remedy | None:
        if isinstance(given := syntax.keyword(call, "device"), ast.Attribute) and given.attr == "device":
            leader = self.inquiry.forecast.operand(stray.site.at(given.value))
            if is_tensor(leader.value):  # it follows another tensor, which may have been seen to already
                return self.at_source(leader) if self.is_astray(leader.value) else Remedy("", "")
        if syntax.keyword(call, "device", "generator", "out", "pin_memory") or not (device := self.spell(stray.site)):
            return None
        edit = changes.set_keyword(stray.site.document, call, "device", device)
        where = f"{device.removesuffix('.device')}'s device" if device.count(".") == 1 and device.endswith(".device") else self.device
        reason = f"{stray.site.document.brief(call.func)}() makes a CPU tensor unless it is given a device."
        return self._made(stray, "create-on-device", f"Create {{}} on {where}", edit, reason)

    def _wrapped(self, stray: Operand) -> Remedy | None:
        if self._is_too_precise(stray.value) or not (device := self.spell(stray.site)):
            return None
        edit = spelling.converted(self.inquiry, stray.site, stray.value, f".to({device})")
        reason = "A tensor stays where it was made until .to() makes a copy of it on another device."
        return self._made(stray, "move-at-source", f"Move {{}} to {self.device} from the start", edit, reason)

    def _made(self, stray: Operand, id: str, label: str, edit: list[changes.Change], reason: str) -> Remedy:
        return Remedy(id, label, edit, reason=reason, culprits=[self.inquiry.row(stray, f"made in {stray.site.where}")])

    def _output(self, stray: Operand, module: Operand, call: ast.Call) -> Remedy | None:
        """A whole model is running on the CPU, and only its output meets the accelerator."""
        if self.inquiry.placement.devices(module.value) != {"cpu"} or modules.is_kept_on_cpu(self.inquiry, module):
            return None
        inputs = [self.inquiry.forecast.operand(stray.site.at(node)) for node in syntax.arguments(call)]
        if not all(self.inquiry.placement.leaves(one.value) or _is_plain(self.inquiry, one) for one in inputs):
            return None
        moves = [self.mend(one) for one in inputs if self.is_astray(one.value)]
        return _all([modules.mend(self.inquiry, module, self.device, self.anchors), *moves]) if all(moves) else None

    def _returned(self, stray: Operand, call: ast.Call, index: int | None = None) -> Remedy | None:
        """Follow a call into the user's own function."""
        forecast = self.inquiry.forecast
        scope = forecast.enter(stray.site)
        if not scope or not isinstance(scope.function, ast.FunctionDef) or (scope.document.path and not stray.site.document.path):
            return None
        returns = [node for node in syntax.own_nodes(scope.function.body) if isinstance(node, ast.Return | ast.Yield) and node.value]
        if len(returns) != 1 or not readers.can_change_result(self.inquiry.trail, scope.function.name, stray.site):
            return None
        node = returns[0].value
        if index is not None:
            node = node.elts[index] if isinstance(node, ast.Tuple) and index < len(node.elts) else None
        if node is None:
            return None
        forecast.rehearse(scope)
        result = forecast.operand(Site(scope, node))
        return replace(self, anchors=()).at_source(result) if self.is_astray(result.value) else None

    # ---- Names

    def _variable(self, stray: Operand, name: str) -> Remedy | None:
        trail, site = self.inquiry.trail, stray.site
        is_global = name not in site.scope.variables
        if not trail.is_current(name, site) or (is_global and self.past_a_global):
            return None
        found = [one for one in trail.bindings(name, site) if not self._is_harmless(one)]
        if not found or (is_global and site.document.path and site.scope.function and self.depth > 1):
            return None
        onwards = replace(self, past_a_global=self.past_a_global or is_global)
        remedy = self._discarded_move(stray, found[0])
        if not remedy and all(readers.can_move(trail, one, name, site) for one in found):
            remedy = _all(onwards._binding(stray, one) for one in found)
        if not remedy:
            return None
        self.inquiry.moved.append(stray)
        if is_global and site.scope.real(name) is stray.value:
            remedy.steps.append(Move((Place(site.scope.namespace, name),), self.device))
        return remedy if all(one.is_parameter for one in found) else self._carried(remedy, stray)

    def _is_harmless(self, binding: Binding) -> bool:
        """Such as `hidden = None` before a loop."""
        function, caller = binding.scope.function, binding.scope.caller
        if isinstance(binding.target, ast.arg) and function and caller:
            name = binding.target.arg
            given = binding.scope.passed.get(name) or syntax.defaults(function).get(name)
            is_rebound = any(bindings_in(binding.scope, ast.walk(function), name))
            return bool(is_rebound and given and self.inquiry.forecast.peek(caller.at(given)) is None)
        return isinstance(binding.value, ast.Constant)

    def _carried(self, remedy: Remedy, stray: Operand) -> Remedy:
        """Give a nameless cause the name that it is bound to; or else list the name as one that it passed through."""
        if not remedy.culprits:
            return remedy
        if any("(" in one.name for one in remedy.culprits):
            remedy.culprits = [self.inquiry.row(stray, remedy.culprits[0].detail)]
        elif all(one.name != stray.site.text for one in remedy.culprits):
            remedy.carriers.insert(0, self.inquiry.row(stray, f"comes from {remedy.culprits[0].name}"))
        return remedy

    def _discarded_move(self, stray: Operand, binding: Binding) -> Remedy | None:
        """`x.to(device)` on a line of its own: Tensor.to returns a copy, which was thrown away."""
        if _is_trainable(stray.value):
            return None
        for site in readers.discarded_moves(self.inquiry.trail, stray.site, binding):
            result = self.inquiry.forecast.peek(site)
            if self.inquiry.placement.devices(result, scalars=True) == {self.device}:
                edit = changes.surround(site.document, site.node, f"{stray.site.text} = ", "")
                reason = f"{site.text} returns a moved copy and leaves {stray.site.text} as it was."
                culprit = self.inquiry.row(stray, f"its copy is thrown away in {site.where}")
                return Remedy("keep-moved-tensor", "Assign the moved tensor back to {}", edit, reason=reason, culprits=[culprit])
        return None

    def _binding(self, stray: Operand, binding: Binding) -> Remedy | None:
        if binding.is_parameter:
            return self._parameter(stray, binding)
        if binding.value:
            value = Operand(binding.site.at(binding.value), stray.value)
            if self._is_already_there(value):
                return None  # so something else has moved it since
            if remedy := self.at_source(value):
                return remedy
            if _is_trainable(stray.value) or syntax.called_name(binding.value) in syntax.MOVES:
                return None
            remedy = self._wrapped(value)
            return remedy and replace(remedy, culprits=[self.inquiry.row(stray, f"made in {binding.site.where}")])
        if isinstance(loop := binding.binder, ast.For | ast.AsyncFor):
            reason = "Batches come from their loader on the CPU, and each has to be moved."
            return self._unpacked(stray, binding, loop.target, loop.iter) or self._rebound(stray, binding, loop.body[0], "move-batch", reason)
        if isinstance(line := binding.binder, ast.Assign):
            return self._unpacked(stray, binding, line.targets[0], line.value) or self._rebound(stray, binding, line, "move-at-source", after=True)
        return None

    def _unpacked(self, stray: Operand, binding: Binding, pattern: ast.expr, source: ast.expr) -> Remedy | None:
        """`x, y = get_batch()`, or `for x, y in batches()`."""
        if not isinstance(pattern, ast.Tuple) or not isinstance(source, ast.Call):
            return None
        index = next((index for index, part in enumerate(pattern.elts) if part is binding.target), None)
        return None if index is None else self._returned(Operand(binding.site.at(source), stray.value), source, index)

    def _is_already_there(self, value: Operand) -> bool:
        placed = syntax.called_name(value.node) in syntax.MOVES or (isinstance(value.node, ast.Call) and syntax.keyword(value.node, "device"))
        follows = ".device" in value.site.text and syntax.root_name(value.node) == "torch" and "self.device" not in value.site.text
        return bool(placed) and not follows and not self.is_astray(self.inquiry.forecast.peek(value.site))

    def _rebound(self, stray: Operand, binding: Binding, beside: ast.stmt, id: str, reason: str = "", after: bool = False) -> Remedy | None:
        """Add the line `x = x.to(device)`."""
        site, name = binding.site.at(beside), stray.site.text
        if _is_trainable(stray.value) or not (device := self.spell(site)):
            return None
        head, tail = spelling.conversion(self.inquiry, site, stray.value, f".to({device})")
        edit = (changes.insert_after if after else changes.insert_before)(site.document, beside, f"{name} = {head}{name}{tail}")
        reason = reason or "A tensor stays where it was made until .to() makes a copy of it on another device."
        culprit = self.inquiry.row(stray, f"set in {binding.site.where}")
        return Remedy(id, f"Move {{}} to {self.device}", edit, reason=reason, culprits=[culprit])

    def _parameter(self, stray: Operand, binding: Binding) -> Remedy | None:
        for argument in self._arguments_holding(stray, binding):
            beside = tuple(self.inquiry.forecast.operand(argument.site.at(node)) for node in _beside(argument))
            at_call = replace(self, anchors=beside)
            is_global = isinstance(argument.node, ast.Name) and argument.node.id not in argument.site.scope.variables
            if _is_trainable(stray.value):  # the function would get a copy, which has no gradient of its own
                return at_call.at_source(argument)
            if not is_global and (remedy := self._on_entry(stray, binding)):
                return remedy
            if remedy := at_call.at_source(argument) or self._on_entry(stray, binding) or at_call.mend(argument):
                self.inquiry.moved += [] if is_tensor(argument.value) else [argument.value]
                return remedy
        return self._on_entry(stray, binding)

    def _on_entry(self, stray: Operand, binding: Binding) -> Remedy | None:
        """A function that moves other things, or has more callers to come, is the place to move its argument."""
        function, trail = binding.binder, self.inquiry.trail
        if not isinstance(function, ast.FunctionDef) or function.name == "forward" or binding.scope.document.path:
            return None
        first = function.body[min(ast.get_docstring(function) is not None, len(function.body) - 1)]
        moves = any(syntax.called_name(node) in ("to", "cuda") for node in ast.walk(function))
        calls = list(readers.calls_of(trail, function.name, stray.site))
        more_to_come = len(calls) > 1 and not any(trail.has_run(call) for call in calls if not call.scope.function)
        suits = (moves or more_to_come) and first.lineno > function.lineno
        return self._rebound(stray, binding, first, "move-at-source") if suits else None

    def _arguments_holding(self, stray: Operand, binding: Binding) -> Iterator[Operand]:
        caller, forecast = binding.scope.caller, self.inquiry.forecast
        if not caller or not isinstance(caller.node, ast.Call):
            return
        if given := binding.scope.passed.get(stray.site.text):
            yield Operand(caller.at(given), stray.value)
            return
        # Through `**batch`, a decorator or a library's wrapper, it is still the same object.
        wanted = set(map(id, self.inquiry.placement.leaves(stray.value)))
        arguments = [forecast.operand(caller.at(node)) for node in syntax.arguments(caller.node)]
        yield from (one for one in arguments if not is_module(one.value) and wanted & set(map(id, self.inquiry.placement.leaves(one.value))))

    # ---- Attributes

    def _attribute(self, stray: Operand, node: ast.Attribute) -> Remedy | None:
        forecast, trail = self.inquiry.forecast, self.inquiry.trail
        owner = forecast.operand(stray.site.at(node.value))
        if read.attribute(owner.value, node.attr) is not stray.value or read.is_a(owner.value, ModuleType):
            return None
        found = [one for one in trail.attribute_bindings(owner.value, node.attr) if not isinstance(one.value, ast.Constant)]
        reads = [one for one in readers.attribute_reads(trail, node.attr, stray.site) if one.node is not node]
        if not found or any(readers.needs_host(trail, one) for one in reads):
            return None
        remedy = self._discarded_move(stray, found[0])
        if not remedy and read.is_a(owner.value, torch.nn.Module):
            remedy = modules.register(self.inquiry, stray.site, owner.value, node.attr, self.device)
            if remedy:
                return remedy
        if not remedy:
            alongside = [one for one in reads if any(one.scope.function is b.scope.function for b in found)]
            if all(readers.is_indifferent(trail, one) for one in alongside):
                remedy = _all(replace(self, anchors=())._binding(stray, one) if one.value else None for one in found)
        if not remedy:
            return None
        remedy.steps.append(Move((Place(owner.value, read.Field(node.attr), stray.site.text),), self.device))
        self.inquiry.moved.append(stray)
        return self._carried(remedy, stray)


def _all(remedies: Iterable[Remedy | None]) -> Remedy | None:
    """All of them as one, or nothing if any is missing."""
    found = []
    for remedy in remedies:
        if remedy is None:
            return None
        found.append(remedy)
    return combine(found)


def is_large(value: object) -> bool:
    """A dataset, as opposed to a table of constants."""
    return read.is_a(value, torch.Tensor) and tensors.size_of(value) > 32 * 2**20


def _is_trainable(value: Any) -> bool:
    return read.is_a(value, torch.Tensor) and tensors.is_trainable(value)


def _is_plain_move(node: ast.expr) -> bool:
    """A move that does nothing else, unlike `.to(torch.half)`."""
    if not isinstance(node, ast.Call) or not syntax.receiver(node) or node.keywords:
        return False
    name = syntax.called_name(node)
    names_a_device = len(node.args) == 1 and any(word in ast.unparse(node.args[0]).lower() for word in ("dev", "cuda", "cpu"))
    return name in syntax.MOVES and (name != "to" or names_a_device)


def _is_plain(inquiry: Inquiry, operand: Operand) -> bool:
    """Whether an operand is surely no tensor and no array: a number, a shape, a dtype."""
    if operand.value is not read.UNKNOWN and not read.is_a(operand.value, tuple):
        return type(operand.value) in (*read.ATOMS, torch.dtype) or read.is_a(operand.value, ModuleType)
    match node := operand.node:
        case ast.Attribute(attr=name) | ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if name in _NUMBERS:
            return True
        case ast.Call() if syntax.root_name(node) in ("math", "np"):
            parts = syntax.arguments(node)
        case ast.BinOp() | ast.UnaryOp() | ast.Tuple() | ast.Subscript():
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        case _:
            return False
    return all(_is_plain(inquiry, inquiry.forecast.operand(operand.site.at(part))) for part in parts)


_NUMBERS = torch_api.DESCRIPTIONS | {"len", "int", "float", "item"}


def _base_of(node: ast.expr) -> ast.expr:
    """`data` for `data[i].view(-1)`."""
    while inner := node.value if isinstance(node, ast.Subscript) else syntax.receiver(node):
        node = inner
    return node


def _beside(argument: Operand) -> list[ast.expr]:
    call = next(part for part in argument.site.document.lineage(argument.node) if part is not argument.node and isinstance(part, ast.Call))
    return [node for node in (call.func, *syntax.arguments(call)) if node is not argument.node]
