"""`fatal`: the GPU's context is broken, and nothing on it can be read until the kernel restarts."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Flow
from ..flow.values import Argument, Object, constant, is_module
from ..libraries.operators import TAKE_LABELS, TAKE_PROBABILITIES
from ..model.finding import Finding
from .rule import Rule
from .shared.culprits import culprit, observed
from .shared.failure import failure_of

_MOST_CALLS = 50
_RESTART = (
    "Restart the kernel: nothing that is on the GPU can be read or saved any more. "
    'The error may come a few lines late; `os.environ["CUDA_LAUNCH_BLOCKING"] = "1"` before importing '
    "torch shows the true one."
)


def examine(analysis: Analysis) -> Finding:
    if "assert" not in failure_of(analysis).message.partition("\n")[0]:
        cause = "A hardware or driver fault, or a bug in a GPU kernel, is the likely cause."
        return Finding("The GPU has stopped, and needs a restart of the kernel.", f"{cause} {_RESTART}")
    summary = "A check failed on the GPU, which now needs a restart of the kernel."
    for (value, site), cause in _suspects(analysis.flow):
        if site:
            row = culprit(analysis.flow, site.text, value, "likely out of range")
            return Finding(summary, f"{cause.format(site.text)} {_RESTART}", [row])
    return Finding(summary, f"The usual cause is an index out of range: a label, or a token id. {_RESTART}")


def _suspects(flow: Flow) -> Iterator[tuple[Argument, str]]:
    """Yield the arguments that may be out of range, latest first. The GPU runs behind, so earlier calls count."""
    end = next((call.time for call in flow.calls if call.is_failed), flow.arrival or 0)
    for call in [call for call in flow.calls if call.time <= end][::-1][:_MOST_CALLS]:
        name, given, layer = call.last_name, call.arguments, call.value(0)
        if type(layer) is Object and is_module(layer):
            name, given = layer.type_name.rpartition(".")[2], given[1:] if name == "__call__" else []
        elif not name.islower():  # it only makes a layer
            continue
        match given:
            case [scores, labels, *_] if name in TAKE_LABELS:
                seen = scores.site and observed(flow, scores.site.text, scores.value)
                last = seen.shape[1] - 1 if seen and len(seen.shape) > 1 else "one less than the number of classes"
                yield labels, f"A label in {{}} is likely out of range: they must run from 0 to {last}."
            case [ids, *_] if name == "Embedding":
                sizes = (constant(call.value(0, "num_embeddings")) for call in flow.calls if call.result is layer)
                rows = next(filter(None, sizes), "too few")
                yield ids, f"An index in {{}} is likely out of range: the embedding has {rows} rows."
            case [odds, *_] if name in TAKE_PROBABILITIES:
                yield odds, "A value in {} is likely outside 0 to 1. For logits, use BCEWithLogitsLoss."


RULE = Rule("fatal", examine)
