"""Follow a stray in a variable to where that was bound, and move it there if its other readers allow."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..apply.move import Move
from ..apply.places import Place
from ..live import read
from ..locate import readers, uses
from ..locate.bindings import Binding, bindings_in
from ..locate.loops import container_of, from_the_lap_before
from ..locate.reads import calls_of
from ..locate.values import Ghost, Operand, is_module, is_tensor, is_trainable
from ..source import changes, syntax
from .conversions import Conversion, can_be_rebuilt
from .expressions import makes_a_cpu_tensor
from .plan import Remedy, all_of

if TYPE_CHECKING:
    from .relocate import Relocation

STAYS_PUT = "A tensor stays where it was made until .to() makes a copy of it on another device."


def variable(to: "Relocation", stray: Operand, name: str) -> Remedy | None:
    trail, site = to.inquiry.trail, stray.site
    is_global = name not in site.scope.variables
    # A global that is only an ingredient of the stray, of another global or in a file, has other duties too.
    is_remote = to.past_a_global or (site.document.path and site.scope.function and to.depth > 1)
    if not trail.is_current(name, site) or (is_global and is_remote):
        return None
    if any(makes_a_cpu_tensor(to.inquiry, one) for one in from_the_lap_before(trail, name, site)):
        return None  # moving the first value would serve for one lap
    if not (found := [one for one in trail.bindings(name, site) if not _is_harmless(to, one)]):
        return None
    onwards = replace(to, past_a_global=to.past_a_global or is_global)
    remedy = discarded_move(to, stray, found[0])
    if not remedy and all(readers.can_move(trail, one, name, site, is_trainable(stray.value)) for one in found):
        remedy = all_of(at_binding(onwards, stray, one) for one in found)
    if not remedy:
        return None
    to.inquiry.moved.append(stray)
    if is_global and site.scope.real(name) is stray.value:
        remedy.steps.append(Move((Place(site.scope.namespace, name),), to.device))
    return remedy if all(one.is_parameter for one in found) else carried(to, remedy, stray)


def _is_harmless(to: "Relocation", binding: Binding) -> bool:
    """Such as `hidden = None` before a loop."""
    function, caller = binding.scope.function, binding.scope.caller
    if isinstance(binding.target, ast.arg) and function and caller:
        name = binding.target.arg
        given = binding.scope.passed.get(name) or syntax.defaults(function).get(name)
        is_rebound = any(bindings_in(binding.scope, ast.walk(function), name))
        return bool(is_rebound and given and to.inquiry.value(caller, given) is None)
    return isinstance(binding.value, ast.Constant)


def carried(to: "Relocation", remedy: Remedy, stray: Operand) -> Remedy:
    """Give a nameless cause the name that it is bound to; or else list the name as one that it passed through."""
    if not remedy.culprits:
        return remedy
    if any("(" in one.name for one in remedy.culprits):
        remedy.culprits = [to.inquiry.row(stray, remedy.culprits[0].detail)]
    elif all(one.name != stray.site.text for one in remedy.culprits):
        remedy.carriers.insert(0, to.inquiry.row(stray, f"comes from {remedy.culprits[0].name}"))
    return remedy


def discarded_move(to: "Relocation", stray: Operand, binding: Binding) -> Remedy | None:
    """`x.to(device)` on a line of its own: Tensor.to returns a copy, which was thrown away."""
    if is_trainable(stray.value):
        return None
    for site in readers.discarded_moves(to.inquiry.trail, stray.site, binding):
        result = to.inquiry.forecast.peek(site)
        if to.inquiry.placement.devices(result, scalars=True) == {to.device}:
            edit = changes.surround(site.document, site.node, f"{stray.site.text} = ", "")
            reason = f"{site.text} returns a moved copy and leaves {stray.site.text} as it was."
            culprit = to.inquiry.row(stray, f"its copy is thrown away in {site.where}")
            label = "Assign the moved tensor back to {}"
            return Remedy("keep-moved-tensor", label, edit, reason=reason, culprits=[culprit])
    return None


def at_binding(to: "Relocation", stray: Operand, binding: Binding) -> Remedy | None:
    if binding.is_parameter:
        return _parameter(to, stray, binding)
    if binding.value:
        value = Operand(binding.site.at(binding.value), stray.value)
        if _is_already_there(to, value):
            return None  # so something else has moved it since
        if remedy := to.at_source(value):
            return remedy
        if syntax.called_name(binding.value) in syntax.MOVES or _would_stop_training(to, value):
            return None
        remedy = to.wrapped(value)
        return remedy and replace(remedy, culprits=[to.inquiry.row(stray, f"made in {binding.site.where}")])
    if (container := container_of(binding)) and _must_be_the_original(to, stray, binding):
        items = to.inquiry.forecast.operand(container)
        if read.backing(items.value) is not None:  # as opposed to a loader, whose batches nobody keeps
            return replace(to, past_a_global=False).at_source(items)
    match binding.binder:
        case ast.For(target, source, [first, *_]) | ast.AsyncFor(target, source, [first, *_]):
            return _unpacked(to, stray, binding, target, source) or _batch(to, stray, binding, first)
        case ast.Assign([target, *_], source) as line:
            unpacked = _unpacked(to, stray, binding, target, source)
            return unpacked or _rebound(to, stray, binding, changes.insert_after, line)
    return None


def _would_stop_training(to: "Relocation", value: Operand) -> bool:
    """A moved copy of a trainable tensor is no leaf. That does no harm if only a later line makes it trainable."""
    if not is_trainable(value.value):
        return False
    made = to.inquiry.forecast.peek(value.site)
    return type(made) is not Ghost or made.grad or bool(re.search("requires_grad|Parameter", value.site.text))


def _must_be_the_original(to: "Relocation", stray: Operand, binding: Binding) -> bool:
    """A moved copy would get no gradient of its own, or would take the writes that are meant for the original."""
    return is_trainable(stray.value) or uses.is_changed_in_place(to.inquiry.trail, binding, stray.site.text)


def _batch(to: "Relocation", stray: Operand, binding: Binding, first: ast.stmt) -> Remedy | None:
    remedy = _rebound(to, stray, binding, changes.insert_before, first)
    reason = "Batches come from their loader on the CPU, and each has to be moved."
    return remedy and replace(remedy, id="move-batch", reason=reason)


def _unpacked(to: "Relocation", stray: Operand, binding: Binding, pattern: ast.expr, source: ast.expr) -> Remedy | None:
    """`x, y = get_batch()`, or `for x, y in batches()`."""
    if not isinstance(pattern, ast.Tuple) or not isinstance(source, ast.Call):
        return None
    index = next((index for index, part in enumerate(pattern.elts) if part is binding.target), None)
    return None if index is None else to.returned(Operand(binding.site.at(source), stray.value), index)


def _is_already_there(to: "Relocation", value: Operand) -> bool:
    """Whether the source already sends it to the device. A device that is borrowed from a tensor does not count."""
    given = syntax.keyword(value.node, "device") if isinstance(value.node, ast.Call) else None
    if isinstance(given, ast.Attribute) and is_tensor(to.inquiry.value(value.site, given.value)):
        return False
    is_sent = given is not None or syntax.called_name(value.node) in syntax.MOVES
    return is_sent and not to.is_astray(to.inquiry.forecast.peek(value.site))


def _rebound(
    to: "Relocation", stray: Operand, binding: Binding, insert: Callable[..., list[changes.Change]], beside: ast.stmt
) -> Remedy | None:
    """Add the line `x = x.to(device)`."""
    site, name = binding.site.at(beside), stray.site.text
    if is_trainable(stray.value) or not can_be_rebuilt(stray.value) or not (device := to.spell(site)):
        return None
    head, tail = Conversion(to.inquiry, site, f".to({device})").around(stray.value)
    edit = insert(site.document, beside, f"{name} = {head}{name}{tail}")
    culprit = to.inquiry.row(stray, f"set in {binding.site.where}")
    return Remedy("move-at-source", f"Move {{}} to {to.device}", edit, reason=STAYS_PUT, culprits=[culprit])


def _parameter(to: "Relocation", stray: Operand, binding: Binding) -> Remedy | None:
    """Go on from the caller's argument, or move it as the function starts."""
    for argument in _arguments_holding(to, stray, binding):
        at_call = replace(to, anchors=tuple(to.inquiry.operand(argument.site, node) for node in _beside(argument)))
        if _must_be_the_original(to, stray, binding):
            return at_call.at_source(argument)
        is_global = isinstance(argument.node, ast.Name) and argument.node.id not in argument.site.scope.variables
        if not is_global and (remedy := _on_entry(to, stray, binding)):
            return remedy
        remedy = at_call.at_source(argument) or _on_entry(to, stray, binding)
        # To move a result, one `.to()` on the call is neater than one on each of its arguments.
        if remedy := remedy or (None if to.in_a_result else at_call.mend(argument)):
            if not is_tensor(argument.value):
                to.inquiry.moved.append(argument.value)
            return remedy
    return _on_entry(to, stray, binding)


