"""Mixed precision stays on with any accelerator. On the CPU, where CUDA's is off, it would change the results."""

from ..flow.graph import Call
from ..libraries import backends
from ..model.machine import ACCELERATORS
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from .device_variable import Variable
from .speller import Speller, both


def translate(speller: Speller, call: Call) -> None:
    """For an `autocast` or a `GradScaler`."""
    site, node, is_autocast = call.site, call.site.call, call.name in backends.AUTOCASTS
    assert node
    successor, positional = backends.CUDA_PRECISION.get(call.name, ("", ()))
    device = None if successor else syntax.argument(node, 0, "device_type", "device")
    is_for_one_backend = getattr(device, "value", None) in ACCELERATORS if device else not is_autocast
    if not is_for_one_backend or call.is_open or not speller.has(backends.MPS_MIXED_PRECISION_SINCE):
        return
    rest = [one for one in node.args if one is not device]
    names = positional or (("dtype", "enabled") if is_autocast else ("init_scale",))
    if len(rest) > len(names):
        raise CannotEdit("it has too many arguments")
    given = dict(zip(names, rest, strict=False)) | {str(one.arg): one.value for one in node.keywords}
    options = {name: site.at(one) for name, one in given.items() if one is not device}

    def with_device(variable: Variable) -> list[Change]:
        texts = {name: one.text for name, one in options.items()}
        texts["enabled"] = both(options.get("enabled"), variable.is_accelerator())
        callee = f"{speller.torch(site)}.{successor}" if successor else site.at(node.func).text
        arguments = [variable.kind, *(f"{name}={text}" for name, text in texts.items())]
        return changes.replace(*site, f"{callee}({', '.join(arguments)})")

    speller.defer(site, with_device)


def translate_cast(speller: Speller, call: Call) -> None:
    """For `custom_fwd` and `custom_bwd`, which act only under the autocast of the device that they name."""
    site, kind = call.site, call.keywords.get("device_type")
    is_for_cuda = ".cuda." in call.name or (kind and kind.site and getattr(kind.site.node, "value", None) == "cuda")
    if not is_for_cuda or not speller.has(backends.MPS_MIXED_PRECISION_SINCE):
        return
    if site.call and site.call.args:
        raise CannotEdit("it is no decorator here")
    options = [f"{name}={one.site.text}" for name, one in call.keywords.items() if one.site and one is not kind]

    def with_device(variable: Variable) -> list[Change]:
        arguments = ", ".join([f"device_type={variable.kind}", *options])
        return changes.replace(*site, f"{speller.torch(site)}.amp.{call.last_name}({arguments})")

    speller.defer(site, with_device)
