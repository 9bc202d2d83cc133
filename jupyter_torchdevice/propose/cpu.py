"""The fixes that give up the accelerator: `move-to-cpu` and `default-device-cpu`."""

import ast
from collections.abc import Iterable, Iterator
from itertools import pairwise

import torch

from .. import private
from ..apply.move import Move
from ..apply.places import Place
from ..apply.steps import Assign, SetDefaultDevice
from ..apply.transaction import Step
from ..libraries import fastai
from ..live import devices, read
from ..live.walk import Sort, Walk
from ..locate.dependencies import Statement
from ..source import changes, syntax
from ..source.changes import Change
from . import hardware, modules, spelling
from .plan import Inquiry, Remedy

_SLOWER = "The CPU is slower, often many times."


def move_to_cpu(inquiry: Inquiry) -> Remedy | None:
    dependencies, namespace = inquiry.dependencies, inquiry.failure.namespace
    variables = [name for name, value in namespace.items() if name[0] != "_" and _is_accelerator_variable(name, value)]
    choosing = [one for one in dependencies.statements if one.writes.intersection(variables)]
    involved = list(dict.fromkeys([*dependencies.upstream, *choosing]))
    torch_name = spelling.module_name(namespace, "torch")
    as_device = f'{torch_name}.device("cpu")' if torch_name else '"cpu"'
    choices = {name: '"cpu"' if type(namespace[name]) is str else as_device for name in variables}
    edits = {one: edit for one in involved if (edit := list(_choosing_cpu(one, choices, as_device)))}
    affected = dependencies.downstream(edits)
    names = {name for one in (*involved, *affected) for name in one.writes} | {
        name for one in involved for name in one.reads
    }
    if any(modules.is_unmovable(namespace.get(name)) for name in names):
        return None
    steps: list[Step] = [Assign(Place(namespace, name), type(namespace[name])("cpu")) for name in variables]
    steps += [SetDefaultDevice("cpu")] if devices.is_accelerator(private.default_device()) else []
    edit = [change for one in edits.values() for change in one]
    if fastai.is_at_work(inquiry.failure.frames, (namespace.get(name) for name in names)) and (
        switch := _switch(inquiry)
    ):
        edit += [change for change in switch.changes if not any(change.clashes_with(other) for other in edit)]
        steps += switch.steps
        names |= _fastai_names(inquiry)
    if not edit:
        return None
    return Remedy(
        "move-to-cpu", "Run this on the CPU", edit, [*steps, _move(inquiry, names)], button="Move to CPU", note=_SLOWER
    )


def _is_accelerator_variable(name: str, value: object) -> bool:
    device = devices.device_named(value)
    return bool(device and devices.is_accelerator(device) and (type(value) is torch.device or "dev" in name.lower()))


def _choosing_cpu(statement: Statement, choices: dict[str, str], as_device: str) -> Iterator[Change]:
    """`choices` has the new value of each device variable."""
    document = statement.document
    replaced: set[ast.AST] = set()
    for node in syntax.own_nodes([statement.node]):
        if (
            isinstance(node, ast.Assign)
            and isinstance(node.targets[0], ast.Name)
            and (name := node.targets[0].id) in choices
        ):
            replaced.update(ast.walk(node.value))
            if document.text_of(node.value) != choices[name]:
                yield from changes.replace(document, node.value, choices[name])
    for mention in hardware.mentions(document, statement.node):
        if mention.node in replaced:
            continue
        if mention.form == "type":
            yield from hardware.as_cpu_type(mention)
        elif isinstance(mention.node, ast.Call) and mention.form == "method":
            yield from changes.replace_method(document, mention.node, "cpu()")
        else:
            yield from changes.replace(document, mention.node, as_device if "device(" in mention.text else '"cpu"')
    for node in ast.walk(statement.node):  # Lightning chooses its device by name
        if (
            isinstance(node, ast.Call)
            and (given := syntax.keyword(node, "accelerator"))
            and isinstance(given, ast.Constant)
        ):
            yield from changes.replace(document, given, '"cpu"') if given.value != "cpu" else ()


def _move(inquiry: Inquiry, names: Iterable[str]) -> Move:
    namespace, walk = inquiry.failure.namespace, Walk(0)
    held = sorted(name for name in names if name in namespace and walk.sort(namespace[name]) is not Sort.CLOSED)
    return Move(tuple(Place(namespace, name) for name in held), "cpu", deep=True)


