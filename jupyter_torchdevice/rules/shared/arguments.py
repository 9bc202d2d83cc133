"""The parts of a call's arguments."""

from ...flow.graph import Call
from ...flow.values import Argument, contents, placed
from ...model.machine import is_accelerator
from ...source import syntax


def items_written_out(argument: Argument) -> list[Argument]:
    """Return the items of a list, a tuple or a dict that is written out as an argument; none for anything else."""
    value, site = argument
    nodes, items = syntax.items_of(site and site.node), contents(value).values()
    if not site or len(nodes) != len(items):
        return []
    return [Argument(item, site.at(node)) for node, item in zip(nodes, items, strict=True)]


def is_on_accelerator(argument: Argument) -> bool:
    return any(is_accelerator(tensor.device) for tensor in placed(argument.value))


def on_accelerator(call: Call) -> list[Argument]:
    """Return a call's arguments that are on an accelerator. The items of a list literal count one by one."""
    given = (part for argument in call.all for part in items_written_out(argument) or [argument])
    return list(filter(is_on_accelerator, given))
