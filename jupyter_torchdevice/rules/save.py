"""`save`: this PyTorch cannot write something that is on the device, or a device itself."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from ..flow.analysis import Analysis
from ..flow.graph import Call
from ..flow.values import UNKNOWN, Argument, Device, Object, Tensor, contents, is_module, is_plain, submodules
from ..libraries.operators import STORAGE_LABELLER
from ..model.diagnosis import Culprit
from ..model.finding import Finding, Rewrite, situated
from ..model.wording import listing
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from .rule import Fallback, Rule
from .shared.arguments import is_on_accelerator, items_written_out
from .shared.culprits import culprit
from .shared.failure import failed_call, failure_of

OLD_TORCH = "This PyTorch has no way to label that device in a file. A newer one has."


def examine(analysis: Analysis) -> Finding:
    call = failed_call(analysis)
    if is_scripted(analysis):
        return _scripted_device(call)
    given = [argument for argument in call.all if argument.site] if call else []
    misplaced = list(filter(is_on_accelerator, given))
    misplaced = misplaced or [
        argument for argument in given[:1] if argument.value is UNKNOWN or contents(argument.value).items
    ]
    rows = [culprit(analysis.flow, site.text, value, device=analysis.machine.best) for value, site in misplaced if site]
    summary = f"{situated(rows)}, and cannot be saved from there." if rows else "This cannot be saved from its device."
    rewrite = None
    with suppress(CannotEdit):
        if call and len(misplaced) == 1:
            rewrite = Rewrite(
                "save-from-cpu", "Save a copy that is on the CPU", list(_copying(analysis, call, misplaced[0]))
            )
    rewrite = rewrite if rewrite and rewrite.changes else labelled_as_cpu(analysis)
    return Finding(summary, f"{OLD_TORCH} The file that it began is cut short.", rows, rewrite=rewrite)


def if_it_helps(fix: Fallback) -> Fallback:
    """Withhold a fallback from TorchScript's error: a `torch.device` cannot be saved even when it says cpu."""
    return lambda analysis: None if is_scripted(analysis) else fix(analysis)


def is_scripted(analysis: Analysis) -> bool:
    """Whether it was TorchScript that could not save a value."""
    return "IValue" in failure_of(analysis).message


def _scripted_device(call: Call | None) -> Finding:
    """Explain which attributes of a scripted model hold a `torch.device`."""
    models = [(site.text, value) for value, site in (call.all if call else ()) if site and type(value) is Object]
    rows = [
        Culprit(f"{name if part is model or not part.of_class else part.of_class.name}.{key}", device, "torch.device")
        for name, model in models
        for part in submodules(model)
        for key, slot in part.attributes.items()
        if type(slot.value) is Device and (device := slot.value.name or "unknown")
    ]
    subject = listing(row.name for row in rows) or "An attribute"
    advice = "On this one, drop the attribute and use the device of an input or a parameter instead."
    summary = f"{subject} holds a torch.device, which this PyTorch cannot save."
    return Finding(summary, f"A newer PyTorch saves it. {advice}", rows)


def _copying(analysis: Analysis, save: Call, given: Argument) -> Iterator[Change]:
    """Yield the changes that save a CPU copy of a tensor, a state dict, or a literal of those and of plain data."""
    value, site = given
    if not site or not isinstance(node := site.node, ast.expr):
        raise CannotEdit("it is not written here")
    if any(
        call.site == site and call.last_name == "state_dict" and is_module(call.value(0))
        for call in analysis.flow.calls
    ):
        yield from changes.surround(site.document, node, "{k: v.cpu() for k, v in ", ".items()}")
    elif type(value) is Tensor and value.storage.is_tensor:
        yield from changes.append(site.document, node, ".cpu()")
    elif items := items_written_out(given):
        for item in items:
            yield from _copying(analysis, save, item)
    elif isinstance(node, ast.Name) and (made := _only_value(save, node.id)):
        yield from _copying(analysis, save, Argument(value, site.at(made)))
    elif not is_plain(value) or syntax.called_name(node) == "state_dict":
        raise CannotEdit("it may hold tensors at any depth")


def _only_value(save: Call, name: str) -> ast.expr | None:
    """Return the expression for a local variable, if the variable serves for nothing but the saving."""
    function, slot = save.frame.function, save.frame.variables.get(name)
    mentions = [node for node in ast.walk(function) if getattr(node, "id", "") == name] if function else []
    binding = slot.site.parent if slot and slot.site else None
    return binding.value if isinstance(binding, ast.Assign) and len(mentions) == 2 else None


def labelled_as_cpu(analysis: Analysis) -> Rewrite | None:
    """Have `torch.save` label every storage cpu. It copies each to the CPU anyway, and lacks only the label."""
    if not (site := failure_of(analysis).site):
        return None
    head = (
        "import unittest.mock",
        "# This PyTorch cannot label the accelerator's tensors in a file, so call them cpu.",
        f'with unittest.mock.patch("{STORAGE_LABELLER}", lambda storage: "cpu"):',
    )
    with suppress(CannotEdit):
        edit = changes.put_under(site.document, site.statement, *head)
        return Rewrite("save-as-cpu", "Write every tensor as a CPU tensor, and move nothing", edit)
    return None


RULE = Rule("save", examine)
