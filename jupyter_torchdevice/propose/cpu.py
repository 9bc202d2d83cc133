"""`move-to-cpu`: give up the accelerator, for all that the failing computation uses."""

import ast
from collections.abc import Iterator

from ..locate.dependencies import Statement, read_by, written_by
from ..runtime import private
from ..runtime.apply.steps import SetDefaultDevice
from ..runtime.libraries import accelerate, fastai
from ..runtime.live import devices
from ..source import changes, syntax
from ..source.changes import Change
from . import fastai_cpu, hardware, spelling
from .evacuation import SLOWER, accelerator_variables, evacuation
from .plan import Inquiry, Remedy


def move_to_cpu(inquiry: Inquiry) -> Remedy | None:
    dependencies, namespace = inquiry.dependencies, inquiry.failure.namespace
    variables = accelerator_variables(namespace)
    involved = list(dict.fromkeys([*dependencies.upstream, *dependencies.writing(variables)]))
    torch_name = spelling.module_name(namespace, "torch")
    as_device = f'{torch_name}.device("cpu")' if torch_name else '"cpu"'
    choices = {name: '"cpu"' if type(namespace[name]) is str else as_device for name in variables}
    edits = {one: edit for one in involved if (edit := list(_choosing_cpu(one, choices, as_device)))}
    names = {*variables, *read_by(involved), *written_by(involved), *written_by(dependencies.downstream(edits))}
    values = [namespace.get(name) for name in names]
    if any(map(accelerate.is_unmovable, values)):
        return None

    edit = [change for own in edits.values() for change in own]
    remedy = Remedy("move-to-cpu", "Run this on the CPU", edit, button="Move to CPU", note=SLOWER)
    if devices.is_accelerator(private.default_device()):
        remedy.steps.append(SetDefaultDevice("cpu"))
    if fastai.is_at_work(inquiry.failure.frames, values) and (switch := fastai_cpu.switch(inquiry)) is not None:
        remedy.changes += [change for change in switch if not any(map(change.clashes_with, edit))]
        remedy.steps.append(fastai_cpu.setting())
        names |= fastai_cpu.followers(inquiry)
    remedy.steps += evacuation(namespace, names)
    return remedy if remedy.changes else None


def _choosing_cpu(statement: Statement, choices: dict[str, str], as_device: str) -> Iterator[Change]:
    """`choices` has the new value of each device variable."""
    document = statement.document
    replaced: set[ast.AST] = set()
    for node in syntax.own_nodes([statement.node]):
        match node:
            case ast.Assign([ast.Name(name), *_], value) if name in choices:
                replaced.update(ast.walk(value))
                yield from changes.ensure(document, value, choices[name])
    for mention in hardware.mentions(document, statement.node):
        if mention.node in replaced:
            continue
        if mention.form == "default":
            yield from hardware.as_default_device(mention, '"cpu"')
        elif mention.form == "type":
            yield from hardware.as_cpu_type(mention)
        elif isinstance(mention.node, ast.Call) and mention.form == "method":
            yield from changes.replace_method(document, mention.node, "cpu()")
        else:
            yield from changes.replace(document, mention.node, as_device if "device(" in mention.text else '"cpu"')
    for call in statement.calls:
        if isinstance(given := syntax.keyword(call, "accelerator"), ast.Constant):  # as Lightning's Trainer takes it
            yield from changes.ensure(document, given, '"cpu"')
