"""The fixes that give up the accelerator. Most cards end with them."""

from ...fixes.evacuation import Evacuation, accelerator_variables
from ...flow.analysis import Analysis
from ...model.actions import SwitchFrameworkToCpu
from ...model.finding import Remedy, listing
from ..fastai import default_device


def default_device_cpu(analysis: Analysis) -> Remedy | None:
    variables = analysis.evidence.variables
    if not default_device.is_at_work(analysis, variables) or default_device.switch(analysis) is None:
        return None
    label = "Have fastai use the CPU, and take each Learner there"
    remedy = Remedy("default-device-cpu", label, analysis.program, button="Switch fastai to CPU")
    return _completed(remedy, analysis, Evacuation(analysis, default_device.followers(variables)))


def move_to_cpu(analysis: Analysis) -> Remedy | None:
    variables = accelerator_variables(analysis)
    evacuation = Evacuation(analysis, variables)
    if default_device.is_at_work(analysis, evacuation.seen):
        evacuation = Evacuation(analysis, variables | default_device.followers(analysis.evidence.variables))
    return _completed(
        Remedy("move-to-cpu", "Run this on the CPU", analysis.program, button="Move to CPU"), analysis, evacuation
    )


def _completed(remedy: Remedy, analysis: Analysis, evacuation: Evacuation) -> Remedy | None:
    if not evacuation.is_possible:
        return None
    edit = evacuation.changes()
    if default_device.is_at_work(analysis, evacuation.seen) and (switch := default_device.switch(analysis)) is not None:
        edit += [change for change in switch if not any(map(change.clashes_with, edit))]
        remedy.actions.append(SwitchFrameworkToCpu())
    remedy.program = analysis.program.revised(edit)
    remedy.actions += evacuation.actions(remedy.program)
    remade = listing(f"`{one.name}`" for one in evacuation.remakings(remedy.program))
    remedy.note = default_device.SLOWER + (f" This makes {remade} anew." if remade else "")
    return remedy if remedy.program.edited() else None


CPU_FIXES = (default_device_cpu, move_to_cpu)
