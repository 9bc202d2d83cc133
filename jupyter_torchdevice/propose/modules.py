"""Bring a stray module to the device: where it is made if that is safe, and otherwise just before its use."""

import ast
from collections import OrderedDict
from dataclasses import dataclass
from itertools import takewhile

import torch

from ..locate import readers
from ..locate.bindings import Binding
from ..locate.holders import Holder, holder_of, roots
from ..locate.moves import bindings_of, is_moved_in_source, is_sent_to_cpu, moves_in_source
from ..locate.scopes import Site
from ..locate.values import Operand
from ..runtime.libraries import accelerate
from ..runtime.live import read, tensors
from ..runtime.live.census import parts_on
from ..source import changes, syntax
from ..source.changes import Change
from . import optimizers
from .destination import device_at, device_or_literal
from .plan import Inquiry, Remedy, all_of, combine
from .reach import line_for, moving, moving_siblings
from .registering import register

_NEVER_MOVED = "A module's weights start on the CPU, and stay there until .to() is called on it."
_ADDED_LATE = "It was added after the rest of the model had been moved, and a new layer starts on the CPU."
_MOST_PARTS = 3  # with more of a model's parts astray, one line moves the whole of it


def is_weight(inquiry: Inquiry, operand: Operand) -> bool:
    """Whether it is a parameter or a buffer of some module, which should move as a whole."""
    could_be = read.is_a(operand.value, torch.nn.Parameter) or isinstance(operand.node, ast.Attribute)
    holder = holder_of(operand.value, operand.site) if could_be and read.is_a(operand.value, torch.Tensor) else None
    if not holder or not read.is_a(holder.owner, torch.nn.Module):
        return False
    if not any(weight is operand.value for _, weight in tensors.weights(holder.owner)):
        return False
    # A buffer that a method keeps replacing would not stay where it was moved to.
    setters = (one.scope for one in bindings_of(inquiry.trail, holder))
    is_replaced = any(scope.self_name and scope.name != "__init__" for scope in setters)
    return not (is_replaced and is_moved_in_source(inquiry.trail, holder.parent))


def mend(inquiry: Inquiry, stray: Operand, device: str, anchors: tuple[Operand, ...] = ()) -> Remedy | None:
    """`stray` is a module with weights on the CPU, or one of those weights."""
    if accelerate.is_unmovable(stray.value):
        return None
    move = _ModuleMove(inquiry, stray.site, device, anchors)
    if not (holder := holder_of(stray.value, stray.site)):
        return move.not_yet_made(stray) or move.at_use(stray)
    if len(inquiry.placement.devices(stray.value, scalars=True)) == 1:
        return move.part(holder) or move.at_use(stray)
    parts = _parts_on_cpu(inquiry, holder)
    return move.before_use(holder) if len(parts) > _MOST_PARTS else combine(filter(None, map(move.part, parts)))


