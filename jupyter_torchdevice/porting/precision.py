"""Port mixed precision. It is on with any accelerator, and off on the CPU, where it would change the results."""

from ..flow.graph import Call
from ..libraries import backends
from ..model.machine import ACCELERATORS
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from .device_variable import DeviceVariable
from .writer import PortWriter, both


def translate(writer: PortWriter, call: Call) -> None:
    """Give an `autocast` or a `GradScaler` the device variable in place of one backend."""
    site, node, is_autocast = call.site, call.site.call, call.name in backends.AUTOCASTS
    assert node
    successor, positional = backends.CUDA_PRECISION.get(call.name, ("", ()))
    device = None if successor else syntax.argument(node, 0, "device_type", "device")
    is_for_one_backend = getattr(device, "value", None) in ACCELERATORS if device else not is_autocast
    if not is_for_one_backend or call.is_open or not writer.supports(backends.MPS_MIXED_PRECISION_SINCE):
        return
    rest = [argument for argument in node.args if argument is not device]
    names = positional or (("dtype", "enabled") if is_autocast else ("init_scale",))
    if len(rest) > len(names):
        raise CannotEdit("it has too many arguments")
    given = dict(zip(names, rest, strict=False)) | {str(keyword.arg): keyword.value for keyword in node.keywords}
    options = {name: site.at(value) for name, value in given.items() if value is not device}

    def with_device(variable: DeviceVariable) -> list[Change]:
        texts = {name: option.text for name, option in options.items()}
        texts["enabled"] = both(options.get("enabled"), variable.is_accelerator())
        callee = f"{writer.torch(site)}.{successor}" if successor else site.at(node.func).text
        arguments = [variable.kind, *(f"{name}={text}" for name, text in texts.items())]
        return changes.replace(*site, f"{callee}({', '.join(arguments)})")

    writer.defer(site, with_device)


def translate_cast(writer: PortWriter, call: Call) -> None:
    """Give `custom_fwd` or `custom_bwd` the device variable, since each acts only under its own device's autocast."""
    site, kind = call.site, call.keywords.get("device_type")
    is_for_cuda = ".cuda." in call.name or (kind and kind.site and getattr(kind.site.node, "value", None) == "cuda")
    if not is_for_cuda or not writer.supports(backends.MPS_MIXED_PRECISION_SINCE):
        return
    if site.call and site.call.args:
        raise CannotEdit("it is no decorator here")
    options = [
        f"{name}={option.site.text}" for name, option in call.keywords.items() if option.site and option is not kind
    ]

    def with_device(variable: DeviceVariable) -> list[Change]:
        arguments = ", ".join([f"device_type={variable.kind}", *options])
        return changes.replace(*site, f"{writer.torch(site)}.amp.{call.last_name}({arguments})")

    writer.defer(site, with_device)
