"""Price each transfer as an expert would. One clean edit costs about 1, and a cost of NEVER forbids it."""

import ast
import math
from collections.abc import Iterator

from ..flow.graph import Flow
from ..flow.values import Container, Crossing, Object, Tensor, assignments, is_module, is_opaque, tensors_in
from ..source import syntax
from ..source.site import Site
from .cause import Causes
from .habits import habits_of

NEVER = math.inf
LARGEST_MOVED = 32 * 2**20  # bytes. Above this a tensor is a data set, whose batches should move.

# ---- How an edit reads

_WAYS = {
    "discarded": 0.2,
    "default": 0.5,
    "cast": 0.5,
    "optimizer": 0.5,
    "retarget": 0.8,
    "factory": 0.9,
    "rebind": 0.95,
    "construction": 1.0,
    "before": 1.45,
    "each": 2.3,
}
_BESIDE_ITS_LIKE = 0.3  # as for the x of `x, y.to(device)`
_LIKE_THE_NEXT_LINE = 0.7  # which also ends in a move
_AT_THE_END_OF_A_LINE = 1.0
_OF_AN_ALIAS = 1.1  # `y = x.to(device)`
_AGAINST_THE_HABIT = 1.1  # `device=`, in a notebook that moves each tensor after making it
_IN_BRACKETS = 1.12  # `(x / 255).to(device)`
_OF_A_RESULT = 1.15  # of a function or a comprehension
_IN_AN_EXPRESSION = 1.35
_REBINDS_A_PARAMETER = 1.4
_REBINDS_A_MODEL = 1.8
_OF_A_NAME_IN_AN_EXPRESSION = 1.9
_MOVES_IT_TWICE = 3.0
_IN_A_CALL = 3.3  # a comprehension there is harder to read than a line of its own
_MOVES_IT_IN_PLACE = 3.5  # `model(**batch.to(device))` also moves `batch` for the lines below
_OF_A_MODEL_AS_IT_IS_CALLED = 4.0
_REBUILDS_A_DICT, _REBUILDS_A_LIST = 1.2, 2.2  # the first is an idiom, where a list is mostly unpacked
_SLIGHTLY_WORSE = 0.2

# ---- Where it is

_FOR_EACH_LOOP = 0.03
_OF_A_BATCH = -0.15  # the top of the loop is where people look for it
_OF_A_ROW = 0.6
_IN_EVERY_ITERATION = 8.0  # for a value that the loop does not change
_IN_ONE_BRANCH = 1.0  # for a variable that the other way leaves where it was
_IN_A_METHOD = 2.0
_IN_FORWARD = 12.0  # for what a module is given: its caller should see to that
_IN_A_FILE = 9.0  # other notebooks may use it, so any edit that this one can take comes first
_IN_A_CACHED_FUNCTION = 8.0  # the results that it remembers would not change

# ---- What it moves

_FOR_WORK_DONE, _FOR_ALL_WORK_DONE = 0.01, 5.0  # on the CPU, before the move
_OF_A_LEAF = 12.0  # a copy of what is trained, at each use
_OF_A_DATA_SET = 15.0
_AGAINST_A_DECISION = 14.0  # the user has asked for the CPU
_WITH_A_TEST = 7.0  # for whether it is a tensor at all

# ---- Copies to the CPU

_OFF_THE_ACCELERATOR = 10.0  # work that is there should stay
_OF_A_FIGURE = 4.0
_BACK_TO_THE_CPU = 2.0  # for what was there before the edit
_OF_A_TRAINED_TENSOR = 2.0
_OF_EACH_ITEM, _OF_EACH_ITEM_WITH_A_TEST = 1.5, 3.5
_BEFORE_THE_HOST_READS, _IN_THE_MIDDLE_OF_A_CHAIN = 0.2, 0.45
_STRAIGHT_BACK = 15.0  # `torch.ones(3, device=device).cpu()`
_OF_A_SAMPLE = 20.0  # a data set stays where it is, and its batches move
_OF_A_VARIABLE = 6.0  # its other uses are taken to the CPU too

# ---- What a placement does to the operations

