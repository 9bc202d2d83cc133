"""Bring a stray module, or an optimizer's state, to the device."""

import ast

import torch

from .. import private
from ..apply.move import Move
from ..apply.places import Place
from ..apply.transaction import Step
from ..diagnosis import Culprit
from ..libraries import fastai
from ..live import read, tensors
from ..live.census import parts_on
from ..live.read import Field
from ..locate import readers
from ..locate.holders import Holder, holder_of, roots
from ..locate.moves import bindings_of, is_moved_in_source, moves_in_source
from ..locate.scopes import Site
from ..locate.values import Operand
from ..source import changes
from . import destination
from .plan import Inquiry, Remedy, combine
from .registering import register

_NEVER_MOVED = "A module's weights start on the CPU, and stay there until .to() is called on it."


def is_offloaded(module: torch.nn.Module) -> bool:
    return any(private.OFFLOAD_HOOK in read.fields(part) for _, part in tensors.submodules(module))


def is_unmovable(module: object) -> bool:
    """Offloaded by accelerate, or with no weights to move."""
    if not read.is_a(module, torch.nn.Module):
        return False
    return is_offloaded(module) or any(tensors.device_of(weight) == "meta" for _, weight in tensors.weights(module))


def is_weight(operand: Operand) -> bool:
    """Whether it is a parameter or a buffer of some module, which should move as a whole."""
    could_be = read.is_a(operand.value, torch.nn.Parameter) or isinstance(operand.node, ast.Attribute)
    holder = holder_of(operand.value, operand.site) if could_be and read.is_a(operand.value, torch.Tensor) else None
    owner = holder.objects[-2] if holder and holder.steps else None
    return read.is_a(owner, torch.nn.Module) and any(weight is operand.value for _, weight in tensors.weights(owner))


def mend(inquiry: Inquiry, stray: Operand, device: str, anchors: tuple[Operand, ...]) -> Remedy | None:
    """`stray` is a module with weights on the CPU, or one of those weights."""
    if is_unmovable(stray.value):
        return None
    if not (holder := holder_of(stray.value, stray.site)):
        return _not_yet_made(inquiry, stray, device, anchors)
    homes = inquiry.placement.devices(stray.value, scalars=True)
    if len(homes) == 1:
        return _unit(inquiry, holder, stray.site, device, anchors)
    placed = [(path, inquiry.placement.device(weight)) for path, weight in tensors.weights(stray.value)]
    parts = [_extended(holder, path) for path in parts_on("cpu", placed)]
    if len(parts) > 3:
        return _moved_before_use(inquiry, holder, device, anchors)
    return combine(filter(None, (_unit(inquiry, part, stray.site, device, anchors) for part in parts)))


def _extended(holder: Holder, path: tensors.Path) -> Holder:
    for step in path:
        assert isinstance(step, Field)
        holder = holder.step_to(step, read.attribute(holder.value, step.name))
    return holder


def _not_yet_made(inquiry: Inquiry, stray: Operand, device: str, anchors: tuple[Operand, ...]) -> Remedy | None:
    """A temporary, or a module that the cell makes further down."""
    site = stray.site
    if isinstance(site.node, ast.Name):
        found = inquiry.trail.bindings(site.node.id, site)
        if len(found) != 1 or not found[0].value:
            return None
        site = found[0].site.at(found[0].value)
    if not isinstance(site.node, ast.Call):
        return None
    edit = changes.append(
        site.document, site.node, f".to({destination.device_or_literal(inquiry, site, device, anchors)})"
    )
    inquiry.moved.append(stray.value)
    return Remedy("move-module", f"Move {{}} to {device}", edit, reason=_NEVER_MOVED, culprits=[inquiry.row(stray)])


