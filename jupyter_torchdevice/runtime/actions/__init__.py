"""Turn a fix's actions into steps on the live objects."""

from collections.abc import Callable
from typing import Any

from ...model import actions
from ..change.places import Namespace
from ..change.transaction import Step
from . import files, kernel, learners, loaders, tensors, variables

_STEPS: dict[type[actions.Action], Callable[[Any, Namespace], list[Step]]] = {
    actions.MoveTo: tensors.move,
    actions.RegisterAttribute: tensors.register,
    actions.Narrow: tensors.narrow,
    actions.MakeLeaf: tensors.make_leaf,
    actions.DropGraphs: tensors.drop_graphs,
    actions.ClearGradients: tensors.clear_gradients,
    actions.SetValue: variables.set_value,
    actions.MakeAgain: variables.make_again,
    actions.Renumber: variables.renumber,
    actions.StepOneByOne: variables.step_one_by_one,
    actions.Forget: variables.forget,
    actions.SetLoaderOptions: loaders.set_options,
    actions.GiveGenerator: loaders.give_generator,
    actions.SetDefaultDevice: kernel.set_default_device,
    actions.UseDtype: kernel.use_dtype,
    actions.ReleaseHistory: kernel.release_history,
    actions.WriteWeights: files.write_weights,
    actions.KeepVacant: files.keep_vacant,
    actions.SwitchFrameworkToCpu: learners.switch_to_cpu,
    actions.AddCallback: learners.add_callback,
    actions.AccumulateMetric: learners.accumulate_metric,
    actions.RestoreLearners: learners.restore,
}


def steps_for(action: actions.Action, namespace: Namespace) -> list[Step]:
    return _STEPS[type(action)](action, namespace)
