"""Put a plan's transfers into words: the fix's id and label, the reason, and the objects at fault."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...flow.graph import Flow, Operation
from ...flow.values import Crossing, Object, Tensor, Value, is_module, submodules
from ...model.diagnosis import Culprit, Fix
from ...model.wording import listing
from ...placement.plan import Plan
from ...placement.transfer import Transfer, Wording
from ...source import syntax
from ...source.site import Site
from .context import around
from .culprits import call_and_place, culprit, culprits_on, last_move

_STAYS_PUT = "A tensor stays where it was made until .to() makes a copy of it on another device."
NEVER_MOVED = "A module's weights start on the CPU, and stay there until .to() is called on it."
_MOST_IN_A_LABEL, _MOST_CARRIERS = 3, 60
_VERBS = {
    **dict.fromkeys(("factory", "construction"), "made"),
    **dict.fromkeys(("before", "optimizer"), "used"),
    "rebind": "set",
    "discarded": "its copy is thrown away",
}


def fix_of(plan: Plan, needed: list[Transfer] | None = None) -> Fix:
    """Return one fix for all of a plan. The first of the `needed` transfers leads it, and gives it its id."""
    transfers = list({id(transfer): transfer for transfer in [*(needed or ()), *plan.transfers]}.values())
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for rewrite in plan.rewrites if not needed else ():
        groups[rewrite.id, _verbatim(rewrite.label)] = []
    for transfer in transfers:
        groups[wording_of(transfer)[:2]].append(name_of(transfer))
    for rewrite in plan.rewrites:
        groups.setdefault((rewrite.id, _verbatim(rewrite.label)), [])
    first, *others = [label.format(listing(names)) for (_, label), names in groups.items()]
    titles = [first, *(title[0].lower() + title[1:] for title in others)]
    if len(titles) > _MOST_IN_A_LABEL:
        rest = sum(len(names) or 1 for names in list(groups.values())[_MOST_IN_A_LABEL - 1 :])
        titles[_MOST_IN_A_LABEL - 1 :] = [f"and {rest} more edits"]
    notes = [rewrite.note for rewrite in plan.rewrites] + [transfer.note for transfer in transfers]
    note = " ".join(dict.fromkeys(filter(None, notes)))
    lost = " and ".join(rewrite.irreversible for rewrite in plan.rewrites if rewrite.irreversible)
    fix_id, _ = next(iter(groups))
    program = plan.after.program.led_by(needed[0].crossing.site) if needed else plan.after.program
    return Fix(fix_id, "; ".join(titles), program, plan.actions, note=note, irreversible=lost)


def _verbatim(text: str) -> str:
    """Escape text for a label, which is a format string."""
    return text.replace("{", "{{").replace("}", "}}")


def wording_of(transfer: Transfer) -> Wording:
    """Return the fix's id, the label and the reason for a transfer."""
    if transfer.wording:
        return transfer.wording
    crossing, device = transfer.crossing, transfer.device
    site, to = crossing.site, f"Move {{}} to {device}"
    if device == "cpu":
        if transfer.for_host:
            return Wording("copy-to-host", "Copy {} to the CPU for NumPy", "")
        reason = "This part of the work is kept on the CPU, so what comes from the accelerator has to be copied there."
        return Wording("copy-to-cpu", "Copy {} to the CPU for this operation", reason)
    match crossing.way:
        case "factory" if site.call:
            lender, _, attribute = transfer.device_text.partition(".")
            reason = f"{site.at(site.call.func).text}() makes a CPU tensor unless it is given a device."
            where = f"{lender}'s device" if attribute == "device" and lender.isidentifier() else device
            return Wording("create-on-device", f"Create {{}} on {where}", reason)
        case "discarded":
            reason = f"{site.text} returns a moved copy and leaves {crossing.name} as it was."
            return Wording("keep-moved-tensor", "Assign the moved tensor back to {}", reason)
        case "cast" if site.call:
            reason = f"{site.at(site.call.args[0]).text} is a type of CPU tensor, so a cast to it is also a move."
            return Wording("cast-on-device", "Cast {} without moving it", reason)
        case "default" if site.call:
            called = _verbatim(site.at(site.call.func).text)
            reason = f"{called}() takes the device as `{crossing.name}`, and without it leaves the data on the CPU."
            return Wording("pass-device", f"Tell {called}() to use {device}", reason)
        case "retarget":
            return Wording(
                "move-at-source", f"Send {{}} to {device} instead", f"The code sends it to {crossing.source.device}."
            )
        case "optimizer":
            reason = "Moving a model leaves its optimizer's state behind. Loading that state again brings it along."
            return Wording("move-optimizer-state", "Bring {} to its parameters", reason)
    if is_module(crossing.subject):
        return Wording("move-module", to, NEVER_MOVED)
    if crossing.way == "rebind" and isinstance(site.statement, ast.For):
        return Wording("move-batch", to, "Batches come from their loader on the CPU, and each has to be moved.")
    if crossing.way in ("rebind", "before") or _target(site) or isinstance(site.parent, ast.Return):
        return Wording("move-at-source", to, _STAYS_PUT)
    reason = "An operation needs all its tensors on one device, and PyTorch does not move them for you."
    return Wording("move-at-use", f"{to} for this operation", reason)


