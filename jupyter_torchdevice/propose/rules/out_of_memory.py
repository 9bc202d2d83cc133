"""`out-of-memory`: who holds the device's memory, and how to need less of it."""

import ast
import math
import re
from collections.abc import Iterator
from typing import Any

import torch

from ... import namespace
from ...apply.move import Move
from ...apply.places import Place
from ...apply.steps import Convert, Release
from ...devicemap import DeviceMap, Row, format_bytes
from ...diagnosis import Culprit
from ...live import devices, read, tensors
from ...locate.holders import roots
from ...locate.scopes import Site
from ...source import changes, syntax
from .. import loaders, spelling, weights
from ..plan import Finding, Inquiry, Remedy, listing
from ..rerun import Replay

_UNITS = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30}


def examine(inquiry: Inquiry) -> Finding:
    message = inquiry.failure.message
    held = namespace.map_of(namespace.current_shell(), first=sorted(syntax.names_in(inquiry.failure.cell.parsed or ast.Pass())))
    index = re.search(r"GPU +(\d+)", message)
    device = f"{devices.kind_of(devices.best())}:{index[1] if index else 0}"
    wanted = _size(r"(?:Tried to allocate|Invalid buffer size:)", message)
    free = held.memory[device].free if device in held.memory else 0
    short = max(wanted - free, 1)

    rows = [row for row in held.rows if row.bytes.get(device)]
    rows.sort(key=lambda row: -row.bytes[device])
    sized = [(row.bytes[device], Culprit(row.name, device, row.description, format_bytes(row.bytes[device]))) for row in rows]
    graphs = list(_kept_graphs(inquiry))
    sized += [(held.unnamed(device), remedy.culprits[0]) for remedy in graphs]
    if old := inquiry.failure.held_before.get(device, 0):
        sized.append((old, Culprit("the previous traceback", device, "frames", format_bytes(old))))
    culprits = [culprit for _, culprit in sorted(sized, key=lambda pair: -pair[0])]

    release, enough = _release(inquiry, rows, device, old, short)
    times = max(math.ceil(math.log2(wanted / free)), 1) if 0 < free < wanted else 1
    savings = [*graphs, _no_grad(inquiry), _old_value(inquiry, held, device, short), loaders.halve_batches(inquiry, min(times, 4))]
    ordered = [release, *savings] if enough else [*savings, release]
    remedies = [one for one in (*ordered, _park(inquiry, rows, device, short)) if one]
    asked = f" for {format_bytes(wanted)} more" if wanted else ""
    used = held.memory[device].used if device in held.memory else 0
    if sized and max(size for size, _ in sized) * 4 >= used:
        most, why = f" {culprits[0].name} holds the most.", "These hold its memory, largest first."
    else:
        most, why = "", "Variables hold little of its memory. The rest went to this cell's own work."
    return Finding(f"{device} has no room{asked}.{most}", why, culprits, remedies[:3])


def _size(lead: str, message: str) -> int:
    found = re.search(rf"{lead} ([\d.]+) (\w)", message)
    return int(float(found[1]) * _UNITS.get(found[2].lower(), 1)) if found else 0


def _release(inquiry: Inquiry, rows: list[Row], device: str, traceback_bytes: int, short: int) -> tuple[Remedy | None, bool]:
    """What only IPython's history holds, and whether that is enough."""
    history = [row for row in rows if re.match(r"Out\[\d+\]", row.name)]
    if not (size := sum(row.bytes[device] for row in history) + traceback_bytes):
        return None, False
    numbers = tuple({int(row.name[4 : row.name.index("]")]) for row in history})
    what = listing([*(f"Out[{number}]" for number in sorted(numbers)), *(["the old traceback"] if traceback_bytes else [])])
    label = f"Release {format_bytes(size)} that only {what} held"
    # The failed cell's frames are released as well, so what it had got so far is needed again.
    return Remedy("release-history", label, [], [Release(numbers)], button="Release history", irreversible=what), size >= short


def _kept_graphs(inquiry: Inquiry) -> Iterator[Remedy]:
    """`losses.append(loss)` and `total += loss` keep every step's graph alive."""
    seen = set()
    for root in roots(inquiry.failure.sites[-1]) if inquiry.failure.sites else ():
        leaves = [] if read.is_a(root.value, torch.nn.Module) else inquiry.placement.leaves(root.value)
        if id(root.value) in seen or all(tensors.fact(leaf, "is_leaf") for leaf in leaves):
            continue
        seen.add(id(root.value))
        places = [(one.document, one.node) for one in inquiry.dependencies.upstream] if root.is_global else [(root.site.document, root.site.scope.function)]
        additions = [(document, added) for document, code in places if code for added in _added_to(root.variable, code)]
        if not additions or _feeds_backward(inquiry, {root.variable}, root.site):
            continue
        edit = [change for document, added in additions for change in changes.append(document, added, ".detach()")]
        steps = [Convert(Place(root.site.scope.namespace, root.variable), _detached)] if root.is_global else []
        culprit = inquiry.culprit(root.name, root.value, "keeps the graph of every step")
        yield Remedy("detach", "Keep only the values in {}, without their graphs", edit, list(steps), culprits=[culprit], irreversible="the graphs")


