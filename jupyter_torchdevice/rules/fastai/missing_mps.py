"""`unavailable`: fastai picks mps wherever PyTorch was built with it, even on a Mac that cannot use it (2.8)."""

from ...flow.analysis import Analysis
from ...flow.values import device_of
from ...model.actions import SetValue
from ...model.diagnosis import Culprit, Fix
from ...model.finding import Finding
from ...model.machine import is_accelerator
from ..fallbacks.cpu_edits import accelerator_variables
from ..rule import Rule
from ..shared.failure import failure_of
from .default_device import SWITCH

_SUMMARY = "fastai has picked mps, which this machine cannot use."
_WHY = "It takes mps wherever PyTorch was built with it, as on an Intel Mac or an old macOS."
_NOTE = "On a machine that has a GPU, take this line out again."


def examine(analysis: Analysis) -> Finding | None:
    flow = analysis.flow
    is_fastais = SWITCH.applies(analysis, {}) or any(call.facts.gives_the_device for call in flow.calls)
    if analysis.machine.accelerators or not is_fastais or "mps" not in failure_of(analysis).message.lower():
        return None
    # The trace takes fastai's choice for the CPU, so any accelerator there is one that the notebook names itself.
    if any(is_accelerator(device_of(given.value)) for call in flow.calls for given in call.device_arguments):
        return None
    fixes = []
    if edit := SWITCH.changes(analysis):
        copies = [SetValue((name,), "device", "cpu") for name in sorted(accelerator_variables(analysis))]
        program, label = analysis.program.revised(edit), "Have fastai use the CPU"
        fixes.append(Fix(SWITCH.id, label, program, [SWITCH.action, *copies], note=_NOTE))
    return Finding(_SUMMARY, _WHY, [Culprit("default_device()", "mps", "device")], fixes)


RULE = Rule("unavailable", examine)