def reason_for(flow: Flow, transfer: Transfer) -> str:
    """Say why a transfer is needed. For a model, name the call that last moved it."""
    wording, crossing = wording_of(transfer), transfer.crossing
    if wording.id != "move-module" or type(module := crossing.subject) is not Object:
        return wording.reason
    move = last_move(flow, module)
    if module.moved_by:
        return module.moved_by + (f" Its last move was by {call_and_place(move.site)}." if move else "")
    if move:
        call, moved = call_and_place(move.site), move.source and move.source.value
        if move.device == "cpu":
            return f"Its last move was to the CPU, by {call}."
        if was_moved_too_late(flow, transfer):
            return f"It was moved only later, by {call}. What was made from its weights before stayed on the CPU."
        if moved is module and crossing.time < move.time:
            return wording.reason
        if moved in submodules(module)[1:]:
            return f"Only a part of it was moved, by {call}."
        return f"The model was moved by {call}. Weights that are added or replaced after that start on the CPU."
    if isinstance(_target(crossing.site), ast.Attribute) and not crossing.frame.owner:
        return "It was added after the rest of the model had been moved, and a new layer starts on the CPU."
    return "It was last moved to the CPU, and has stayed there." if module.was_away else wording.reason


def was_moved_too_late(flow: Flow, transfer: Transfer) -> bool:
    """Whether a transfer is of a model that the program moves itself, but only after something was made from it."""
    crossing = transfer.crossing
    move = last_move(flow, module) if type(module := crossing.subject) is Object and is_module(module) else None
    if not move or not move.source or move.source.value is not module or move.device == "cpu":
        return False
    # In a loop, the trace may not tell which of several models was moved.
    is_one_of_many = any(isinstance(part, ast.For | syntax.Comprehension) for part in around(crossing.site))
    return crossing.way != "buffer" and crossing.time < move.time and not is_one_of_many


def _target(site: Site) -> ast.expr | None:
    """Return what an expression is assigned to, once the methods that are chained to it have been called."""
    node: ast.AST = site.node
    for part in site.document.lineage(site.node):
        parent = site.document.parent(part)
        match parent:
            case ast.Assign([target, *_]) | ast.AnnAssign(target) | ast.NamedExpr(target):
                pairs = zip(syntax.items_of(target), syntax.items_of(part), strict=False)
                return next((name for name, value in pairs if value is node), target)
            case ast.Attribute() | ast.Subscript() | ast.Tuple() | ast.BinOp() if not isinstance(site.node, ast.Name):
                node = part if isinstance(parent, ast.Tuple) else parent
            case ast.Call() if parent.func is part or syntax.called_name(parent) in ("Variable", "Parameter"):
                node = parent
            case _:
                return None
    return None


def name_of(transfer: Transfer) -> str:
    """Return the name by which the user knows what a transfer moves."""
    crossing = transfer.crossing
    if crossing.way == "optimizer":
        return f"{crossing.name}.state"
    if crossing.way in ("rebind", "before", "discarded"):
        return crossing.name
    target = _target(crossing.site) if transfer.device != "cpu" and not transfer.wording else None
    if not target and crossing.kept_by and transfer.device != "cpu" and not syntax.is_path(crossing.site.node):
        target = next(iter(getattr(crossing.site.statement, "targets", ())), None)  # it is a part of what is assigned
    return crossing.site.at(target).text if target and syntax.is_path(target) else crossing.site.text