def _on_entry(to: "Relocation", stray: Operand, binding: Binding) -> Remedy | None:
    """A function that moves other things, or has more callers to come, is the place to move its argument."""
    function, trail = binding.binder, to.inquiry.trail
    if not isinstance(function, ast.FunctionDef) or function.name == "forward" or binding.scope.document.path:
        return None
    first = function.body[min(ast.get_docstring(function) is not None, len(function.body) - 1)]
    moves = any(syntax.called_name(node) in ("to", "cuda") for node in ast.walk(function))
    calls = list(calls_of(trail, function.name, stray.site))
    more_to_come = len(calls) > 1 and not any(trail.has_run(call) for call in calls if not call.scope.function)
    suits = (moves or more_to_come) and first.lineno > function.lineno
    return _rebound(to, stray, binding, changes.insert_before, first) if suits else None


def _arguments_holding(to: "Relocation", stray: Operand, binding: Binding) -> Iterator[Operand]:
    caller = binding.scope.caller
    if not caller or not caller.call:
        return
    if given := binding.scope.passed.get(stray.site.text):
        yield Operand(caller.at(given), stray.value)
        return
    # Through `**batch`, a decorator or a library's wrapper, it is still the same object.
    leaves = to.inquiry.placement.leaves
    wanted = set(map(id, leaves(stray.value)))
    for argument in (to.inquiry.operand(caller, node) for node in syntax.arguments(caller.call)):
        if not is_module(argument.value) and wanted.intersection(map(id, leaves(argument.value))):
            yield argument


def _beside(argument: Operand) -> list[ast.expr]:
    """The callee, and the call's other arguments."""
    around = argument.site.document.lineage(argument.node)
    call = next(part for part in around if isinstance(part, ast.Call) and part is not argument.node)
    return [node for node in (call.func, *syntax.arguments(call)) if node is not argument.node]
