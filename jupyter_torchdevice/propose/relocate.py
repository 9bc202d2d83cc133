"""Bring a stray tensor to the device: where it is made if that is safe, and otherwise where it is used."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..locate import readers, torch_api
from ..locate.moves import is_kept_on_cpu
from ..locate.scopes import Site
from ..locate.values import Operand, is_module, is_tensor
from ..runtime.live import devices, read
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from . import attributes, misdirected, modules, names
from .conversions import can_be_rebuilt, converted
from .destination import device_at, device_or_literal
from .expressions import is_large, is_plain_move, is_understood, may_be_float64, names_behind
from .plan import Inquiry, Remedy, all_of
from .rebinding import STAYS_PUT

_DEEPEST = 8


@dataclass(frozen=True)
class Relocation:
    inquiry: Inquiry
    device: str
    anchors: tuple[Operand, ...]  # the operands that are on `device`
    depth: int = 0
    past_a_global: bool = False  # whether the trail has already passed through one
    in_a_result: bool = False  # whether it has gone into a function by way of its `return`

    def mend(self, stray: Operand) -> Remedy | None:
        parts = self._parts(stray)
        return all_of(map(self.mend, parts)) if parts else self.at_source(stray) or self.at_use(stray)

    def _parts(self, stray: Operand) -> list[Operand]:
        """The strays in a container that is written out, such as `(h0, c0)`."""
        nodes = syntax.items_of(stray.node) or getattr(stray.node, "elts", [])
        parts = (self.inquiry.operand(stray.site, syntax.unstarred(node)) for node in nodes)
        return [part for part in parts if self.is_astray(part.value)]

    def is_astray(self, value: object) -> bool:
        return bool(self.inquiry.placement.devices(value) - {self.device})

    def spell(self, site: Site) -> str | None:
        return device_at(self.inquiry, site, self.device, self.anchors)

    def spell_anyhow(self, site: Site) -> str:
        return device_or_literal(self.inquiry, site, self.device, self.anchors)

    def _is_too_precise(self, value: object) -> bool:
        placement = self.inquiry.placement
        dtypes = (placement.ghost(one).dtype for one in placement.leaves(value))
        return devices.lacks_float64(self.device) and "float64" in dtypes

    # ---- Where it is used

    def at_use(self, stray: Operand) -> Remedy | None:
        site, needs_cast = stray.site, self._is_too_precise(stray.value)
        if needs_cast and not is_tensor(stray.value):
            return None
        try:
            move = f"to({self.spell_anyhow(site)})"
            if site.call and is_plain_move(site.call) and not needs_cast:
                edit = changes.replace_method(site.document, site.call, move)
            else:
                edit = converted(self.inquiry, site, stray.value, f".float().{move}" if needs_cast else f".{move}")
        except CannotEdit:
            return None
        return Remedy(
            "move-at-use",
            f"Move {{}} to {self.device} for this operation",
            edit,
            reason="An operation needs all its tensors on one device, and PyTorch does not move them for you.",
            culprits=[self.inquiry.row(stray, f"used in {site.where}")],
            carriers=names_behind(self.inquiry, stray),
            note="mps has no float64, so this computes in float32." if needs_cast else "",
        )

    # ---- Where it is made

    def at_source(self, stray: Operand) -> Remedy | None:
        if self.depth > _DEEPEST or self._is_too_precise(stray.value):
            return None
        deeper = replace(self, depth=self.depth + 1)
        try:
            if modules.is_weight(self.inquiry, stray):
                return modules.mend(self.inquiry, stray, self.device, self.anchors)
            match node := stray.node:
                case ast.Name():
                    return names.variable(deeper, stray, node.id)
                case ast.Attribute() if not is_tensor(self.inquiry.value(stray.site, node.value)):
                    return attributes.attribute(deeper, stray, node)
                case _ if parts := self._parts(stray):
                    return all_of(map(deeper.at_source, parts))
                case ast.Call() if owner := syntax.moved_by(node):
                    return misdirected.by_a_move(deeper, stray, node, owner)
                case ast.Call():
                    return deeper._call(stray, node)
                case ast.Subscript():
                    return deeper._item(stray, node)
                case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.Attribute():
                    return deeper.inputs(stray, syntax.subexpressions(node))
        except CannotEdit:
            pass
        return None

    def _stray_inputs(self, result: Operand, nodes: Iterable[ast.expr]) -> list[Operand] | None:
        """None unless every input is understood."""
        inputs = [self.inquiry.operand(result.site, node) for node in nodes]
        if not all(is_understood(self.inquiry, one) for one in inputs):
            return None
        return [one for one in inputs if self.is_astray(one.value)]

    def inputs(self, stray: Operand, nodes: Iterable[ast.expr]) -> Remedy | None:
        """A result is on the device of its inputs, so move those."""
        inputs = self._stray_inputs(stray, nodes)
        # One may be float64 until a cast further out.
        if not inputs or (devices.lacks_float64(self.device) and any(may_be_float64(one.node) for one in inputs)):
            return None
        return all_of(map(self.at_source, inputs))

    def _item(self, stray: Operand, node: ast.Subscript) -> Remedy | None:
        base = self.inquiry.operand(stray.site, node.value)
        if is_tensor(base.value):
            # A few rows are no reason to move a table that later cells may want where it is.
            return self.at_source(base) if self._is_local(base) and not is_large(base.value) else None
        remedy = self.at_source(base) if read.length(base.value) <= 16 and syntax.is_path(node.value) else None
        return remedy and names.carried(self, remedy, stray)

    def _is_local(self, table: Operand) -> bool:
        """Whether it belongs to this function, this module or this cell."""
        match node := table.node:
            case ast.Name() if node.id not in table.site.scope.variables:
                found = self.inquiry.trail.bindings(node.id, table.site)
                return {one.scope.document for one in found} == {table.site.document}
            case ast.Attribute():
                return is_module(self.inquiry.value(table.site, node.value))
        return True

    def _call(self, stray: Operand, call: ast.Call) -> Remedy | None:
        site, name, owner = stray.site, syntax.called_name(call), syntax.receiver(call)
        is_torch = self.inquiry.forecast.is_torch(site)
        if is_torch and name in torch_api.FACTORIES:
            return self._factory(stray, call)
        if is_torch and name in ("Parameter", "Variable") and call.args:
            return self._leaf(self.inquiry.operand(site, call.args[0]))
        if name == "requires_grad_" and owner:
            return self._leaf(self.inquiry.operand(site, owner))
        if owner and (method := torch_api.cast_through_cpu(call)):
            return misdirected.by_a_cast(self, stray, call, self.inquiry.operand(site, owner), method)
        if name == "defaultdict" and isinstance(maker := syntax.argument(call, 0), ast.Lambda):
            return self.at_source(self.inquiry.forecast.operand(self.inquiry.trail.site(site.document, maker.body)))
        if owner and is_tensor(self.inquiry.value(site, owner)):
            return self.inputs(stray, [owner, *syntax.arguments(call)])
        if is_torch:
            return None if name in torch_api.CPU_MAKERS else self.inputs(stray, syntax.arguments(call))
        callee = self.inquiry.operand(site, call.func)
        return self._output(stray, callee, call) if is_module(callee.value) else self.returned(stray)

    def _leaf(self, data: Operand) -> Remedy | None:
        """Move the data before it is made trainable: a moved copy of a trainable tensor gets no gradient."""
        return self.at_source(data) or self.wrapped(data)

    def _factory(self, stray: Operand, call: ast.Call) -> Remedy | None:
        if isinstance(given := syntax.keyword(call, "device"), ast.Attribute) and given.attr == "device":
            leader = self.inquiry.operand(stray.site, given.value)
            if is_tensor(leader.value):  # it follows another tensor, which may have been seen to already
                return self.at_source(leader) if self.is_astray(leader.value) else Remedy.needless()
        if syntax.keyword(call, "device", "generator", "out", "pin_memory") or not (device := self.spell(stray.site)):
            return None
        edit = changes.set_keyword(stray.site.document, call, "device", device)
        lender, _, attribute = device.partition(".")
        where = f"{lender}'s device" if attribute == "device" else self.device
        reason = f"{stray.site.document.brief(call.func)}() makes a CPU tensor unless it is given a device."
        return self.made(stray, "create-on-device", f"Create {{}} on {where}", edit, reason)

    def wrapped(self, stray: Operand) -> Remedy | None:
        """Add `.to(device)` to the expression that makes it."""
        if self._is_too_precise(stray.value) or not can_be_rebuilt(stray.value):
            return None
        if not (device := self.spell(stray.site)):
            return None
        edit = converted(self.inquiry, stray.site, stray.value, f".to({device})")
        return self.made(stray, "move-at-source", f"Move {{}} to {self.device} from the start", edit, STAYS_PUT)

    def made(self, stray: Operand, id: str, label: str, edit: list[Change], reason: str) -> Remedy:
        return Remedy(id, label, edit, reason=reason, culprits=[self.inquiry.row(stray, f"made in {stray.site.where}")])

    def _output(self, stray: Operand, module: Operand, call: ast.Call) -> Remedy | None:
        """A whole model is running on the CPU, and only its output meets the accelerator."""
        if self.inquiry.placement.devices(module.value) != {"cpu"} or is_kept_on_cpu(self.inquiry.trail, module):
            return None
        if (inputs := self._stray_inputs(stray, syntax.arguments(call))) is None:
            return None
        moves = [self.mend(one) for one in inputs]
        return all_of([modules.mend(self.inquiry, module, self.device, self.anchors), *moves]) if all(moves) else None

    def returned(self, stray: Operand, index: int | None = None) -> Remedy | None:
        """Follow a call into the user's own function. `index` picks one item of the tuple that it returns."""
        forecast, call = self.inquiry.forecast, stray.site
        scope = forecast.enter(call)
        if not scope or not isinstance(scope.function, ast.FunctionDef):
            return None
        if scope.document.path and not call.document.path:  # the notebook is the better place for an edit
            return None
        results = syntax.results(scope.function)
        if len(results) != 1 or not readers.can_change_result(self.inquiry.trail, scope.name, call):
            return None
        node = results[0]
        if index is not None:
            if not isinstance(node, ast.Tuple) or index >= len(node.elts):
                return None
            node = node.elts[index]
        forecast.rehearse(scope)
        result = forecast.operand(Site(scope, node))
        return replace(self, anchors=(), in_a_result=True).at_source(result) if self.is_astray(result.value) else None
