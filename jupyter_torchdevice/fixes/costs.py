"""What an expert would think of each transfer. One clean edit costs about 1."""

import ast
import math

from ..flow.graph import Crossing, Flow
from ..flow.values import Container, Object, Tensor, is_module
from ..model.machine import lacks_float64
from ..source import syntax

NEVER = math.inf
LARGEST_MOVED = 32 * 2**20  # bytes. Above this a tensor is a data set, which stays on the CPU.

_WAYS = {
    "discarded": 0.2,
    "default": 0.5,
    "cast": 0.5,
    "optimizer": 0.5,
    "buffer": 0.7,
    "layers": 0.7,
    "retarget": 0.8,
    "factory": 0.9,
    "rebind": 0.95,
    "construction": 1.0,
    "before": 1.45,
    "each": 2.3,
}
_IN_EVERY_LAP = 8.0  # for a value that the loop does not change
_IN_FORWARD = 12.0  # for what a module is given: its caller should see to that
_BESIDE_ITS_LIKE = 0.3  # as for the x of `x, y.to(device)`
_IN_A_METHOD = 2.0
_IN_A_FILE = 3.0  # the notebook is the better place
_OF_A_LEAF = 12.0  # a copy of what is trained, at each use
_WITH_A_CAST = 3.0
_AGAINST_A_DECISION = 14.0  # the user has asked for the CPU
_OFF_THE_ACCELERATOR = 10.0  # work that is there should stay
_BACK_TO_THE_CPU = 2.0  # for what was there before the edit
_OF_A_VARIABLE = 6.0  # its other uses are taken to the CPU too

LEAVES_THE_ACCELERATOR = 11.0  # an operation would run on the CPU
TRAINS_ON_THE_CPU = 20.0  # and a gradient flows through it
COMPARES_WITH_THE_CPU = 12.0  # one side of a comparison is there to be a reference
MEETS_THE_UNKNOWN = 3.0  # an operand that cannot be seen may be a tensor, which would stay behind
UNDOES_A_TRANSFER = 0.8  # one that is in the source would have nothing left to do
CHANGES_A_RESULT = 0.3  # an operation that has run on the CPU would run elsewhere
FILLS_A_CPU_TENSOR = 3.0  # what is being trained is copied to the CPU, with no error
USES_THE_EDIT = 0.02  # an edit that is made anyway should serve wherever its line runs


def to_accelerator(crossing: Crossing, flow: Flow, device: str) -> float:
    source, node, frame = crossing.source, crossing.site.node, crossing.frame
    is_weights = _is_weights(crossing)
    moves_as_one = crossing.way == "each" and type(crossing.subject) is Container and crossing.subject.has_to
    cost = (
        _of_position(crossing)
        if moves_as_one
        else _WAYS.get(crossing.way) or (4.0 if is_weights else _of_position(crossing))
    )
    if crossing.way == "rebind":
        cost += 0.85 if is_weights else 0.45 * isinstance(node, ast.arg)
        cost += 1.2 * (type(crossing.subject) is Container)
    cost += 0.2 * bool(crossing.frame.function) * (crossing.way == "before")
    cost += 0.03 * crossing.loops + min(0.01 * source.work, 5) + _common(crossing)
    if crossing.loops > source.storage.loops and crossing.way not in ("discarded", "cast", "retarget", "default"):
        is_a_batch = crossing.way == "rebind" and isinstance(crossing.site.parent, ast.Tuple) and source.rank > 0
        cost += -0.15 if is_a_batch and not is_weights else 0.6 if is_weights or _is_a_row(crossing) else _IN_EVERY_LAP
    if is_module(frame.owner) and crossing.way not in ("buffer", "layers", "discarded", "retarget", "cast"):
        is_given = frame.name != "__init__" and not is_weights and source.storage.born < frame.started
        cost += 0.2 if not is_given else _IN_FORWARD if frame.name in ("forward", "__call__") else _IN_A_METHOD
    if source.is_sent_to_cpu:
        cost += _AGAINST_A_DECISION
    if source.is_leaf and not is_weights and crossing.way not in ("factory", "retarget", "default"):
        cost += _OF_A_LEAF
    if lacks_float64(device) and not is_weights:
        cost += (
            _WITH_A_CAST * (1 + 2 * crossing.has_run)
            if source.dtype in ("float64", "complex128")
            else 0.3 * (source.dtype is None)
        )
    is_whole = not isinstance(node, ast.Subscript) and crossing.loops <= source.storage.loops
    if source.storage.size > LARGEST_MOVED and is_whole and not is_weights and _is_kept(crossing):
        return NEVER
    return cost if is_weights else cost + _of_the_value(crossing, flow)