def _fastai_names(inquiry: Inquiry) -> set[str]:
    """Each Learner and DataLoaders, and the variables that were computed from them."""
    names = {
        name
        for name, value in inquiry.failure.namespace.items()
        if name[0] != "_" and fastai.follows_default_device(value)
    }
    seeds = [one for one in inquiry.dependencies.statements if one.writes & names or "default_device" in one.reads]
    return names | {name for one in inquiry.dependencies.downstream(seeds) for name in one.writes}


def _switch(inquiry: Inquiry) -> Remedy | None:
    """`default_device(False)`, before anything can ask for the default device."""
    statements = inquiry.dependencies.statements
    imports = [
        one
        for one in statements
        if isinstance(one.node, ast.Import | ast.ImportFrom) and "fast" in ast.unparse(one.node)
    ]
    imports = [one for one in imports if any(name in ast.unparse(one.node) for name in ("fastai", "fastbook"))]
    if not imports:
        return None
    first = imports[0]
    lines = ["default_device(False)"]
    if not (
        isinstance(first.node, ast.ImportFrom)
        and first.node.names[0].name == "*"
        and "default_device" in inquiry.failure.namespace
    ):
        lines.insert(0, "from fastai.torch_core import default_device")
    # After the run of imports that it is in, unless it is already there.
    block = first.document.statements[first.document.statements.index(first.node) :]
    last = next(
        (before for before, after in pairwise(block) if not isinstance(after, ast.Import | ast.ImportFrom)), block[-1]
    )
    following = block[block.index(last) + 1 :][:1]
    edit = (
        []
        if following and ast.unparse(following[0]) == lines[-1]
        else changes.insert_after(first.document, last, *lines)
    )
    for one in statements:
        for node in ast.walk(one.node):
            if (
                isinstance(node, ast.Call)
                and syntax.called_name(node) == "default_device"
                and (given := syntax.arguments(node))
            ):
                edit += changes.replace(one.document, given[0], "False") if ast.unparse(given[0]) != "False" else []
    return Remedy("", "", edit, [Assign(fastai.default_device_setting(), False)])


def default_device_cpu(inquiry: Inquiry) -> Remedy | None:
    namespace = inquiry.failure.namespace
    if not fastai.is_at_work(inquiry.failure.frames, namespace.values()) or not (switch := _switch(inquiry)):
        return None
    names = _fastai_names(inquiry)
    for one in inquiry.dependencies.statements:
        makes_loaders = (
            any(fastai.follows_default_device(namespace.get(name)) for name in one.writes)
            or one.document is inquiry.failure.cell
        )
        for node in syntax.own_nodes([one.node]) if makes_loaders else ():
            is_fastai_call = syntax.called_name(node).startswith(("from_", "dataloaders", "DataLoader"))
            if is_fastai_call and isinstance(node, ast.Call) and (given := syntax.keyword(node, "device")):
                switch.changes += (
                    changes.replace(one.document, given, '"cpu"') if "default_device" not in ast.unparse(given) else []
                )
    chosen = [name for name in names if _is_accelerator_variable(name, namespace.get(name))]
    steps = [
        *switch.steps,
        *(Assign(Place(namespace, name), type(namespace[name])("cpu")) for name in chosen),
        _move(inquiry, names),
    ]
    label = "Have fastai use the CPU, and take each Learner there"
    return (
        Remedy("default-device-cpu", label, switch.changes, steps, button="Switch fastai to CPU", note=_SLOWER)
        if switch.changes
        else None
    )


def follow_default_device(inquiry: Inquiry) -> Remedy | None:
    """`default_device(False)` came after a Learner was made, and only its batches obey."""
    namespace = inquiry.failure.namespace
    left = {name: value for name, value in namespace.items() if name[0] != "_" and fastai.is_left_behind(value)}
    calls = [one for one in inquiry.dependencies.statements if ast.unparse(one.node) == "default_device(False)"]
    if not left or not calls:
        return None
    lines = []
    for name, learner in left.items():
        lines += [f"{name}.dls.cpu()", f"{name}.model.cpu()"]
        if read.attribute(learner, "opt") is not None:
            lines.append(f"for state in {name}.opt.state.values(): state.update(to_cpu(state))")
    if "to_cpu" not in namespace:
        lines.insert(0, "from fastai.torch_core import to_cpu")
    try:
        edit = changes.insert_after(calls[-1].document, calls[-1].node, *lines)
    except changes.CannotEdit:
        return None
    culprits = [inquiry.culprit(f"{name}.model", read.attribute(learner, "model")) for name, learner in left.items()]
    reason = (
        "default_device(False) sends every batch to the CPU, and leaves a Learner that already exists where it was."
    )
    label = "Take each Learner to the CPU as well"
    return Remedy("default-device-cpu", label, edit, [_move(inquiry, left)], reason, culprits, note=_SLOWER)
