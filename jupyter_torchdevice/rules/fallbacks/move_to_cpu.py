"""The fixes that give up the accelerator. Most cards end with them."""

from dataclasses import replace

from ...flow.analysis import Analysis
from ...model.actions import Action, SwitchFrameworkToCpu
from ...model.diagnosis import Fix
from ...model.wording import listing
from ..fastai import default_device
from .computation import MoveToCpu, accelerator_variables


def default_device_cpu(analysis: Analysis) -> Fix | None:
    variables = analysis.evidence.variables
    if not default_device.is_at_work(analysis, variables) or default_device.switch(analysis) is None:
        return None
    label = "Have fastai use the CPU, and take each Learner there"
    fix = Fix("default-device-cpu", label, analysis.program, button="Switch fastai to CPU")
    return _completed(fix, analysis, MoveToCpu(analysis, default_device.followers(variables)))


def move_to_cpu(analysis: Analysis) -> Fix | None:
    variables = accelerator_variables(analysis)
    evacuation = MoveToCpu(analysis, variables)
    if default_device.is_at_work(analysis, evacuation.seen):
        evacuation = MoveToCpu(analysis, variables | default_device.followers(analysis.evidence.variables))
    return _completed(
        Fix("move-to-cpu", "Run this on the CPU", analysis.program, button="Move to CPU"), analysis, evacuation
    )


def _completed(fix: Fix, analysis: Analysis, evacuation: MoveToCpu) -> Fix | None:
    if not evacuation.is_possible:
        return None
    edit, actions = evacuation.changes(), list[Action]()
    if default_device.is_at_work(analysis, evacuation.seen) and (switch := default_device.switch(analysis)) is not None:
        edit += [change for change in switch if not any(map(change.clashes_with, edit))]
        actions.append(SwitchFrameworkToCpu())
    program = analysis.program.revised(edit)
    remade = listing(f"`{one.name}`" for one in evacuation.remakings(program))
    note = default_device.SLOWER + (f" This makes {remade} anew." if remade else "")
    actions += evacuation.actions(program)
    return replace(fix, program=program, actions=actions, note=note) if program.edited() else None


CPU_FIXES = (default_device_cpu, move_to_cpu)
