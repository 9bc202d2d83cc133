"""Follow a stray in a variable to where that was bound, and move it there if its other readers allow."""

import ast
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..locate import readers, uses
from ..locate.bindings import Binding, bindings_in
from ..locate.loops import container_of, device_of_the_lap, from_the_lap_before
from ..locate.values import Ghost, Operand, is_tensor, is_trainable
from ..runtime.apply.move import Move
from ..runtime.apply.places import Place
from ..runtime.live import read
from ..source import changes, syntax
from .expressions import makes_a_cpu_tensor
from .parameters import parameter
from .plan import Remedy, all_of
from .rebinding import must_be_the_original, rebound

if TYPE_CHECKING:
    from .relocate import Relocation


def variable(to: "Relocation", stray: Operand, name: str) -> Remedy | None:
    trail, site = to.inquiry.trail, stray.site
    is_global = name not in site.scope.variables
    # A global that is only an ingredient of the stray, of another global or in a file, has other duties too.
    is_remote = to.past_a_global or (site.document.path and site.scope.function and to.depth > 1)
    if not trail.is_current(name, site) or (is_global and is_remote) or device_of_the_lap(site):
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
        return parameter(to, stray, binding)
    if binding.value:
        value = Operand(binding.site.at(binding.value), stray.value)
        if _is_already_there(to, value):
            return None  # so something else has moved it since
        if _mirrors_an_array(to, value):
            return None
        if remedy := to.at_source(value):
            return remedy
        if syntax.called_name(binding.value) in syntax.MOVES or _would_stop_training(to, value):
            return None
        remedy = to.wrapped(value)
        return remedy and replace(remedy, culprits=[to.inquiry.row(stray, f"made in {binding.site.where}")])
    if (container := container_of(binding)) and must_be_the_original(to, stray, binding):
        items = to.inquiry.forecast.operand(container)
        if read.backing(items.value) is not None:  # as opposed to a loader, whose batches nobody keeps
            return replace(to, past_a_global=False).at_source(items)
    match binding.binder:
        case ast.For(target, source, [first, *_]) | ast.AsyncFor(target, source, [first, *_]):
            return _unpacked(to, stray, binding, target, source) or _batch(to, stray, binding, first)
        case ast.Assign([target, *_], source) as line:
            unpacked = _unpacked(to, stray, binding, target, source)
            return unpacked or rebound(to, stray, binding, changes.insert_after, line)
    return None


def _would_stop_training(to: "Relocation", value: Operand) -> bool:
    """A moved copy of a trainable tensor is no leaf. That does no harm if only a later line makes it trainable."""
    if not is_trainable(value.value):
        return False
    made = to.inquiry.forecast.peek(value.site)
    return type(made) is not Ghost or made.grad or bool(re.search("requires_grad|Parameter", value.site.text))


def _mirrors_an_array(to: "Relocation", value: Operand) -> bool:
    """`torch.from_numpy(a)` shares a's memory, and a moved copy would miss the writes to it that are still to come."""
    trail = to.inquiry.trail
    match value.node:
        case ast.Call(args=[ast.Name(name), *_]) if syntax.called_name(value.node) in ("from_numpy", "as_tensor"):
            writes = (site for one in trail.bindings(name, value.site) for site in uses.writes_to(trail, one, name))
            return any(trail.position(one) > trail.position(value.site) for one in writes)
    return False


def _batch(to: "Relocation", stray: Operand, binding: Binding, first: ast.stmt) -> Remedy | None:
    remedy = rebound(to, stray, binding, changes.insert_before, first)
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
