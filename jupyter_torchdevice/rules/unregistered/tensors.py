"""A tensor that is a plain attribute of a module. The fix makes it a buffer."""

import ast

from ...flow.graph import Flow
from ...flow.values import Crossing, Object, Slot, Tensor
from ...placement.cause import SubstituteEdit
from ...placement.transfer import Transfer, Wording
from ...source import changes
from ...source.changes import CannotEdit
from ...source.site import Site
from .attribute import assignment_of, register_live

_WHY = "A module's .to() moves its parameters and buffers, and skips a tensor that is a plain attribute."


def why_untrained(flow: Flow, slot: Slot, site: Site) -> tuple[str, str] | None:
    """Return the reason and the advice, if an attribute is meant to be trained and is no parameter."""
    value = slot.value
    if type(value) is not Tensor or value.is_parameter or value.storage.is_trained or value.storage.is_written:
        return None
    if value.is_leaf:
        return "`parameters()` skips a plain tensor", "Wrap it in `nn.Parameter`"
    moved = (move.source.value for move in flow.transfers if move.source and move.site.statement is site.statement)
    if any(type(original) is Tensor and original.is_parameter for original in moved):
        return "a moved copy of a parameter is a plain tensor", "Leave it to the model's own `.to()`"
    return None


def _as_buffer(flow: Flow, crossing: Crossing, device: str) -> Transfer:
    """Write `register_buffer`. The buffer is not persistent, so that checkpoints from before the edit still load."""
    module, (document, target), statement = crossing.subject, crossing.site, assignment_of(crossing)
    assert type(module) is Object and isinstance(target, ast.Attribute)
    if module.is_cast or (module.moved_with and module.moved_with.is_cast):
        raise CannotEdit("a buffer would be cast with the module")
    opening = f'{document.text_of(target.value)}.register_buffer("{crossing.name}", '
    edit = changes.replace_target(document, statement, opening)
    edit += changes.surround(document, statement, "", ", persistent=False)")
    wording = Wording("register-buffer", "Register {} as a buffer", _WHY)
    return Transfer(crossing, device, edit, actions=register_live(flow, crossing, device), wording=wording)


AS_BUFFER = SubstituteEdit("buffer", 0.7, _as_buffer)
