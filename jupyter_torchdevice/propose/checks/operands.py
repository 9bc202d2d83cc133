"""Questions that every check asks of an operation's operands."""

from ...live import devices, read
from ...locate.values import Operand
from ...source import syntax
from ..plan import Inquiry


def on_accelerator(inquiry: Inquiry, value: object) -> bool:
    return any(map(devices.is_accelerator, inquiry.placement.devices(value)))


def written_out(inquiry: Inquiry, operand: Operand) -> list[Operand]:
    """The items of a container that is written out, such as `{"loss": losses}`; or else the operand itself."""
    nodes = syntax.items_of(operand.node)
    if not nodes or read.length(operand.value) != len(nodes):
        return [operand]
    values = [value for _, value in read.entries(operand.value)]
    return [
        part
        for node, value in zip(nodes, values, strict=True)
        for part in written_out(inquiry, Operand(operand.site.at(node), value))
    ]