def _unit(inquiry: Inquiry, holder: Holder, use: Site, device: str, anchors: tuple[Operand, ...]) -> Remedy | None:
    """Move the largest module around the stray that is wholly astray, registering on the way what `.to()` skips."""
    remedies = []
    depth = unit = len(holder.steps)
    while depth:
        depth -= 1
        outer = holder.objects[depth]
        if not read.is_a(outer, torch.nn.Module):
            if type(outer) in (list, tuple, dict) and depth and read.is_a(holder.objects[depth - 1], torch.nn.Module):
                layers = holder.up_to(depth)
                if not (remedy := register(inquiry, use, layers.objects[-2], layers.steps[-1].name, device, layers)):
                    return None
                remedies.append(remedy)
                unit = -1
                continue
            break
        if device in inquiry.placement.devices(outer, scalars=True) or is_unmovable(outer):
            break
        if (
            unit == -1
            and not inquiry.placement.leaves(outer)
            and is_moved_in_source(inquiry.trail, holder.up_to(depth))
        ):
            break
        unit = depth
    if unit >= 0:
        if read.is_a(holder.objects[unit], torch.Tensor):
            unit -= 1
        whole = holder.up_to(unit)
        if remedy := _moved_with_siblings(inquiry, whole, device, anchors):
            return combine([*remedies, remedy])
        if not (
            remedy := _moved_at_birth(inquiry, whole, use, device, anchors)
            or _moved_before_use(inquiry, whole, device, anchors)
        ):
            return None
        remedies.append(remedy)
    return combine(remedies)


def _place(holder: Holder) -> Place | None:
    if not holder.steps:
        return Place(holder.site.scope.namespace, holder.variable) if holder.is_global else None
    step = holder.steps[-1]
    return (
        Place(holder.objects[-2], step, holder.name)
        if holder.is_global and (type(step) is Field or type(step) in (int, str))
        else None
    )


def _moving(
    inquiry: Inquiry, holder: Holder, device: str, edit: list[changes.Change], reason: str, detail: str
) -> Remedy:
    place = _place(holder)
    culprit = inquiry.culprit(holder.name, holder.value, detail)
    inquiry.moved.append(holder.value)
    return Remedy(
        "move-module", f"Move {{}} to {device}", edit, [Move((place,), device)] if place else [], reason, [culprit]
    )


def _moved_at_birth(
    inquiry: Inquiry, holder: Holder, use: Site, device: str, anchors: tuple[Operand, ...]
) -> Remedy | None:
    found = bindings_of(inquiry.trail, holder)
    if len(found) != 1 or not isinstance(found[0].value, ast.Call) or any(moves_in_source(inquiry.trail, holder)):
        return None
    site = found[0].site.at(found[0].value)
    in_init = getattr(site.scope.function, "name", "") == "__init__"
    if site.document.path and not use.document.path:
        return None
    for root in roots(use) if not holder.steps else ():
        if root.variable == holder.variable and not readers.can_move(
            inquiry.trail, found[0], holder.variable, _mention(root)
        ):
            return None
    if holder.steps and not in_init and _has_been_used(holder):
        return None
    if not (spelled := destination.device_at(inquiry, site, device)):
        return None
    after_move = holder.steps and read.is_a(holder.objects[-2], torch.nn.Module) and not in_init
    reason = (
        "It was added after the rest of the model had been moved, and a new layer starts on the CPU."
        if after_move
        else _NEVER_MOVED
    )
    return _moving(
        inquiry,
        holder,
        device,
        changes.append(site.document, found[0].value, f".to({spelled})"),
        reason,
        f"made in {site.where}",
    )


def _mention(root: Holder) -> Site:
    nodes = (node for node in ast.walk(root.site.node) if isinstance(node, ast.Name) and node.id == root.variable)
    return root.site.at(next(nodes, root.site.node))


def _has_been_used(holder: Holder) -> bool:
    """Whether it has trained where it is, so that moving it from the start would change what has run."""
    return any(tensors.gradient_of(weight) is not None for _, weight in tensors.weights(holder.value))


