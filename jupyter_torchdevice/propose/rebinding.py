"""Give a name a moved copy of its value, in a line of its own."""

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..locate import uses
from ..locate.bindings import Binding
from ..locate.values import Operand, is_trainable
from ..source import changes
from .conversions import Conversion, can_be_rebuilt
from .plan import Remedy

if TYPE_CHECKING:
    from .relocate import Relocation

STAYS_PUT = "A tensor stays where it was made until .to() makes a copy of it on another device."


def rebound(
    to: "Relocation", stray: Operand, binding: Binding, insert: Callable[..., list[changes.Change]], beside: ast.stmt
) -> Remedy | None:
    """Add the line `x = x.to(device)`."""
    site, name = binding.site.at(beside), stray.site.text
    if is_trainable(stray.value) or not can_be_rebuilt(stray.value) or not (device := to.spell(site)):
        return None
    head, tail = Conversion(to.inquiry, site, f".to({device})").around(stray.value)
    edit = insert(site.document, beside, f"{name} = {head}{name}{tail}")
    culprit = to.inquiry.row(stray, f"set in {binding.site.where}")
    return Remedy("move-at-source", f"Move {{}} to {to.device}", edit, reason=STAYS_PUT, culprits=[culprit])


def must_be_the_original(to: "Relocation", stray: Operand, binding: Binding) -> bool:
    """A moved copy would get no gradient of its own, or would take the writes that are meant for the original."""
    return is_trainable(stray.value) or any(uses.writes_to(to.inquiry.trail, binding, stray.site.text))
