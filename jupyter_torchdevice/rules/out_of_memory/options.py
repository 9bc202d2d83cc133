"""A library keeps more than it has to, and one of its options fixes that with no change to the numbers."""

from ...flow.graph import Call
from ...flow.values import constant
from ...libraries import batches
from ...model.actions import Renumber, StepOneByOne
from ...model.diagnosis import Fix
from ...model.program import Program
from ...source import changes
from .accumulation import trainers_maker
from .batches import BatchSizes
from .shortage import Shortage


def step_one_by_one(shortage: Shortage) -> Fix | None:
    """Offer `foreach=False`. The `foreach` form of a step makes a temporary copy as large as all the weights."""
    if not shortage.is_in_a_step or not shortage.is_beneath(batches.STEPS_ALL_AT_ONCE):
        return None
    made = [call for call in shortage.flow.calls_that("optimizer") if not call.is_dormant]
    given = [argument.value for call in shortage.flow.calls if call.is_failed for argument in call.all]
    call = next((optimizer for optimizer in made if optimizer.result in given), None)
    label = "Update the weights one at a time, which needs no copy of them"
    edited = _with_option(shortage, call, "foreach", False) if call else None
    return Fix("no-foreach", label, edited, [StepOneByOne()]) if edited else None


def offload_predictions(shortage: Shortage, sizes: BatchSizes) -> Fix | None:
    """Offer to move a trainer's predictions to the CPU as it goes, unless it was the first batch that failed."""
    loop = next((frame for frame in shortage.failure.beneath if frame.function == batches.EVALUATION), None)
    if not loop or not (step := loop.variables.get("step")) or not step.value:
        return None
    call = trainers_maker(shortage.flow)
    if not call or not (keyword := call.facts.offloads_predictions) or constant(call.value(None, keyword)) == 1:
        return None
    old, edited = constant(call.value(None, keyword)), _with_option(shortage, call, keyword, 1)
    action = Renumber({old if type(old) is int else None: 1}, owners=tuple(sizes.owners(call)), fields=(keyword,))
    label = "Move each batch's predictions to the CPU"
    return Fix("offload-predictions", label, edited, [action]) if edited else None


def _with_option(shortage: Shortage, call: Call, keyword: str, value: object) -> Program | None:
    if not call.site.call or call.is_open:
        return None
    edit = changes.set_keyword(call.site.document, call.site.call, keyword, repr(value))
    return shortage.analysis.program.revised(edit)
