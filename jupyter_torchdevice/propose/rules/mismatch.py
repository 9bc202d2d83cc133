"""`mismatch`: one operation was given tensors on different devices."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from types import FrameType

import torch

from ...apply.move import Move
from ...apply.places import Place
from ...diagnosis import Culprit
from ...live import devices, read, tensors
from ...locate import readers, torch_api
from ...locate.holders import holder_of
from ...locate.values import Operand, is_tensor
from ...source import changes, syntax
from .. import checks, cpu, modules, spelling
from ..plan import Finding, Inquiry, Remedy, situated
from ..survey import survey


def examine(inquiry: Inquiry) -> Finding:
    if remedy := cpu.follow_default_device(inquiry):
        return Finding(
            f"{situated(remedy.culprits)}, but its batches are on cpu.", remedy.reason, remedy.culprits, [remedy]
        )
    if re.search("DispatchKeySet|legacy constructor", inquiry.failure.message):
        return _legacy_constructor(inquiry)
    if finding := _function_for_the_cpu(inquiry):
        return finding
    found = survey(inquiry, checks.mixed_devices, checks.FORESEEABLE)
    if not found.verdicts:
        return _inside_a_library(inquiry)
    remedy, bystanders = found.remedy, found.verdicts[0].bystanders
    causes = remedy.culprits if remedy else found.culprits
    others = [one for one in bystanders if one.device != causes[0].device]
    # "h0 is on cpu, but model is on mps:0" tells more than "but self.lstm is".
    others = [*_model_around(inquiry, others[0].device), *others] if others else []
    summary = (
        f"{situated(causes)}, but {situated(others[:1])}." if others else f"{situated(causes)}, apart from the rest."
    )
    explanation = remedy.reason if remedy else "No edit is certain to be right here. Move one side with .to()."
    return Finding(summary, explanation, found.culprits, found.remedies, others)


def _function_for_the_cpu(inquiry: Inquiry) -> Finding | None:
    """Earlier cells called this function with plain numbers, so no edit inside it can ask its argument for a device."""
    top, forecast = inquiry.failure.top, inquiry.forecast
    if not top or top is inquiry.site or not isinstance(top.node, ast.Call) or not isinstance(top.node.func, ast.Name):
        return None
    calls = readers.calls_of(inquiry.trail, top.node.func.id, top)
    earlier = [
        one for one in calls if not one.scope.function and one.node is not top.node and inquiry.trail.has_run(one)
    ]
    given = [forecast.operand(top.at(node)) for node in top.node.args]
    away = {index: one for index, one in enumerate(given) if checks.on_accelerator(inquiry, one.value)}
    before = [
        forecast.peek(one.at(node))
        for one in earlier
        for index, node in enumerate(getattr(one.node, "args", ()))
        if index in away
    ]
    if not any(value is not read.UNKNOWN and not inquiry.placement.leaves(value) for value in before):
        return None
    if not all(is_tensor(one.value) for one in away.values()):
        return None
    culprits = [inquiry.row(one) for one in away.values()]
    edit = [change for one in away.values() for change in changes.append(top.document, one.node, ".cpu()")]
    return Finding(
        f"{situated(culprits)}, but {top.node.func.id} works on cpu.",
        "Earlier cells rely on that, so it is given a copy. Gradients flow back through the copy.",
        culprits,
        [Remedy("copy-to-cpu", "Pass {} on the CPU", edit, culprits=culprits)],
    )


def _model_around(inquiry: Inquiry, device: str) -> Iterator[Culprit]:
    for site in inquiry.failure.sites:
        owner = site.scope.real(site.scope.self_name) if site.scope.self_name else None
        if read.is_a(owner, torch.nn.Module) and {tensors.device_of(one) for _, one in tensors.weights(owner)} == {
            device
        }:
            if (holder := holder_of(owner, site)) and holder.variable != site.scope.self_name:
                yield inquiry.culprit(holder.name, owner)
            return


def _rows(inquiry: Inquiry) -> list[Culprit]:
    operands = inquiry.operation.operands if inquiry.operation else ()
    return [inquiry.row(one) for one in operands if inquiry.placement.leaves(one.value)]


def _legacy_constructor(inquiry: Inquiry) -> Finding:
    site = inquiry.site
    given = site and isinstance(site.node, ast.Call) and syntax.keyword(site.node, "device")
    if site and given and isinstance(site.node, ast.Call) and syntax.called_name(site.node) in torch_api.CPU_MAKERS:
        edit = changes.drop_keyword(site.document, site.node, "device")
        edit += changes.append(site.document, site.node, f".to({site.document.text_of(given)})")
        culprit = inquiry.culprit(site.text, read.UNKNOWN)
        remedy = Remedy("move-at-source", "Make the tensor first, and then move it", edit)
        return Finding(
            f"{site.document.brief(site.node.func)} can only make a tensor on the CPU.", "", [culprit], [remedy]
        )
    return Finding(
        "Your tensors are where they should be: this PyTorch cannot call Tensor.new() on their device.",
        f"The fault is in PyTorch {torch.__version__}, and a newer release has it mended. "
        f"Until you upgrade, use the CPU.",
        bystanders=_rows(inquiry),
    )


def _inside_a_library(inquiry: Inquiry) -> Finding:
    """The user's operands agree, so look at the frames beneath their call."""
    site = inquiry.site
    frames = inquiry.failure.beneath[site][::-1] if site else []
    held = (
        device
        for frame in frames
        for value in frame.f_locals.values()
        if checks.is_placed(value)
        for device in inquiry.placement.devices(value)
    )
    if site and (device := next(filter(devices.is_accelerator, held), None)):
        for frame in frames:
            if remedy := _stray_module(inquiry, frame, device) or _stray_attribute(inquiry, frame, device):
                return Finding(
                    f"{situated(remedy.culprits)}, but its input is on {device}.",
                    remedy.reason,
                    remedy.culprits,
                    [remedy],
                )
        if finding := _stray_factory(inquiry, frames, device):
            return finding
    return Finding(
        "Tensors on two devices met, somewhere that cannot be traced back to a variable.",
        "The stray is probably made inside the call that failed. Running on the CPU is the one sure way round it.",
        bystanders=_rows(inquiry),
    )