def _moved_before_use(inquiry: Inquiry, holder: Holder, device: str, anchors: tuple[Operand, ...]) -> Remedy | None:
    """Add the line `model.to(device)`, which leaves all that came before as it was."""
    if not holder.can_be_written:
        return None
    site = line_for(inquiry, holder)
    lines = [f"{holder.name}.to({destination.device_or_literal(inquiry, site, device, anchors)})"]
    weights = {id(weight) for _, weight in tensors.weights(holder.value)}
    for name, value in site.scope.namespace.items():
        if read.is_a(value, torch.optim.Optimizer) and name[0] != "_":
            own = [state[key] for parameter, state, key in tensors.optimizer_state(value) if id(parameter) in weights]
            if any(tensors.device_of(one) != device for one in own):
                lines.append(f"{name}.load_state_dict({name}.state_dict())")
                inquiry.moved += own
    reason = _NEVER_MOVED
    if fastai.is_learner(holder.objects[0]):
        reason = "fastai moves a Learner's model to the device only when a fit or a prediction starts."
    elif any(moves_in_source(inquiry.trail, holder)):
        reason = "It was last moved to the CPU, and has stayed there."
    return _moving(inquiry, holder, device, changes.insert_before(site.document, site.node, *lines), reason, "")  # type: ignore[arg-type]


def _moved_with_siblings(inquiry: Inquiry, holder: Holder, device: str, anchors: tuple[Operand, ...]) -> Remedy | None:
    """One of a plain list or dict of models, none of which has been moved."""
    group = holder.up_to(len(holder.steps) - 1) if holder.steps else None
    if not group or type(group.value) not in (list, tuple, dict) or not group.can_be_written:
        return None
    members = [group.step_to(key, member) for key, member in read.entries(group.value)]
    if not all(
        read.is_a(one.value, torch.nn.Module) and inquiry.placement.devices(one.value) <= {"cpu"} for one in members
    ):
        return None
    site = line_for(inquiry, group)
    name = "module" if site.scope.real("module") is read.UNKNOWN else "each_module"
    lines = (
        f"for {name} in {group.name}{'.values()' if type(group.value) is dict else ''}:",
        f"    {name}.to({destination.device_or_literal(inquiry, site, device, anchors)})",
    )
    inquiry.moved += [one.value for one in members]
    steps: list[Step] = [Move(places, device)] if (places := tuple(filter(None, map(_place, members)))) else []
    edit = changes.insert_before(site.document, site.statement, *lines)
    return Remedy(
        "move-module", f"Move {{}} to {device}", edit, steps, _NEVER_MOVED, [inquiry.culprit(group.name, group.value)]
    )


def line_for(inquiry: Inquiry, holder: Holder) -> Site:
    """The statement before which a line about `holder` can go: outside all loops that do not bind it."""
    site = holder.site
    binders = {one.target for one in inquiry.trail.bindings(holder.variable, site) if not one.is_parameter}
    statement = site.statement
    for part in site.document.lineage(site.statement):
        if part is site.scope.function or not binders.isdisjoint(ast.walk(part)):
            break
        statement = part if isinstance(part, ast.stmt) else statement
    return site.at(statement)


def rehome_optimizer(inquiry: Inquiry, optimizer: Operand) -> Remedy | None:
    """State that was made while the parameters were on another device."""
    placement = inquiry.placement
    homes = (
        (placement.device(one), placement.device(state[key]))
        for one, state, key in tensors.optimizer_state(optimizer.value)
    )
    left = [(home, actual) for home, actual in homes if home != actual]
    holder = holder_of(optimizer.value, optimizer.site) if left else None
    if not holder or not holder.can_be_written or not read.is_a(optimizer.value, torch.optim.Optimizer):
        return None
    site, place = line_for(inquiry, holder), _place(holder)
    edit = changes.insert_before(
        site.document, site.statement, f"{holder.name}.load_state_dict({holder.name}.state_dict())"
    )
    return Remedy(
        "move-optimizer-state",
        "Bring {} to its parameters",
        edit,
        [Move((place,), left[0][0])] if place else [],
        "Moving a model leaves its optimizer's state behind. Loading that state again brings it along.",
        [Culprit(f"{holder.name}.state", left[0][1], read.type_name(optimizer.value))],
    )