TRAINS_ON_THE_CPU = 20.0
LEAVES_THE_ACCELERATOR = 11.0
MATTERS_SOMEWHAT, MATTERS_LITTLE = 3.7, 0.55  # it leaves, but it had failed there or gives only a figure
COMPARES_WITH_THE_CPU = 12.0  # one side of a comparison is there to be a reference
MEETS_THE_UNKNOWN, LEAVES_THE_UNKNOWN = 3.0, 30.0  # an operand that cannot be seen may be a tensor, and stay behind
MOVES_AN_UNREAD_CALL = 6.0  # it has worked on the CPU, and may have tensors of its own there
CHANGES_A_DRAW = 8.0  # the accelerator has a generator of its own
UNDOES_AN_OFFLOAD = 100.0  # what the user keeps on the CPU may not fit anywhere else
UNDOES_A_TRANSFER = 0.8  # one that is in the source would have nothing left to do
CHANGES_A_RESULT = 0.3  # an operation that has run on the CPU would run elsewhere
FILLS_A_CPU_TENSOR = 3.0  # what is being trained is copied to the CPU, with no error
USES_THE_EDIT = 0.02  # an edit that is made anyway should serve wherever its line runs


class Costs:
    """The prices of the transfers in one flow, to and from one accelerator."""

    def __init__(self, flow: Flow, device: str, causes: Causes) -> None:
        self._flow, self._habits, self._device, self._causes = flow, habits_of(flow), device, causes
        self._read_by_host = {
            operand.tensor.node
            for operation in flow.operations
            for operand in operation.operands
            if operand.need == "host"
        }

    def to_accelerator(self, crossing: Crossing) -> float:
        """Price a move to the accelerator. It is cheapest where the value is made, and made once."""
        substitute = self._causes.substitutes.get(crossing.way)
        cost = substitute.cost if substitute else self._of_the_wording(crossing)
        cost += _of_repeating(crossing)
        cost += 0 if substitute else _inside_a_module(crossing)
        cost += min(_FOR_WORK_DONE * crossing.source.work, _FOR_ALL_WORK_DONE)
        cost += _AGAINST_A_DECISION if crossing.source.is_sent_to_cpu else 0
        cost += _IN_ONE_BRANCH if self._is_in_one_branch(crossing.site) else 0
        return cost + _of_the_place(crossing) + (0 if _is_weights(crossing) else self._of_the_tensor(crossing))

    def to_cpu(self, crossing: Crossing) -> float:
        """Price a copy to the CPU. It is cheapest where the host reads it, or as it joins a list of results."""
        if crossing.way not in ("expression", "each", "rebind") or _is_weights(crossing) or is_opaque(crossing.source):
            return NEVER
        cost = _of_leaving(crossing.source) + _FOR_EACH_LOOP / 3 * crossing.loops
        cost += _OF_A_SAMPLE if crossing.frame.name == "__getitem__" else 0
        if crossing.target not in self._read_by_host:
            cost += _IN_THE_MIDDLE_OF_A_CHAIN if _is_in_a_chain(crossing) else _BEFORE_THE_HOST_READS
        if crossing.way == "each":
            cost += _OF_EACH_ITEM_WITH_A_TEST if crossing.site.node in self._flow.plain else _OF_EACH_ITEM
        else:
            cost += _of_keeping_on_the_cpu(crossing)
        return cost + _of_the_place(crossing) + self._of_doubt(crossing)

    def _of_the_wording(self, crossing: Crossing) -> float:
        """Price how the edit reads."""
        match crossing.way, crossing.subject:
            case "expression", _ if _is_weights(crossing):
                return _OF_A_MODEL_AS_IT_IS_CALLED
            case "each", Container(has_to=True) if syntax.is_path(crossing.site.node):
                return _MOVES_IT_IN_PLACE
            case "each", _ if isinstance(crossing.site.parent, ast.Call | ast.keyword | ast.Starred):
                return self._of_the_position(crossing) if getattr(crossing.subject, "has_to", False) else _IN_A_CALL
            case ("expression", _) | ("each", Container(has_to=True)):
                return self._of_the_position(crossing)
            case "factory", _ if self._habits.makes_then_moves:
                return _AGAINST_THE_HABIT
            case "before" | "optimizer", _ if crossing.frame.function:
                return _WAYS[crossing.way] + _SLIGHTLY_WORSE
            case "rebind", _ if _is_weights(crossing):
                return _REBINDS_A_MODEL
            case "rebind", subject:
                line = _REBINDS_A_PARAMETER if isinstance(crossing.site.node, ast.arg) else _WAYS["rebind"]
                return line + (_of_rebuilding(subject) if type(subject) is Container and not subject.has_to else 0)
        return _WAYS[crossing.way]

    def _of_the_position(self, crossing: Crossing) -> float:
        """Price a `.to()` by its place: least at the end of an assignment, most inside an expression."""
        site, parent, earlier = crossing.site, crossing.site.parent, crossing.source.crossing
        if earlier and earlier.way == "retarget" and earlier.site == site:
            return _MOVES_IT_TWICE
        if isinstance(parent, ast.Tuple | ast.Dict) and any(map(_is_sent, syntax.items_of(parent))):
            return _AT_THE_END_OF_A_LINE if earlier and earlier.way == "factory" else _BESIDE_ITS_LIKE
        if isinstance(parent, ast.Tuple | ast.List) and syntax.items_of(parent):
            parent = site.document.parent(parent)
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            if self._habits.is_beside_a_move(site) and not (earlier and earlier.way == "factory"):
                return _LIKE_THE_NEXT_LINE
            if isinstance(site.node, ast.BinOp | ast.Compare | ast.UnaryOp):
                return _IN_BRACKETS
            return _OF_AN_ALIAS if isinstance(site.node, ast.Name) else _AT_THE_END_OF_A_LINE
        if isinstance(parent, ast.Return | ast.Yield | ast.Lambda | ast.ListComp | ast.DictComp | ast.Dict):
            return _OF_A_RESULT
        cost = _OF_A_NAME_IN_AN_EXPRESSION if syntax.is_path(site.node) else _IN_AN_EXPRESSION
        return cost + (_SLIGHTLY_WORSE if isinstance(parent, ast.Attribute | ast.Subscript) else 0)

    def _is_in_one_branch(self, site: Site) -> bool:
        """Whether the site is like `if noisy: x = x + noise`, in a block where the notebook moves nothing."""
        match site.parent:
            case ast.Assign([ast.Name(name)], value) if isinstance(site.document.parent(site.parent), ast.If):
                block = site.document.block_of(site.statement)
                return name in syntax.names_in(value) and not self._habits.moves_in(block)
        return False

    def _of_the_tensor(self, crossing: Crossing) -> float:
        source, cost = crossing.source, self._of_doubt(crossing)
        if source.is_leaf and crossing.way not in ("factory", "retarget", "default"):
            cost += _OF_A_LEAF
        if source.storage.size > LARGEST_MOVED and not _is_a_part(crossing):
            cost += _OF_A_DATA_SET
        return cost + sum(caster.cost(crossing, self._device) for caster in self._causes.casters)

    def _of_doubt(self, crossing: Crossing) -> float:
        """Price the risk that the expression gives something with no `.to()`."""
        if is_opaque(crossing.source) and not crossing.source.storage.has_to:
            return NEVER
        if type(crossing.subject) is not Tensor or crossing.way not in ("expression", "rebind", "before"):
            return 0
        if not crossing.source.storage.is_tensor and not crossing.source.storage.has_to:
            return NEVER
        return _WITH_A_TEST if crossing.site.node in self._flow.plain else 0


