"""Where the source has moved a module, if anywhere."""

import ast
from collections.abc import Iterator

import torch

from ..runtime.live import read
from ..runtime.live.read import Field
from ..source import syntax
from .bindings import Binding, Trail
from .holders import Holder, holder_of
from .scopes import Site
from .values import Operand


def bindings_of(trail: Trail, holder: Holder) -> list[Binding]:
    if not holder.steps:
        return trail.bindings(holder.variable, holder.site)
    if type(step := holder.steps[-1]) is Field and not step.name.isdigit():
        return trail.attribute_bindings(holder.owner, step.name)[-1:]
    return []


def moves_in_source(trail: Trail, holder: Holder) -> Iterator[Site]:
    """The calls of `.to()` and its like on the module: as it is made, or later."""
    for binding in bindings_of(trail, holder):
        node = binding.value
        while node and (inner := syntax.receiver(node)):
            if syntax.called_name(node) in syntax.MOVES:
                yield binding.site.at(node)
            node = inner
    word = holder.steps[-1].name if holder.steps and type(holder.steps[-1]) is Field else holder.variable
    for cell in trail.cells:
        for call in cell.nodes_mentioning(word):
            if isinstance(call, ast.Call) and (owner := syntax.moved_by(call)):
                text = cell.brief(owner)
                if text == holder.name or (holder.steps and text == f"self.{word}"):
                    yield trail.site(cell, call)


def is_moved_in_source(trail: Trail, holder: Holder) -> bool:
    """Whether the module is, or one that it is a part of."""
    modules = (one for one in (holder, *holder.outwards()) if read.is_a(one.value, torch.nn.Module))
    return any(any(moves_in_source(trail, module)) for module in modules)


def is_kept_on_cpu(trail: Trail, module: Operand) -> bool:
    """Whether this is a part of a model that the user has put on the CPU in so many words."""
    holder = holder_of(module.value, module.site)
    return holder is not None and read.is_a(holder.owner, torch.nn.Module) and is_sent_to_cpu(trail, holder)


def is_sent_to_cpu(trail: Trail, holder: Holder) -> bool:
    return any("cpu" in site.text.rpartition(".")[2] for site in moves_in_source(trail, holder))
