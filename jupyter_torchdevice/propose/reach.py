"""Where an edit, and a step, can get at an object that has a name."""

import ast
import weakref
from collections.abc import Iterable

from ..locate.bindings import Binding
from ..locate.holders import Holder
from ..locate.scopes import Site
from ..runtime.apply.move import Move, MoveInEach
from ..runtime.apply.places import Place
from ..runtime.apply.transaction import Step
from ..runtime.live.read import Field
from .plan import Inquiry


def line_for(inquiry: Inquiry, holder: Holder) -> Site:
    """The statement before which a line about `holder` can go: outside all loops that do not bind it."""
    site = holder.site
    binders = {one.target for one in inquiry.trail.bindings(holder.variable, site) if not one.is_parameter}
    statement = site.statement
    for part in site.document.lineage(site.statement):
        if part is site.scope.function or not binders.isdisjoint(ast.walk(part)):
            break
        if isinstance(part, ast.stmt):
            statement = part
    return site.at(statement)


def place_of(holder: Holder) -> Place | None:
    """None for what only a function's variables hold, since the re-run makes that afresh."""
    if not holder.is_global or any(type(step) not in (Field, int, str) for step in holder.steps):
        return None
    place = Place(holder.site.scope.namespace, holder.variable)
    for step in holder.steps:
        place = Place(place, step, holder.name)
    return place


def moving_siblings(device: str, owner: object, name: str, edited: Iterable[Binding]) -> list[Step]:
    """If it is the class's `__init__` that is edited, the other instances have to follow."""
    in_init = all(one.scope.name == "__init__" and one.scope.self_name for one in edited)
    return [MoveInEach(weakref.ref(type(owner)), name, device)] if in_init else []


def moving(device: str, *holders: Holder) -> list[Step]:
    places = tuple(filter(None, map(place_of, holders)))
    return [Move(places, device)] if places else []