def to_cpu(crossing: Crossing, flow: Flow, is_read_by_host: bool) -> float:
    """Best right where the host reads it, or as it is added to a list of results."""
    if crossing.way not in ("expression", "each", "rebind") or _is_weights(crossing):
        return NEVER
    source, parent = crossing.source, crossing.site.parent
    cost = _BACK_TO_THE_CPU if source.device == "cpu" else _OFF_THE_ACCELERATOR
    cost += 0 if is_read_by_host else 0.45 if isinstance(parent, ast.Attribute | ast.Subscript) else 0.2
    cost += 2.0 * (source.is_leaf and source.device == "cpu")
    if crossing.way == "each":
        cost += 1.5
    elif syntax.called_name(parent) not in ("append", "extend") and _is_stored(crossing):
        is_just_sent = (
            source.device != "cpu" and source.work == 0 and not crossing.is_shared and crossing.way != "rebind"
        )
        cost += NEVER if is_just_sent else _OF_A_VARIABLE * (1 + crossing.has_run + 3 * is_module(crossing.frame.owner))
    return cost + 0.01 * crossing.loops + _common(crossing) + _of_the_value(crossing, flow)


def _is_weights(crossing: Crossing) -> bool:
    return (
        type(crossing.subject) is Object
        and crossing.subject.role in ("module", "optimizer")
        and crossing.way != "buffer"
    )


def _is_stored(crossing: Crossing) -> bool:
    """As opposed to being used up by the next operation."""
    is_kept = crossing.keeper is not None and crossing.keeper.depth <= crossing.frame.depth
    return is_kept or isinstance(crossing.site.parent, ast.Return)


def _common(crossing: Crossing) -> float:
    if crossing.way == "rebind" and _is_in_a_comprehension(crossing):
        return NEVER
    is_cached = any(frame.is_cached for frame in crossing.frame.stack())
    return _IN_A_FILE * bool(crossing.site.document.path) + 8.0 * is_cached


def _of_the_value(crossing: Crossing, flow: Flow) -> float:
    """`.to()` has to exist on whatever the expression gives."""
    if type(crossing.subject) is not Tensor or crossing.way not in ("expression", "rebind", "before"):
        return 0
    if not crossing.source.storage.is_tensor and not crossing.source.storage.has_to:
        return NEVER
    return 7.0 if crossing.site.node in flow.plain else 0


def _of_position(crossing: Crossing) -> float:
    """Best at the end of the line that makes a value, and worst in the middle of an expression."""
    node, parent = crossing.site.node, crossing.site.parent
    if isinstance(parent, ast.Tuple | ast.Dict) and any(
        syntax.called_name(one) in ("to", "cuda") for one in syntax.items_of(parent)
    ):
        return _BESIDE_ITS_LIKE if not (crossing.source.crossing and crossing.source.crossing.way == "factory") else 1.0
    if isinstance(parent, ast.Tuple | ast.List) and syntax.items_of(parent):
        parent = crossing.site.document.parent(parent)
    if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
        return 1.0 if not isinstance(node, ast.Name) else 1.1
    if isinstance(parent, ast.Return | ast.Yield | ast.Lambda | ast.ListComp | ast.DictComp | ast.Dict):
        return 1.15
    return (1.9 if syntax.is_path(node) else 1.35) + 0.2 * isinstance(parent, ast.Attribute | ast.Subscript)


def _is_a_row(crossing: Crossing) -> bool:
    """It is a slice that each lap takes anew, or a view of one."""
    part: Crossing | None = crossing
    while part and part.loops > part.source.storage.loops:
        if isinstance(part.site.node, ast.Subscript) or (
            part.way == "rebind" and not isinstance(part.site.node, ast.arg)
        ):
            return True
        part = part.source.crossing
    return False


def _is_kept(crossing: Crossing) -> bool:
    return crossing.keeper is not None or crossing.way != "expression"


def _is_in_a_comprehension(crossing: Crossing) -> bool:
    binders = (part for part in crossing.site.document.lineage(crossing.site.node))
    return isinstance(
        next((one for one in binders if isinstance(one, ast.stmt | ast.comprehension)), None), ast.comprehension
    )
