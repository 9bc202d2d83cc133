"""`export-state-dict`: get the trained weights onto disk, whatever else is wrong."""

import re
from itertools import count
from pathlib import Path

from ...flow.analysis import Analysis
from ...flow.library.training import models_of
from ...libraries.names import behaviour_of
from ...model.actions import KeepVacant, WriteWeights
from ...model.diagnosis import Fix
from ...placement import names
from ...source import changes
from ..shared.failure import HeldObject, failed_call, failure_of, in_use

_ID, _BUTTON = "export-state-dict", "Export state_dict"


def export_weights(analysis: Analysis) -> Fix | None:
    """Offer to write the weights to a new file, with no edit and no re-run."""
    if not (model := _main_model(analysis)):
        return None
    file = _free_name(model)
    label, action = f"Save a CPU copy of {model.name}'s weights", WriteWeights(model.path, file, model.function)
    return Fix(_ID, label, analysis.program, [action], _BUTTON, _loading(model, file), rerun=None)


def instead_of_saving(analysis: Analysis) -> Fix | None:
    """Offer to replace a failed save with one of the model's state dict."""
    call, model = failed_call(analysis), _main_model(analysis)
    if not call or not call.site.call or not model:
        return None
    own = (name for name, seen in failure_of(analysis).frames[-1].variables.items() if seen is model.observed)
    if local := next(own, None):
        model = model._replace(path=(local,))
    elif model.function or call.site.document.path:  # it has no name there
        return None
    file = _free_name(model)
    save, edit = names.at_call(call, "torch.save")
    state = f"{{k: v.cpu() for k, v in {model.name}.state_dict().items()}}"
    edit += changes.replace(*call.site, f'{save}({state}, "{file}")')
    label, note = f"Save only {model.name}'s weights instead", _loading(model, file)
    return Fix(_ID, label, analysis.program.revised(edit), [KeepVacant(file)], _BUTTON, note)


def _main_model(analysis: Analysis) -> HeldObject | None:
    """Return the first model in the failing code that an optimizer trains, or else the first."""
    models = []
    for held in in_use(analysis):
        parts = held.observed.parts() if held.observed.sort == "object" else ()  # as a trainer's
        models += [held, *(held._replace(path=(*held.path, step), observed=part) for step, part in parts)]
    trained = {model.observed for model in models_of(*analysis.flow.optimizers)}
    return min(filter(_has_weights, models), key=lambda model: model.observed not in trained, default=None)


def _has_weights(held: HeldObject) -> bool:
    devices, is_loss = held.observed.devices(), "loss-layer" in map(behaviour_of, held.observed.types)
    return held.observed.sort == "module" and bool(devices) and "meta" not in devices and not is_loss


def _free_name(model: HeldObject) -> str:
    stem = re.sub(r"\W+", "-", model.name, flags=re.ASCII).strip("-") or "model"
    candidates = (f"{stem}-weights{f'-{number}' * (number > 1)}.pt" for number in count(1))
    return next(name for name in candidates if not Path(name).exists())


def _loading(model: HeldObject, file: str) -> str:
    return f'Writes `./{file}`. Load it with `{model.name}.load_state_dict(torch.load("{file}"))`.'
