"""fastai's default device. Alone, `default_device(False)` breaks each Learner that exists, so they have to follow."""

import ast
from dataclasses import replace
from itertools import takewhile

from ...flow.analysis import Analysis
from ...flow.graph import Call
from ...flow.values import assignments, constant
from ...model.actions import MoveTo, SwitchFrameworkToCpu
from ...model.diagnosis import Culprit, Fix
from ...model.evidence import Observed
from ...model.finding import Finding, situated
from ...model.machine import is_accelerator
from ...placement import names
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from ..fallbacks.move_to_cpu import SLOWER, CpuSwitch
from ..rule import Rule
from ..shared.failure import is_unmovable

_CALL = "default_device(False)"


def _followers(variables: dict[str, Observed]) -> set[str]:
    """Return the variables that hold a Learner or a loader."""
    return {name for name, seen in variables.items() if _is_a(seen, "Learner", "DataLoaders", "DataLoader")}


def _is_a(seen: Observed, *classes: str) -> bool:
    return any(name.startswith("fastai.") and name.rpartition(".")[2] in classes for name in seen.types)


def _settings(analysis: Analysis) -> list[Call]:
    return [call for call in analysis.flow.calls if call.name == "fastai.default_device" and call.all]


def _switch_changes(analysis: Analysis) -> list[Change] | None:
    """Add `default_device(False)` before anything can ask for the device. None if no cell imports fastai."""
    imports = (interval for interval in analysis.flow.intervals if _imports_fastai(interval.site.node))
    if not (first := next(imports, None)):
        return None
    document = first.site.document
    rest = document.statements[document.statements.index(first.site.statement) :]
    block = list(takewhile(syntax.is_import, rest))
    has_name = names.library_name(analysis.flow.globals, first.end, "fastai.default_device")
    lines = [_CALL] if has_name else ["from fastai.torch_core import default_device", _CALL]
    is_there = any(ast.unparse(statement) == _CALL for statement in rest[len(block) :][:1])
    edit = [] if is_there else changes.insert_after(document, block[-1], *lines)
    given = (call.all[0].site for call in _settings(analysis))
    return edit + [change for site in given if site for change in changes.ensure(*site, "False")]


def _imports_fastai(statement: ast.AST) -> bool:
    match statement:
        case ast.ImportFrom(str() as module) | ast.Import([ast.alias(module), *_]):
            return module.partition(".")[0] in ("fastai", "fastbook")
    return False


def examine(analysis: Analysis) -> Finding | None:
    """Explain a `default_device(False)` that came after a Learner was made, so that only its batches obey."""
    settings = [call for call in _settings(analysis) if call.has_run]
    if not settings or constant((last := settings[-1]).all[0].value) is not False:
        return None
    left = {name: seen for name, seen in analysis.evidence.variables.items() if _is_left(analysis, name, last)}
    if not left:
        return None
    models = {f"{name}.model": seen.members["model"] for name, seen in left.items()}
    culprits = [Culprit(name, " and ".join(sorted(seen.devices())), seen.description) for name, seen in models.items()]
    why = f"{_CALL} sends every batch to the CPU, and leaves a Learner that already exists where it was."
    finding = Finding(f"{situated(culprits)}, but its batches go to the CPU.", why, culprits)
    try:
        program = analysis.program.revised(_following(last, left))
    except CannotEdit:
        return finding
    moves = MoveTo(tuple((name,) for name in left), "cpu", deep=True)
    fix = Fix(SWITCH.id, "Take each Learner to the CPU as well", program, [moves], note=SLOWER)
    return replace(finding, fixes=[fix])


def _is_left(analysis: Analysis, name: str, setting: Call) -> bool:
    seen = analysis.evidence.variables[name]
    is_older = any(slot.time < setting.time for slot in assignments(analysis.flow.globals.variables, name))
    model = seen.members.get("model") if _is_a(seen, "Learner") and is_older else None
    return bool(model and any(map(is_accelerator, model.devices())) and not is_unmovable(analysis.flow, model))


def _following(setting: Call, learners: dict[str, Observed]) -> list[Change]:
    """Add the lines that take these Learners to the CPU, after the setting."""
    site: Site = setting.site
    has_name = names.library_name(setting.frame, setting.time, "fastai.to_cpu")
    trained = [
        name for name, seen in learners.items() if seen.members.get("opt", Observed("constant")).sort != "constant"
    ]
    lines = ["from fastai.torch_core import to_cpu"] if trained and not has_name else []
    for name in learners:
        lines += [f"{name}.dls.cpu()", f"{name}.model.cpu()"]
        lines += [f"for state in {name}.opt.state.values(): state.update(to_cpu(state))"] if name in trained else []
    return changes.insert_after(site.document, site.statement, *lines)


RULE = Rule("mismatch", examine)
SWITCH = CpuSwitch(
    "fastai",
    "default-device-cpu",
    "Have fastai use the CPU, and take each Learner there",
    _followers,
    _switch_changes,
    SwitchFrameworkToCpu(),
)