@dataclass(frozen=True)
class _ModuleMove:
    inquiry: Inquiry
    use: Site
    device: str
    anchors: tuple[Operand, ...]

    def not_yet_made(self, stray: Operand) -> Remedy | None:
        """A temporary, or a module that the cell makes further down."""
        site = stray.site
        if isinstance(site.node, ast.Name):
            found = self.inquiry.trail.bindings(site.node.id, site)
            if len(found) != 1 or not found[0].value:
                return None
            site = found[0].site.at(found[0].value)
        return self._appended(stray, site, site.call) if site.call else None

    def at_use(self, stray: Operand) -> Remedy | None:
        """`layer.to(device)(x)`, for a layer that no line of its own can reach. It moves in place, and only once."""
        if not isinstance(call := stray.site.parent, ast.Call) or call.func is not stray.node:
            return None
        return self._appended(stray, stray.site, stray.node)

    def _appended(self, stray: Operand, site: Site, node: ast.expr) -> Remedy:
        edit = changes.append(site.document, node, self._to(site))
        self.inquiry.moved.append(stray.value)
        return Remedy("move-module", self._label, edit, reason=_NEVER_MOVED, culprits=[self.inquiry.row(stray)])

    def part(self, stray: Holder) -> Remedy | None:
        """Move the largest module around the stray that is wholly astray, and register the lists that `.to()` skips."""
        remedies: list[Remedy | None] = []
        whole: Holder | None = stray
        for outer in stray.outwards():
            if _is_plain_group(outer) and read.is_a(outer.owner, torch.nn.Module):
                remedies.append(register(self.inquiry, self.use, outer.owner, outer.steps[-1].name, self.device, outer))
                whole = None  # the list now goes where its owner does
            elif _is_plain_group(outer) and outer.steps and _is_plain_group(outer.parent):
                continue  # a group within a group
            elif not self._is_astray(outer.value) or (not whole and self._is_sent_without_weights(outer)):
                break
            else:
                whole = outer
        if whole and all(remedies):
            whole = whole.parent if read.is_a(whole.value, torch.Tensor) else whole
            remedy = self._with_siblings(whole) or self._at_birth(self._model_never_moved(whole) or whole)
            remedies.append(remedy or self.before_use(self._with_other_strays(whole)))
        return all_of(remedies)

    def _is_astray(self, value: object) -> bool:
        is_movable = read.is_a(value, torch.nn.Module) and not accelerate.is_unmovable(value)
        return is_movable and self.device not in self.inquiry.placement.devices(value, scalars=True)

    def _is_sent_without_weights(self, module: Holder) -> bool:
        """All its layers were in a plain list, so the user's `.to()` had nothing to move."""
        return not self.inquiry.placement.leaves(module.value) and is_moved_in_source(self.inquiry.trail, module)

    def _model_never_moved(self, layer: Holder) -> Holder | None:
        """The model that made this layer and says nothing of devices. Its other parts were moved before it got them."""
        found, trail = bindings_of(self.inquiry.trail, layer), self.inquiry.trail
        if not read.is_a(layer.owner, torch.nn.Module) or [one.scope.name for one in found] != ["__init__"]:
            return None
        if any(map(syntax.places_anything, found[0].scope.body)) or is_moved_in_source(trail, layer.parent):
            return None
        is_simple = self.inquiry.placement.devices(layer.owner, scalars=True) == {"cpu", self.device}
        return layer.parent if is_simple and not accelerate.is_unmovable(layer.owner) else None

    def _with_other_strays(self, part: Holder) -> Holder:
        """The whole model, if more of it is on the CPU than this part, and none of it is there on purpose."""
        models = list(takewhile(lambda one: read.is_a(one.value, torch.nn.Module), part.outwards()))
        if not models or accelerate.is_unmovable(models[-1].value):
            return part
        if self.inquiry.placement.devices(models[-1].value, scalars=True) != {"cpu", self.device}:
            return part
        strays = _parts_on_cpu(self.inquiry, models[-1])
        has_others = any(one.steps[: len(part.steps)] != part.steps for one in strays)
        is_deliberate = any(is_sent_to_cpu(self.inquiry.trail, one) for one in strays)
        return models[-1] if has_others and not is_deliberate else part

    def _at_birth(self, module: Holder) -> Remedy | None:
        """Add `.to(device)` to the call that makes it."""
        trail = self.inquiry.trail
        found = bindings_of(trail, module)
        if len(found) != 1 or not isinstance(call := found[0].value, ast.Call) or any(moves_in_source(trail, module)):
            return None
        site = found[0].site.at(call)
        is_in_model = read.is_a(module.owner, torch.nn.Module)
        if is_in_model and site.scope.name == "__init__" and is_moved_in_source(trail, module.parent):
            return None  # that move took it along, so it has gone astray since
        if (site.document.path and not self.use.document.path) or self._has_served_on_cpu(module, found[0]):
            return None
        if not (device := device_at(self.inquiry, site, self.device)):
            return None
        is_late = is_in_model and site.scope.name != "__init__"
        edit = changes.append(site.document, call, f".to({device})")
        remedy = self._remedy(module, edit, _ADDED_LATE if is_late else _NEVER_MOVED, f"made in {site.where}")
        remedy.steps += moving_siblings(self.device, module.owner, module.steps[-1].name, found) if module.steps else []
        return remedy

    def _has_served_on_cpu(self, module: Holder, birth: Binding) -> bool:
        """If so, moving it from the start would change what has run."""
        if module.steps:
            has_trained = any(tensors.gradient_of(one) is not None for _, one in tensors.weights(module.value))
            return has_trained and birth.scope.name != "__init__"
        weights = {id(one) for _, one in tensors.weights(module.value) if tensors.device_of(one) == "cpu"}

        def shares_weights(other: object) -> bool:
            is_other_model = other is not module.value and read.is_a(other, torch.nn.Module)
            return is_other_model and any(id(one) in weights for one in self.inquiry.placement.leaves(other))

        if readers.has_served(self.inquiry.trail, shares_weights, since=birth.site):
            return True
        uses = (root.mention for root in roots(self.use) if root.variable == module.variable)
        return not all(readers.can_move(self.inquiry.trail, birth, module.variable, use) for use in uses)

    def before_use(self, module: Holder) -> Remedy | None:
        """Add the line `model.to(device)`, which leaves all that came before as it was."""
        if not module.can_be_written or _is_bound_in_a_comprehension(self.inquiry, module):
            return None
        site = line_for(self.inquiry, module)
        lines = [module.name + self._to(site), *optimizers.following(self.inquiry, site, module.value, self.device)]
        if lines[0] in map(site.document.text_of, site.document.statements_before(site.statement)[-1:]):
            return None  # that line is there already, so it is no cure
        reason = _NEVER_MOVED
        if tensors.is_learner(module.objects[0]):
            reason = "fastai moves a Learner's model to the device only when a fit or a prediction starts."
        elif any(moves_in_source(self.inquiry.trail, module)):
            reason = "It was last moved to the CPU, and has stayed there."
        return self._remedy(module, changes.insert_before(site.document, site.statement, *lines), reason)

    def _with_siblings(self, module: Holder) -> Remedy | None:
        """For one of a plain list or dict of models, none of which has been moved."""
        if not module.steps or not _is_plain_group(group := module.parent) or not group.can_be_written:
            return None
        members = [group.step_to(key, member) for key, member in read.entries(group.value)]
        are_models = all(read.is_a(one.value, torch.nn.Module) for one in members)
        if not are_models or any(self.inquiry.placement.devices(one.value) - {"cpu"} for one in members):
            return None
        site = line_for(self.inquiry, group)
        name = "module" if site.scope.real("module") is read.UNKNOWN else "each_module"
        values = f"{group.name}.values()" if read.is_a(group.value, dict) else group.name
        loop = f"for {name} in {values}:", f"    {name}{self._to(site)}"
        self.inquiry.moved += [one.value for one in members]
        return Remedy(
            "move-module",
            self._label,
            changes.insert_before(site.document, site.statement, *loop),
            moving(self.device, *members),
            reason=_NEVER_MOVED,
            culprits=[self.inquiry.culprit(group.name, group.value)],
        )

    @property
    def _label(self) -> str:
        return f"Move {{}} to {self.device}"

    def _to(self, site: Site) -> str:
        return f".to({device_or_literal(self.inquiry, site, self.device, self.anchors)})"

    def _remedy(self, module: Holder, edit: list[Change], reason: str, detail: str = "") -> Remedy:
        culprit = self.inquiry.culprit(module.name, module.value, detail)
        self.inquiry.moved.append(module.value)
        return Remedy("move-module", self._label, edit, moving(self.device, module), reason=reason, culprits=[culprit])


def _parts_on_cpu(inquiry: Inquiry, model: Holder) -> list[Holder]:
    placed = [(path, inquiry.placement.device(weight)) for path, weight in tensors.weights(model.value)]
    return [model.along(path) for path in parts_on("cpu", placed)]


def _is_bound_in_a_comprehension(inquiry: Inquiry, module: Holder) -> bool:
    found = inquiry.trail.bindings(module.variable, module.site)
    return any(isinstance(one.binder, ast.comprehension) for one in found)


def _is_plain_group(holder: Holder) -> bool:
    return type(holder.value) in (list, tuple, dict, OrderedDict)
