"""Find the calls of an operator that a GPU lacks, in code that has not run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, Flow
from ...flow.values import UNKNOWN, Object, constant, leaves, tensors_in
from ...libraries.missing_operators import MISSING_OPERATORS
from ...libraries.operators import WRAPPERS
from ...model.machine import is_accelerator, kind_of
from ..late_fallback import falls_back

_PUBLIC_NAME = re.compile(r"(?:<tensor>|torch|torch\.nn|torch\.nn\.functional)\.(\w+)|torch\.((?:linalg|special)\.\w+)")
_MISSING_ANYWHERE = frozenset().union(*MISSING_OPERATORS.values())


class MissingCall(NamedTuple):
    """A call whose tensors are on a GPU, and whose operator some kinds of GPU lack."""

    call: Call
    operator: str
    kind: str  # of the GPU that the tensors are on
    lacked_by: frozenset[str]

    @property
    def fails_here(self) -> bool:
        return self.kind in self.lacked_by


def missing_calls(analysis: Analysis) -> Iterator[MissingCall]:
    """Yield each such call that has yet to run."""
    for call in analysis.flow.calls:
        if call.has_run or call.is_dormant or (operator := _operator_of(call)) not in _MISSING_ANYWHERE:
            continue
        values = [call.result or UNKNOWN] if call.behaviour == "factory" else [argument.value for argument in call.all]
        given = (tensor for value in values for tensor in tensors_in(value))
        devices = (tensor.device for tensor in given if not tensor.is_guessed and not tensor.storage.is_opaque)
        if (device := next(filter(is_accelerator, devices), None)) and not _may_be_a_mean(analysis.flow, call):
            kinds = {kind for kind, missing in MISSING_OPERATORS.items() if operator in missing}
            excused = {"mps"} if falls_back(analysis) else set()
            yield MissingCall(call, operator, kind_of(device), frozenset(kinds - excused))


def _operator_of(call: Call) -> str:
    """Return the ATen name of one of PyTorch's functions, methods or layers: `linalg_eig` for `torch.linalg.eig`."""
    layer = call.value(0)
    is_a_layer = call.behaviour == "forward" and type(layer) is Object and not layer.of_class
    found = _PUBLIC_NAME.fullmatch(getattr(layer, "type_name", "") if is_a_layer else call.name)
    name = (found[1] or found[2]).replace(".", "_") if found else ""
    return WRAPPERS.get(name, name)


def _may_be_a_mean(flow: Flow, call: Call) -> bool:
    """Whether a call may be adaptive average pooling to one value, which PyTorch computes with `mean`."""
    if _operator_of(call) != "adaptive_avg_pool3d":
        return False
    made = (earlier for earlier in flow.calls_of("torch.nn.AdaptiveAvgPool3d") if earlier.result is call.value(0))
    size = next((maker.value(0, "output_size") for maker in made), call.value(1, "output_size"))
    return all(constant(length) in (1, None) for length in leaves(size or UNKNOWN))
