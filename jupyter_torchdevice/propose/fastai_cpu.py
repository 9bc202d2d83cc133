"""`default-device-cpu`. Alone, `default_device(False)` breaks each Learner that exists, so they have to follow."""

import ast
from collections.abc import Iterator
from itertools import takewhile

from ..locate.dependencies import Statement, written_by
from ..runtime.apply.steps import Assign
from ..runtime.libraries import fastai
from ..runtime.live import read
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from .evacuation import SLOWER, evacuation
from .plan import Inquiry, Remedy

_SWITCH = "default_device(False)"


def default_device_cpu(inquiry: Inquiry) -> Remedy | None:
    namespace = inquiry.failure.namespace
    if not fastai.is_at_work(inquiry.failure.frames, namespace.values()) or (edit := switch(inquiry)) is None:
        return None
    edit += _loaders_on_cpu(inquiry)
    if not edit:
        return None
    steps = [setting(), *evacuation(namespace, followers(inquiry))]
    label = "Have fastai use the CPU, and take each Learner there"
    return Remedy("default-device-cpu", label, edit, steps, button="Switch fastai to CPU", note=SLOWER)


def setting() -> Assign:
    return Assign(fastai.default_device_setting(), False)


def followers(inquiry: Inquiry) -> set[str]:
    """Each Learner and DataLoaders, and the variables that were computed from them."""
    variables = inquiry.failure.namespace.items()
    names = {name for name, value in variables if name[:1] != "_" and fastai.follows_default_device(value)}
    seeds = [one for one in inquiry.dependencies.statements if one.writes & names or "default_device" in one.reads]
    return names | written_by(inquiry.dependencies.downstream(seeds))


def switch(inquiry: Inquiry) -> list[Change] | None:
    """Put the call before anything can ask for the default device. None if no cell imports fastai."""
    statements = inquiry.dependencies.statements
    if not (first := next(filter(_imports_fastai, statements), None)):
        return None
    has_name = ast.unparse(first.node).endswith("import *") and "default_device" in inquiry.failure.namespace
    lines = [_SWITCH] if has_name else ["from fastai.torch_core import default_device", _SWITCH]
    rest = first.document.statements[first.document.statements.index(first.node) :]
    imports = list(takewhile(syntax.is_import, rest))
    is_there = any(ast.unparse(one) == _SWITCH for one in rest[len(imports) :][:1])
    edit = [] if is_there else changes.insert_after(first.document, imports[-1], *lines)
    for statement in statements:
        for call in statement.calls:
            if syntax.called_name(call) == "default_device" and (given := syntax.arguments(call)):
                edit += changes.ensure(statement.document, given[0], "False")
    return edit


def _imports_fastai(statement: Statement) -> bool:
    text = ast.unparse(statement.node) if syntax.is_import(statement.node) else ""
    return "fastai" in text or "fastbook" in text


def _loaders_on_cpu(inquiry: Inquiry) -> Iterator[Change]:
    """A `device=` that is given to fastai's loaders would override the default."""
    for statement in inquiry.dependencies.statements:
        made = map(inquiry.failure.namespace.get, statement.writes)
        if statement.document is inquiry.failure.cell or any(map(fastai.follows_default_device, made)):
            for call in statement.calls:
                given = syntax.keyword(call, "device")
                makes_loaders = syntax.called_name(call).startswith(("from_", "dataloaders", "DataLoader"))
                if makes_loaders and given and "default_device" not in ast.unparse(given):
                    yield from changes.ensure(statement.document, given, '"cpu"')


def follow_default_device(inquiry: Inquiry) -> Remedy | None:
    """The user's own `default_device(False)` came after a Learner was made, and only its batches obey."""
    namespace = inquiry.failure.namespace
    variables = namespace.items() if fastai.uses_the_cpu() else ()
    left = {name: value for name, value in variables if name[:1] != "_" and fastai.is_on_accelerator(value)}
    calls = [one for one in inquiry.dependencies.statements if ast.unparse(one.node) == _SWITCH] if left else []
    if not calls:
        return None
    lines = [] if "to_cpu" in namespace else ["from fastai.torch_core import to_cpu"]
    for name, learner in left.items():
        lines += [f"{name}.dls.cpu()", f"{name}.model.cpu()"]
        if read.attribute(learner, "opt") is not None:
            lines.append(f"for state in {name}.opt.state.values(): state.update(to_cpu(state))")
    try:
        edit = changes.insert_after(calls[-1].document, calls[-1].node, *lines)
    except CannotEdit:
        return None
    return Remedy(
        "default-device-cpu",
        "Take each Learner to the CPU as well",
        edit,
        evacuation(namespace, set(left)),
        reason=f"{_SWITCH} sends every batch to the CPU, and leaves a Learner that already exists where it was.",
        culprits=[inquiry.culprit(f"{name}.model", read.attribute(one, "model")) for name, one in left.items()],
        note=SLOWER,
    )
