"""A mismatch inside an installed package. That is never edited, so the fix goes at the user's call."""

import ast
import inspect
import textwrap
from dataclasses import replace
from functools import partial
from types import FrameType

import torch

from ..locate import torch_api
from ..locate.failure import is_in_package, locals_of, parameters_of
from ..locate.holders import holder_of
from ..locate.scopes import Site
from ..locate.values import Operand, is_trainable
from ..runtime.live import read
from ..source import changes, syntax
from . import checks, destination, modules, spelling
from .options import calls_with
from .plan import Finding, Inquiry, Remedy, situated
from .reach import line_for, moving
from .relocate import Relocation


def inside_a_library(inquiry: Inquiry) -> Finding:
    """The user's operands agree, so look at the frames beneath their call."""
    site = inquiry.site
    frames = inquiry.failure.beneath[site][::-1] if site else []
    if site and (device := inquiry.placement.accelerator_among(locals_of(frames))):
        for frame in frames:
            remedies = (find(inquiry, site, frame, device) for find in _CAUSES)
            if remedy := next(filter(None, remedies), None):
                return Finding.of(remedy, f"{situated(remedy.culprits)}, but its input is on {device}.")
        innermost = next((frame for frame in frames if not is_in_package(frame, "torch")), None)
        if innermost and (remedy := _factory(inquiry, site, innermost, device)):
            return Finding.of(remedy, f"{_name_of(innermost)} makes a tensor on cpu, but its input is on {device}.")
    return Finding(
        "Tensors on two devices met, somewhere that cannot be traced back to a variable.",
        "The stray is probably made inside the call that failed. Running on the CPU is the one sure way round it.",
        bystanders=inquiry.operand_rows,
    )


def _name_of(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"


def _is_on_cpu(inquiry: Inquiry, value: object, kind: type) -> bool:
    return read.is_a(value, kind) and inquiry.placement.devices(value) == {"cpu"}


def _strays_in(inquiry: Inquiry, frame: FrameType) -> dict[str, object]:
    return {name: value for name, value in frame.f_locals.items() if _is_on_cpu(inquiry, value, torch.Tensor)}


def _module(inquiry: Inquiry, site: Site, frame: FrameType, device: str) -> Remedy | None:
    module = frame.f_locals.get("self")
    is_stray = _is_on_cpu(inquiry, module, torch.nn.Module) and holder_of(module, site)
    return modules.mend(inquiry, Operand(site, module), device) if is_stray else None


def _attribute(inquiry: Inquiry, site: Site, frame: FrameType, device: str) -> Remedy | None:
    owner = frame.f_locals.get("self")
    used = {name: value for name, value in read.fields(owner).items() if name in frame.f_code.co_names}
    strays = [name for name, one in used.items() if _is_on_cpu(inquiry, one, torch.Tensor) and not is_trainable(one)]
    if not strays or not (holder := holder_of(owner, site)) or not holder.can_be_written:
        return None
    line = line_for(inquiry, holder)
    spelled = destination.device_or_literal(inquiry, line, device)
    moves = (f"{holder.name}.{name} = {holder.name}.{name}.to({spelled})" for name in strays)
    return Remedy(
        "move-attribute",
        f"Move {{}} to {device}",
        changes.insert_before(line.document, line.statement, *moves),
        moving(device, *(holder.step_to(read.Field(name), used[name]) for name in strays)),
        reason=f"{read.type_name(owner)} keeps it in a plain attribute, which .to() skips.",
        culprits=[inquiry.culprit(f"{holder.name}.{name}", used[name]) for name in strays],
    )


def _bound_argument(inquiry: Inquiry, site: Site, frame: FrameType, device: str) -> Remedy | None:
    """A tensor that the user gave in advance, as in `partial(F.cross_entropy, weight=weights)`."""
    for name, value in _strays_in(inquiry, frame).items():
        calls = [one for one in calls_with(inquiry, name) if syntax.called_name(one.call) == "partial"]
        holder = holder_of(value, site) if len(calls) == 1 else None
        if holder and any(read.is_a(one, partial) for one in holder.objects):
            remedy = Relocation(inquiry, device, ()).mend(Operand(calls[0].given, value))
            return remedy and replace(remedy, steps=remedy.steps + moving(device, holder))
    return None


def _device_parameter(inquiry: Inquiry, site: Site, frame: FrameType, device: str) -> Remedy | None:
    """The function that the user called would have moved its data, if it had been told where to."""
    takes_it = frame.f_code.co_name == syntax.called_name(site.node) and "device" in parameters_of(frame.f_code)
    if not takes_it or frame.f_locals.get("device") is not None or not (strays := _strays_in(inquiry, frame)):
        return None
    remedy = destination.passing_device(inquiry, site, "device", device)
    culprits = [inquiry.culprit(name, value, f"in {_name_of(frame)}") for name, value in strays.items()]
    return remedy and replace(remedy, culprits=culprits)


_CAUSES = (_module, _attribute, _bound_argument, _device_parameter)


def _factory(inquiry: Inquiry, site: Site, frame: FrameType, device: str) -> Remedy | None:
    """The package makes a tensor with no `device=`, so change the default for the length of the call."""
    can_set_default = hasattr(torch.device, "__enter__")  # since PyTorch 2.0
    is_simple = isinstance(site.statement, ast.Assign | ast.Expr | ast.Return)
    has_input = any(checks.on_accelerator(inquiry, one.value) for one in inquiry.operands)
    if not (can_set_default and is_simple and has_input and (factory := _factory_in(frame))):
        return None
    context, edit = spelling.qualified(site, "torch.device")
    spelled = destination.device_or_literal(inquiry, site, device, inquiry.operands)
    edit += changes.put_under(site.document, site.statement, f"with {context}({spelled}):")
    named = _strays_in(inquiry, frame) or {ast.unparse(factory): read.UNKNOWN}
    return Remedy(
        "default-device-for-call",
        f"Make {device} the default device during this call",
        edit,
        reason=f"It calls {ast.unparse(factory.func)}() with no device, and an installed package is never edited.",
        culprits=[inquiry.culprit(name, value, f"made in {_name_of(frame)}") for name, value in named.items()],
    )


def _factory_in(frame: FrameType) -> ast.Call | None:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(frame.f_code)))
    except (OSError, SyntaxError):
        return None
    for node in ast.walk(tree):
        is_factory = syntax.root_name(node) == "torch" and syntax.called_name(node) in torch_api.FACTORIES
        if is_factory and isinstance(node, ast.Call) and not syntax.keyword(node, "device"):
            return node
    return None
