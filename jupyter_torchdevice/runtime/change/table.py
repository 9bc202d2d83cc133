"""Which function turns each kind of `Action` into the steps that carry it out."""

from collections.abc import Callable
from typing import Any

from ...model import actions
from ..adapters import adapters
from . import defaults, files, gradients, loaders, move, narrow, register, release, savings, variables
from .places import Namespace
from .transaction import Step

_STEPS: dict[type[actions.Action], Callable[[Any, Namespace], list[Step]]] = {
    actions.MoveTo: move.move_to,
    actions.RegisterAttribute: register.register_attribute,
    actions.Narrow: narrow.narrow,
    actions.CastWeights: savings.cast_weights,
    actions.Toggle: savings.toggle,
    actions.MakeLeaf: gradients.make_leaf,
    actions.DropGraphs: gradients.drop_graphs,
    actions.ClearGradients: gradients.clear_gradients,
    actions.SetValue: variables.set_value,
    actions.MakeAgain: variables.make_again,
    actions.Renumber: variables.renumber,
    actions.StepOneByOne: variables.step_one_by_one,
    actions.Forget: variables.forget,
    actions.SetLoaderOptions: loaders.set_options,
    actions.GiveGenerator: loaders.give_generator,
    actions.SetDefaultDevice: defaults.set_default_device,
    actions.UseDtype: defaults.use_dtype,
    actions.ReleaseHistory: release.release,
    actions.WriteWeights: files.write_weights,
    actions.KeepVacant: files.keep_vacant,
    **{action: steps for adapter in adapters() for action, steps in adapter.steps.items()},
}


def steps_for(action: actions.Action, namespace: Namespace) -> list[Step]:
    """Return the steps for an action, tied to the objects as they are now. Nothing changes until they are applied."""
    return _STEPS[type(action)](action, namespace)