def _of_rebuilding(container: Container) -> float:
    return _REBUILDS_A_DICT if container.sort == "dict" else _REBUILDS_A_LIST


def _of_repeating(crossing: Crossing) -> float:
    """Price the loops around a transfer. They cost most if the value was made outside them."""
    cost, source = _FOR_EACH_LOOP * crossing.loops, crossing.source
    if crossing.loops <= source.storage.loops or crossing.way in ("discarded", "cast", "retarget", "default"):
        return cost
    if _is_weights(crossing):
        return cost + _OF_A_ROW  # after the first iteration there is nothing left to move
    if crossing.way == "rebind" and isinstance(crossing.site.parent, ast.Tuple) and source.rank > 0:
        return cost + _OF_A_BATCH
    return cost + (_OF_A_ROW if _is_a_row(crossing) else _IN_EVERY_ITERATION)


def _inside_a_module(crossing: Crossing) -> float:
    """Price a transfer in a module's method. What the module is given should be moved by its caller."""
    frame = crossing.frame
    if not is_module(frame.owner) or crossing.way in ("discarded", "retarget", "cast"):
        return 0
    if frame.name == "__init__" or _is_weights(crossing) or not _is_from_outside(crossing):
        return _SLIGHTLY_WORSE
    is_in_forward = any(
        caller.owner is frame.owner and caller.name in ("forward", "__call__") for caller in frame.stack()
    )
    return _IN_FORWARD if is_in_forward else _IN_A_METHOD