def _added_to(name: str, code: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(code):
        match node:
            case ast.Call(func=ast.Attribute(attr="append"), args=[added]) | ast.AugAssign(op=ast.Add(), value=added):
                target = node.func if isinstance(node, ast.Call) else node.target
                if syntax.root_name(target) == name and not isinstance(added, ast.Tuple | ast.Dict | ast.List) and ".item()" not in ast.unparse(added):
                    yield added


def _detached(value: Any) -> Any:
    if type(value) is dict:
        return {key: _detached(part) for key, part in value.items()}
    if type(value) is list:
        return [_detached(part) for part in value]
    return value.detach() if read.is_a(value, torch.Tensor) else value


def _feeds_backward(inquiry: Inquiry, names: set[str], site: Site) -> bool:
    """Whether anything made from these names has `backward` called on it, here or in a caller."""
    for outer in site.stack():
        code = [outer.scope.function] if outer.scope.function else [one for cell in inquiry.trail.cells[inquiry.trail.cells.index(outer.document):] for one in cell.statements] if outer.document in inquiry.trail.cells else outer.document.statements
        nodes = [node for root in code for node in ast.walk(root)]
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AugAssign) and names & syntax.names_in(node.value) and ".item()" not in ast.unparse(node.value):
                names |= syntax.names_in(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        if any(syntax.called_name(node) in ("backward", "grad") and names & syntax.names_in(node) for node in nodes):
            return True
        caller = outer.scope.caller
        if not caller or not any(isinstance(node, ast.Return) and names & syntax.names_in(node) for node in nodes):
            return False
        if not isinstance(caller.statement, ast.Assign):
            return "backward" in caller.document.text_of(caller.statement)
        names = syntax.names_in(caller.statement.targets[0])
    return False


def _no_grad(inquiry: Inquiry) -> Remedy | None:
    """Inference that records a graph for a backward pass which never comes."""
    top, sites = inquiry.failure.top, inquiry.failure.sites
    if not top or not torch.is_grad_enabled():
        return None
    around = (part for site in sites for part in site.document.lineage(site.node))
    guards = [guard for part in around for guard in (*getattr(part, "items", ()), *getattr(part, "decorator_list", ()))]
    if any(re.search("no_grad|inference_mode", ast.unparse(guard)) for guard in guards):
        return None
    statement = top.outermost_statement()
    model = weights.model_at_stake(inquiry)
    records = model and any(tensors.fact(weight, "requires_grad") for weight in inquiry.placement.leaves(model.value))
    calls_model = any(frame.f_code.co_name == "forward" for frame in inquiry.failure.frames)
    written = {syntax.root_name(node) for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store) or syntax.called_name(node) == "append"}
    differentiates = Replay(inquiry, top).trains([statement]) or any("grad(" in site.document.text_of(site.outermost_statement()) for site in sites)
    if not (records and calls_model) or differentiates or _feeds_backward(inquiry, written, top):
        return None
    context, edit = spelling.qualified(top.at(statement), "torch.no_grad")
    edit += changes.put_under(top.document, statement, f"with {context}():")
    steps = [step for remedy in _kept_graphs(inquiry) for step in remedy.steps]
    return Remedy("no-grad", "Run this without recording gradients, since nothing here trains", edit, steps)


def _old_value(inquiry: Inquiry, held: DeviceMap, device: str, short: int) -> Remedy | None:
    """`x = ...` needs room for the new x while the old one is still there."""
    top = inquiry.failure.top
    statement = top and top.outermost_statement()
    if not top or not isinstance(statement, ast.Assign) or not isinstance(target := statement.targets[0], ast.Name):
        return None
    size = sum(row.bytes.get(device, 0) for row in held.rows if row.name == target.id and row.role == "tensor")
    if size < short or target.id in syntax.names_in(statement.value):
        return None
    edit = changes.insert_before(top.document, statement, f"{target.id} = None")
    step = Convert(Place(top.scope.namespace, target.id), lambda _: None)
    return Remedy("delete-variable", f"Drop the old {target.id} before making the new one", edit, [step], button=f"Delete the old {target.id}", irreversible=f"the old {target.id}")


def _park(inquiry: Inquiry, rows: list[Row], device: str, short: int) -> Remedy | None:
    """Make room by moving what this cell does not need to the CPU, which loses nothing."""
    top, scope = inquiry.failure.top, inquiry.failure.namespace
    needed = {name for one in inquiry.dependencies.upstream for name in one.reads}
    idle = [row for row in rows if row.role in ("tensor", "model") and row.name in scope and row.name not in needed]
    idle = [row for row in idle if not (read.is_a(value := scope[row.name], torch.Tensor) and tensors.is_trainable(value))][:3]
    idle = next((idle[:count] for count in range(1, 4) if sum(row.bytes[device] for row in idle[:count]) >= short), [])
    if not top or not idle:
        return None
    lines = [f"{row.name}.cpu()" if row.role == "model" else f"{row.name} = {row.name}.cpu()" for row in idle]
    names = listing(row.name for row in idle)
    step = Move(tuple(Place(scope, row.name) for row in idle), "cpu")
    edit = changes.insert_before(top.document, top.outermost_statement(), *lines)
    return Remedy("make-room", f"Move {names} to the CPU, since this cell does not use it", edit, [step], button=f"Move {names} to CPU")
