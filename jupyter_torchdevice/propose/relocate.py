"""Bring a stray tensor to the device: where it is made if that is safe, and otherwise where it is used."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import ModuleType

import torch

from ..live import devices, read, tensors
from ..locate import readers, torch_api
from ..locate.moves import is_kept_on_cpu
from ..locate.scopes import Site
from ..locate.values import Operand, is_module, is_tensor
from ..source import changes, syntax
from ..source.changes import CannotEdit
from . import modules, names
from .conversions import converted
from .destination import device_at, device_or_literal
from .plan import Inquiry, Remedy, all_of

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
        return all_of(map(self.mend, parts)) if parts else self.at_source(stray) or self.at_use(stray)

    def _parts(self, stray: Operand) -> list[Operand]:
        """The strays in a container that is written out, such as `(h0, c0)`."""
        nodes = stray.node.values if isinstance(stray.node, ast.Dict) else getattr(stray.node, "elts", [])
        parts = (
            self.inquiry.forecast.operand(stray.site.at(getattr(n, "value", n) if isinstance(n, ast.Starred) else n))
            for n in nodes
        )
        return [part for part in parts if self.is_astray(part.value)]

    def is_astray(self, value: object) -> bool:
        return bool(self.inquiry.placement.devices(value) - {self.device})

    def spell(self, site: Site) -> str | None:
        return device_at(self.inquiry, site, self.device, self.anchors)

    def spell_anyhow(self, site: Site) -> str:
        return device_or_literal(self.inquiry, site, self.device, self.anchors)

    def _is_too_precise(self, value: object) -> bool:
        placement = self.inquiry.placement
        return self.device.startswith("mps") and any(
            placement.ghost(one).dtype == "float64" for one in placement.leaves(value)
        )

    # ---- Where it is used

    def at_use(self, stray: Operand) -> Remedy | None:
        cast, note = "", ""
        if self._is_too_precise(stray.value):
            if not is_tensor(stray.value):
                return None
            cast, note = ".float()", "mps has no float64, so this computes in float32."
        try:
            suffix = f"{cast}.to({self.spell_anyhow(stray.site)})"
            if _is_plain_move(stray.node) and not note:
                edit = changes.replace_method(stray.site.document, stray.node, suffix[1:])  # type: ignore[arg-type]
            else:
                edit = converted(self.inquiry, stray.site, stray.value, suffix)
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
                    return names.variable(deeper, stray, stray.node.id)
                case ast.Attribute() if not is_tensor(self.inquiry.forecast.peek(stray.site.at(stray.node.value))):
                    return names.attribute(deeper, stray, stray.node)
                case ast.Call():
                    return deeper._call(stray, stray.node)
                case ast.Tuple() | ast.List() | ast.Dict():
                    return all_of(map(deeper.at_source, self._parts(stray)))
                case ast.Subscript():
                    return deeper._item(stray, stray.node)
                case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.Attribute():
                    return deeper._inputs(
                        stray, (n for n in ast.iter_child_nodes(stray.node) if isinstance(n, ast.expr))
                    )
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
        return all_of(map(self.at_source, strays))

    def _copies_data(self, operand: Operand) -> bool:
        call = operand.node
        copies = isinstance(call, ast.Call) and syntax.called_name(call) in ("tensor", "as_tensor", "asarray")
        return (
            copies
            and isinstance(call, ast.Call)
            and not syntax.keyword(call, "dtype")
            and not isinstance(call.args[0], ast.List)
        )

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
        remedy = self.at_source(base) if read.length(base.value) <= 16 and syntax.is_path(node.value) else None
        return remedy and names.carried(self, remedy, stray)

    def _call(self, stray: Operand, call: ast.Call) -> Remedy | None:
        forecast, name, owner = self.inquiry.forecast, syntax.called_name(call), syntax.receiver(call)
        document = stray.site.document
        if name in syntax.MOVES and owner:
            elsewhere = all(map(devices.is_accelerator, self.inquiry.placement.devices(stray.value)))
            if not _is_plain_move(call):
                return (
                    None
                    if name != "to"
                    else self._inputs(stray, [owner])
                    if self._only_casts(stray.site, call)
                    else None
                )
            if not elsewhere:
                return None  # it was sent to the CPU on purpose
            edit = changes.replace_method(document, call, f"to({self.spell_anyhow(stray.site)})")
            return self._made(
                stray, "move-at-source", f"Send {{}} to {self.device} instead", edit, "It was sent to another GPU."
            )
        if forecast.is_torch(stray.site) and name in torch_api.FACTORIES:
            return self._factory(stray, call)
        if forecast.is_torch(stray.site) and name in ("Parameter", "Variable") and call.args:
            inner = forecast.operand(stray.site.at(call.args[0]))
            return self.at_source(inner) or self.wrapped(inner)
        if name == "requires_grad_" and owner:
            inner = forecast.operand(stray.site.at(owner))
            return self.at_source(inner) or self.wrapped(inner)
        if owner and is_tensor(forecast.peek(stray.site.at(owner))):
            return self._inputs(stray, [owner, *syntax.arguments(call)])
        if forecast.is_torch(stray.site):
            return None if name in torch_api.CPU_MAKERS else self._inputs(stray, syntax.arguments(call))
        callee = forecast.operand(stray.site.at(call.func))
        if is_module(callee.value):
            return self._output(stray, callee, call)
        return self.returned(stray, call)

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
        where = (
            f"{device.removesuffix('.device')}'s device"
            if device.count(".") == 1 and device.endswith(".device")
            else self.device
        )
        reason = f"{stray.site.document.brief(call.func)}() makes a CPU tensor unless it is given a device."
        return self._made(stray, "create-on-device", f"Create {{}} on {where}", edit, reason)

    def wrapped(self, stray: Operand) -> Remedy | None:
        if self._is_too_precise(stray.value) or not (device := self.spell(stray.site)):
            return None
        edit = converted(self.inquiry, stray.site, stray.value, f".to({device})")
        reason = "A tensor stays where it was made until .to() makes a copy of it on another device."
        return self._made(stray, "move-at-source", f"Move {{}} to {self.device} from the start", edit, reason)

    def _made(self, stray: Operand, id: str, label: str, edit: list[changes.Change], reason: str) -> Remedy:
        return Remedy(id, label, edit, reason=reason, culprits=[self.inquiry.row(stray, f"made in {stray.site.where}")])

    def _output(self, stray: Operand, module: Operand, call: ast.Call) -> Remedy | None:
        """A whole model is running on the CPU, and only its output meets the accelerator."""
        if self.inquiry.placement.devices(module.value) != {"cpu"} or is_kept_on_cpu(self.inquiry.trail, module):
            return None
        inputs = [self.inquiry.forecast.operand(stray.site.at(node)) for node in syntax.arguments(call)]
        if not all(self.inquiry.placement.leaves(one.value) or _is_plain(self.inquiry, one) for one in inputs):
            return None
        moves = [self.mend(one) for one in inputs if self.is_astray(one.value)]
        return all_of([modules.mend(self.inquiry, module, self.device, self.anchors), *moves]) if all(moves) else None

    def returned(self, stray: Operand, call: ast.Call, index: int | None = None) -> Remedy | None:
        """Follow a call into the user's own function."""
        forecast = self.inquiry.forecast
        scope = forecast.enter(stray.site)
        if (
            not scope
            or not isinstance(scope.function, ast.FunctionDef)
            or (scope.document.path and not stray.site.document.path)
        ):
            return None
        returns = [
            node
            for node in syntax.own_nodes(scope.function.body)
            if isinstance(node, ast.Return | ast.Yield) and node.value
        ]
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


def is_large(value: object) -> bool:
    """A dataset, as opposed to a table of constants."""
    return read.is_a(value, torch.Tensor) and tensors.size_of(value) > 32 * 2**20


def _is_plain_move(node: ast.expr) -> bool:
    """A move that does nothing else, unlike `.to(torch.half)`."""
    if not isinstance(node, ast.Call) or not syntax.receiver(node) or node.keywords:
        return False
    name = syntax.called_name(node)
    names_a_device = len(node.args) == 1 and any(
        word in ast.unparse(node.args[0]).lower() for word in ("dev", "cuda", "cpu")
    )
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
