"""Mixed precision stays on with any accelerator. On the CPU, where CUDA's is off, it would change the results."""

import ast

from ...flow.graph import Call
from ...knowledge import backends
from ...model.machine import ACCELERATORS
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from .device_variable import Variable
from .speller import Speller


def translate(speller: Speller, call: Call) -> None:
    """For an `autocast` or a `GradScaler`."""
    site, node, is_autocast = call.site, call.site.call, call.name in backends.AUTOCASTS
    assert node
    successor, positional = backends.CUDA_PRECISION.get(call.name, ("", ()))
    device = None if successor else syntax.argument(node, 0, "device_type", "device")
    is_for_one_backend = getattr(device, "value", None) in ACCELERATORS if device else not is_autocast
    if not is_for_one_backend or call.is_open or not speller.is_recent:
        return
    rest = [one for one in node.args if one is not device]
    names = positional or (("dtype", "enabled") if is_autocast else ("init_scale",))
    if len(rest) > len(names):
        raise CannotEdit("it has too many arguments")
    given = dict(zip(names, rest, strict=False)) | {str(one.arg): one.value for one in node.keywords}
    options = {name: site.at(one) for name, one in given.items() if one is not device}

    def with_device(variable: Variable) -> list[Change]:
        texts = {name: one.text for name, one in options.items()}
        texts["enabled"] = _both(options.get("enabled"), variable.is_accelerator())
        callee = f"{speller.torch(site)}.{successor}" if successor else site.at(node.func).text
        arguments = [variable.kind, *(f"{name}={text}" for name, text in texts.items())]
        return changes.replace(*site, f"{callee}({', '.join(arguments)})")

    speller.defer(site, with_device)


def _both(wish: Site | None, test: str) -> str:
    if not wish:
        return test
    if isinstance(wish.node, ast.Constant):
        return test if wish.node.value else wish.text
    return f"({wish.text}) and {test}" if isinstance(wish.node, ast.BoolOp | ast.IfExp) else f"{wish.text} and {test}"