def _moved_value(transfer: Transfer) -> Value:
    """Return the tensor, the container or the module that a transfer moves."""
    return transfer.crossing.source if transfer.crossing.way == "buffer" else transfer.crossing.subject


def misplaced_rows(flow: Flow, transfer: Transfer) -> list[Culprit]:
    """Return rows for just what a transfer takes to another device, which may be a few layers of a model."""
    return culprits_on(flow, name_of(transfer), _moved_value(transfer), transfer.crossing.source.device)


def upstream(flow: Flow, operations: list[Operation]) -> list[Crossing]:
    """Return the crossings on the way to these operations, nearest first."""
    nodes = flow.upstream(operand.tensor.node for operation in operations for operand in operation.operands)
    order = {node: position for position, node in enumerate(nodes)}
    crossings = (crossing for crossing in flow.crossings if crossing.target in order)
    return sorted(crossings, key=lambda crossing: order[crossing.target])


def needed_by(plan: Plan, failed: list[Operation]) -> tuple[list[Transfer], list[Culprit]]:
    """Return the transfers that the failed operations need, and rows for their objects under all their names."""
    flow = plan.before.flow
    way_there = upstream(flow, failed)
    sites = {crossing.site: position for position, crossing in enumerate(way_there)}
    needed = sorted(
        (transfer for transfer in plan.transfers if transfer.crossing.site in sites),
        key=lambda transfer: sites[transfer.crossing.site],
    )
    needed = sorted(needed[:4], key=lambda transfer: transfer.crossing.time) + needed[4:] or plan.transfers[:1]
    rows = [_culprit(flow, transfer) for transfer in needed]
    return needed, [*rows, *_aliases(needed, rows), *_carriers(flow, way_there, needed)] if rows else []


def _aliases(needed: list[Transfer], rows: list[Culprit]) -> Iterator[Culprit]:
    """Yield two more names for a tensor in the middle of an assignment: its own text, and the variable assigned."""
    for transfer, row in zip(needed, rows, strict=True):
        site = transfer.crossing.site
        if transfer.crossing.way in ("factory", "expression") and transfer.device != "cpu" and not _is_all_of_it(site):
            targets = [
                site.at(target).text for target in getattr(site.statement, "targets", ()) if syntax.is_path(target)
            ]
            yield from (replace(row, name=name) for name in [site.text, *targets[:1]])


def _is_all_of_it(site: Site) -> bool:
    value: ast.AST | None = getattr(site.statement, "value", None)
    while value and value is not site.node:
        value = syntax.receiver(value)
    return value is not None


def _culprit(flow: Flow, transfer: Transfer) -> Culprit:
    crossing = transfer.crossing
    is_made = transfer.wording or (_target(crossing.site) and transfer.device != "cpu")
    detail = f"{_VERBS.get(crossing.way, 'made' if is_made else 'used')} in {crossing.site.where}"
    device = None if was_moved_too_late(flow, transfer) else crossing.source.device
    return culprit(flow, name_of(transfer), _moved_value(transfer), detail, device)


def _carriers(flow: Flow, way_there: list[Crossing], needed: list[Transfer]) -> Iterator[Culprit]:
    """Yield rows for the variables that a misplaced tensor has passed through, outermost call first."""
    is_for_the_cpu = needed[0].device == "cpu" and not needed[0].for_host
    home = needed[0].crossing.source.device
    homes = {home, "cpu"} if is_for_the_cpu else {home}
    uses = (
        crossing
        for crossing in way_there[:_MOST_CARRIERS]
        if crossing.source.device in homes and _is_a_named_use(crossing)
    )
    for use in sorted(uses, key=lambda use: use.frame.depth):
        yield culprit(flow, use.site.text, use.subject, f"used in {use.site.where}", use.source.device)


def _is_a_named_use(crossing: Crossing) -> bool:
    is_use = crossing.way in ("each", "expression") or (type(crossing.subject) is Tensor and crossing.way != "before")
    return is_use and isinstance(crossing.site.node, ast.Name | ast.Attribute | ast.Subscript)
