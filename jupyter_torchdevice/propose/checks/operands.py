"""Questions that every check asks of an operation's operands."""

from ...locate.values import Operand
from ...runtime.live import devices, read
from ...source import syntax
from ..plan import Inquiry


def on_accelerator(inquiry: Inquiry, value: object) -> bool:
    return any(map(devices.is_accelerator, inquiry.placement.devices(value)))


def written_out(*operands: Operand) -> list[Operand]:
    """The operands, with each container that is written out, such as `{"loss": losses}`, replaced by its items."""
    found = []
    for operand in operands:
        nodes = syntax.items_of(operand.node)
        if nodes and read.length(operand.value) == len(nodes):
            pairs = zip(nodes, read.entries(operand.value), strict=True)
            found += written_out(*(Operand(operand.site.at(node), value) for node, (_, value) in pairs))
        else:
            found.append(operand)
    return found