def _stray_module(inquiry: Inquiry, frame: FrameType, device: str) -> Remedy | None:
    module = frame.f_locals.get("self")
    is_astray = read.is_a(module, torch.nn.Module) and inquiry.placement.devices(module) == {"cpu"}
    if not (is_astray and inquiry.site and holder_of(module, inquiry.site)):
        return None
    return modules.mend(inquiry, Operand(inquiry.site, module), device, ())


def _stray_attribute(inquiry: Inquiry, frame: FrameType, device: str) -> Remedy | None:
    owner = frame.f_locals.get("self")
    strays = [
        name
        for name, value in read.fields(owner).items()
        if name in frame.f_code.co_names
        and read.is_a(value, torch.Tensor)
        and inquiry.placement.devices(value) == {"cpu"}
        and not tensors.is_trainable(value)
    ]
    holder = holder_of(owner, inquiry.site) if strays and inquiry.site else None
    if not holder or not holder.can_be_written:
        return None
    site, names = modules.line_for(inquiry, holder), [f"{holder.name}.{name}" for name in strays]
    spelled = spelling.device_at(inquiry, site, device, last_resort=True)
    return Remedy(
        "move-attribute",
        f"Move {{}} to {device}",
        changes.insert_before(site.document, site.statement, *(f"{name} = {name}.to({spelled})" for name in names)),
        [Move(tuple(Place(owner, read.Field(name)) for name in strays), device)] if holder.is_global else [],
        f"{read.type_name(owner)} keeps it in a plain attribute, which .to() skips.",
        [inquiry.culprit(name, read.fields(owner)[stray]) for name, stray in zip(names, strays, strict=True)],
    )


def _stray_factory(inquiry: Inquiry, frames: list[FrameType], device: str) -> Finding | None:
    """An installed package makes a tensor with no `device=`. It is not ours to edit, but its default is."""
    site = inquiry.site
    frame = next((one for one in frames if not str(one.f_globals.get("__name__")).startswith("torch.")), None)
    if (
        not site
        or not frame
        or not hasattr(torch.device, "__enter__")
        or not isinstance(site.statement, ast.Assign | ast.Expr | ast.Return)
    ):
        return None
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(frame.f_code)))
    except (OSError, SyntaxError):
        return None
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and syntax.root_name(node) == "torch")
    factory = next(
        (one for one in calls if syntax.called_name(one) in torch_api.FACTORIES and not syntax.keyword(one, "device")),
        None,
    )
    if not factory or not any(
        checks.on_accelerator(inquiry, one.value) for one in (inquiry.operation.operands if inquiry.operation else ())
    ):
        return None
    context, edit = spelling.qualified(site, "torch.device")
    anchors = inquiry.operation.operands if inquiry.operation else ()
    edit += changes.put_under(
        site.document, site.statement, f"with {context}({spelling.device_at(inquiry, site, device, anchors, True)}):"
    )
    where = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
    named = [
        name
        for name, value in frame.f_locals.items()
        if checks.is_placed(value) and inquiry.placement.devices(value) == {"cpu"}
    ]
    culprits = [inquiry.culprit(name, frame.f_locals[name], f"made in {where}") for name in named]
    return Finding(
        f"{where} makes a tensor on cpu, but its input is on {device}.",
        f"It calls {ast.unparse(factory.func)}() with no device. "
        f"An installed package is never edited, so the fix sets the default for this call.",
        culprits or [inquiry.culprit(ast.unparse(factory), read.UNKNOWN, f"made in {where}")],
        [Remedy("default-device-for-call", f"Make {device} the default device during this call", edit)],
        _rows(inquiry),
    )
