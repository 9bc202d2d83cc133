"""Keep random numbers as they are. A GPU has a generator of its own, so a draw there changes every later one."""

import ast
from collections.abc import Iterator

from ..flow.graph import Call, Flow
from ..flow.values import Crossing, Tensor, is_module
from ..libraries import effects, pytorch
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site


def is_drawn_on_cpu(flow: Flow, making: Crossing) -> bool:
    """Whether a factory has to draw its numbers on the CPU. Only unseeded noise in a loop need not."""
    call = making.site.call
    if not call or syntax.called_name(call) not in pytorch.RANDOM:
        return False
    is_seeded = syntax.keyword(call, "generator") or any(call.last_name in effects.SEEDING for call in flow.calls)
    return bool(is_seeded or not making.loops)


def then_moved(factory: Site, move: str) -> list[Change]:
    """Append a move, such as `.to(device)`, to a factory's call. A trainable tensor stays a leaf."""
    document, call = factory.document, factory.call
    assert call
    if not (trains := syntax.keyword(call, "requires_grad")):
        return changes.append(document, call, move)
    argument = "" if ast.unparse(trains) == "True" else document.text_of(trains)
    return changes.drop_keyword(document, call, "requires_grad") + changes.append(
        document, call, f"{move}.requires_grad_({argument})"
    )


def moved_afterwards(call: Call) -> list[Change]:
    """Turn a factory's `device=` into a `.to()` after it."""
    document, node = call.site.document, call.site.call
    if not node or not (device := syntax.keyword(node, "device")):
        return []
    move = f".to({document.text_of(device)})"
    if syntax.keyword(node, "requires_grad"):  # two keywords cannot be dropped at once, as they may share a comma
        return changes.replace(document, device, '"cpu"') + then_moved(call.site, move)
    return changes.drop_keyword(document, node, "device") + then_moved(call.site, move)


def drawn_once(flow: Flow) -> Iterator[Tensor]:
    """Yield the data that is drawn on the CPU beside another tensor, as by `randn_like`, outside any loop or model."""
    for call in filter(is_a_draw, flow.calls):
        result = call.result
        is_data = type(result) is Tensor and not result.storage.loops and not result.is_parameter
        is_data &= call.behaviour != "factory" and not is_module(call.frame.owner)
        if is_data and type(result) is Tensor and result.device == "cpu":
            yield result


def is_a_draw(call: Call) -> bool:
    """Whether a call draws random numbers."""
    if call.behaviour == "sample":
        return "sample" in call.last_name
    is_pytorchs = call.name.startswith(("torch.", "<tensor>."))
    return is_pytorchs and (call.last_name in pytorch.RANDOM or call.last_name.endswith(pytorch.RANDOM_FILLS))