def _of_the_place(crossing: Crossing) -> float:
    """Price the code that is edited: a file, a cached function or a comprehension."""
    if crossing.way == "rebind" and _is_in_a_comprehension(crossing):
        return NEVER  # there is no room for a line
    is_cached = any(frame.is_cached for frame in crossing.frame.stack())
    return (_IN_A_FILE if crossing.site.document.path else 0) + (_IN_A_CACHED_FUNCTION if is_cached else 0)


def _of_leaving(tensor: Tensor) -> float:
    """Price taking a tensor off the accelerator."""
    if tensor.device == "cpu":
        return _BACK_TO_THE_CPU + (_OF_A_TRAINED_TENSOR if tensor.is_leaf else 0)
    return _OF_A_FIGURE if is_a_figure(tensor) else _OFF_THE_ACCELERATOR


def is_a_figure(tensor: Tensor) -> bool:
    """Whether a tensor is one number that is computed to be shown, such as an accuracy."""
    return tensor.is_scalar and not tensor.has_grad and tensor.work > 0


def _of_keeping_on_the_cpu(crossing: Crossing) -> float:
    """Price how long a CPU copy lives. It is free if the next operation or a list of results takes it."""
    source, parent = crossing.source, crossing.site.parent
    is_just_sent = source.device != "cpu" and not source.work and not crossing.is_shared and crossing.way != "rebind"
    if not _is_stored(crossing) or syntax.called_name(parent) in ("append", "extend"):
        return _STRAIGHT_BACK if is_just_sent and source.origin == crossing.site else 0
    if is_just_sent:
        return NEVER
    return _OF_A_VARIABLE * ((2 if crossing.has_run else 1) + (3 if is_module(crossing.frame.owner) else 0))


def offloaded(flow: Flow) -> Iterator[Crossing]:
    """Yield the crossings where a variable keeps the whole of a tensor that the user has sent to the CPU."""
    sent = (move.source.value for move in flow.transfers if move.source and move.device == "cpu")
    origins = {tensor.origin for tensor in sent if type(tensor) is Tensor and tensor.device != "cpu"}
    for crossing in flow.crossings:
        is_offloaded = crossing.source.is_sent_to_cpu and crossing.source.origin in origins
        if is_offloaded and _is_stored(crossing) and not (_is_weights(crossing) or _is_a_part(crossing)):
            yield crossing


def _is_stored(crossing: Crossing) -> bool:
    keeper = crossing.kept_by
    return isinstance(crossing.site.parent, ast.Return) or bool(keeper and keeper.depth <= crossing.frame.depth)


def _is_weights(crossing: Crossing) -> bool:
    subject = crossing.subject
    return type(subject) is Object and subject.role in ("module", "optimizer") and crossing.way != "buffer"


def _is_from_outside(crossing: Crossing) -> bool:
    """Whether the function was given the tensor, or the one that it was computed from."""
    source, frame = crossing.source, crossing.frame
    inputs = (
        tensor
        for name in frame.passed
        for slot in assignments(frame.variables, name)[-1:]
        for tensor in tensors_in(slot.value)
    )
    return source.storage.created_at < frame.started or any(
        given.origin == source.origin for given in inputs if given.origin
    )


def _is_sent(node: ast.expr) -> bool:
    return syntax.called_name(node) in ("to", "cuda")


def _is_in_a_chain(crossing: Crossing) -> bool:
    return isinstance(crossing.site.parent, ast.Attribute | ast.Subscript)


def _is_a_part(crossing: Crossing) -> bool:
    """Whether the tensor is a slice or a batch of a larger one."""
    is_sliced = any(isinstance(earlier.site.node, ast.Subscript) for earlier in crossing.trail())
    return is_sliced or crossing.loops > crossing.source.storage.loops


def _is_a_row(crossing: Crossing) -> bool:
    """Whether the tensor is a slice that each iteration takes anew, or a view of one."""
    for earlier in crossing.trail():
        if earlier.loops <= earlier.source.storage.loops:
            break
        node = earlier.site.node
        if isinstance(node, ast.Subscript) or (earlier.way == "rebind" and not isinstance(node, ast.arg)):
            return True
    return False


def _is_in_a_comprehension(crossing: Crossing) -> bool:
    around = crossing.site.document.lineage(crossing.site.node)
    binder = next((node for node in around if isinstance(node, ast.stmt | ast.comprehension)), None)
    return isinstance(binder, ast.comprehension)
