"""Turns an exception into a Diagnosis: gathers the evidence, asks the engine, and binds its fixes to live objects."""

import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any

import torch

from ... import engine
from ...boundary import boundary, fault_remarks
from ...flow.analysis import Analysis
from ...libraries import messages
from ...libraries.names import behaviour_of
from ...libraries.operators import MPS_FALLBACK
from ...model.devicemap import EARLIER, DeviceMap, Row
from ...model.diagnosis import Culprit, Diagnosis, Fix
from ...model.evidence import Evidence, Failure
from ...model.finding import Finding, unexplained
from ...model.kinds import Kind
from ...model.machine import ACCELERATORS
from ...model.program import Program
from ...rerun.planner import RerunPlanner
from ...source.document import Document
from ...source.files import is_installed
from ...source.modules import Modules
from .. import suspended
from ..adapters import adapters, after_failure, reasons_to_stay_on_cpu
from ..change.places import place_at
from ..notebook import Notebook
from ..observe import evidence, namespace
from ..observe.failure import failure_of, frames_of
from ..observe.missing_gpu import why_missing
from ..observe.recognise import Recognised
from ..running_stats import has_statistics
from .bound_fix import bound

_MOST_CULPRITS, _MOST_BYSTANDERS = 4, 3


def warm_up() -> None:
    """Do now what only the first card would wait for."""
    from ..observe import device_map, operands  # noqa: F401

    adapters()
    messages.families()
    behaviour_of("torch.nn.Linear")
    _modules(Notebook(), [])


def diagnose(
    error: BaseException,
    found: Recognised,
    cell: Document | None,
    notebook: Notebook,
    shell: Any,
    seconds: float,
    held_before: dict[str, int],
) -> Diagnosis:
    """The card for an error that came `seconds` into a cell. `held_before` is what the previous traceback held."""
    faults: list[str] = []
    finding, fixes = unexplained(found.message), list[Fix]()
    with boundary("reading the notebook", faults):
        memory = _map_at_failure(shell, cell, held_before) if found.kind == "out-of-memory" else None
        analysis = _analysis_of_failure(error, found, cell, notebook, shell, seconds, memory)
        finding = engine.explain(analysis, faults)
        fixes = _buttons(finding.fixes, analysis, shell.user_ns, faults)
    if not any(fix.rerun and fix.rerun.needs_suspended_calls for fix in fixes):
        suspended.take()
    return diagnosis_of(found.kind, finding, fixes, cell, faults)


def _buttons(fixes: list[Fix], analysis: Analysis, variables: dict[str, Any], faults: list[str]) -> list[Fix]:
    """The fixes with their re-runs and steps. If the best one would repeat work, it comes first without its re-run."""
    planner, buttons = None, list[Fix]()
    with boundary("working out the re-run", faults):
        planner = RerunPlanner.of(analysis, lambda path: has_statistics(place_at(path, variables).get()))
    for fix in fixes:
        with boundary(f"preparing {fix.id}", faults):
            planned = planner.planned(fix) if planner and fix.rerun else replace(fix, rerun=None)
            if planned.rerun and planned.rerun.warning and not buttons and (fix.actions or fix.edits):
                buttons.append(bound(_without_rerun(fix), variables))
            buttons.append(bound(planned, variables))
    return buttons


def _without_rerun(fix: Fix) -> Fix:
    note = f"{fix.note} Nothing runs again, since that would repeat work.".strip()
    return replace(fix, id="fix-only", button=f"{fix.button} only", note=note, rerun=None)


def _map_at_failure(shell: Any, cell: Document | None, held_before: dict[str, int]) -> DeviceMap:
    """The device map as it was at the error, when the previous error's frames were still held."""
    suspended.take()
    found = namespace.map_of(shell, failed=cell)
    if not held_before or any(row.name == EARLIER for row in found.rows):
        return found
    memory = dict(found.memory)
    for device, now in found.memory.items():
        freed = min(held_before.get(device, 0), now.free)
        memory[device] = replace(now, used=now.used + freed, free=now.free - freed)
    rows = (*found.rows, Row(EARLIER, "frames", "traceback", held_before, is_history=True))
    return replace(found, rows=rows, memory=memory, totals=dict(Counter(found.totals) + Counter(held_before)))


def analysis_of(notebook: Notebook, shell: Any) -> Analysis:
    """The notebook as it is on screen, and its live objects, with no failure."""
    return _analysis(Program(notebook.cells_as_shown(), _modules(notebook, [])), shell, evidence.Observer(), None)


def _analysis_of_failure(
    error: BaseException,
    found: Recognised,
    cell: Document | None,
    notebook: Notebook,
    shell: Any,
    seconds: float,
    memory: DeviceMap | None,
) -> Analysis:
    frames = frames_of(error, found)
    codes = dict.fromkeys(frame.f_code for frame in frames)
    documents = {code: None if is_installed(code.co_filename) else notebook.document_of(code) for code in codes}
    cells = [cell if cell and other.turn == cell.turn else other for other in notebook.cells()]
    cells += [cell] if cell and cell not in cells else []
    modules = _modules(notebook, [document for document in documents.values() if document and document.path])

    def document_of(code: CodeType) -> Document | None:
        document = documents[code]
        return modules.at(document.path) if document and document.path else document

    observer = evidence.Observer()
    failure = failure_of(error, found, cell, document_of, observer, seconds)
    return _analysis(Program(cells, modules), shell, observer, after_failure(failure, frames), memory)


def _modules(notebook: Notebook, files: list[Document]) -> Modules:
    folders = [Path.cwd(), *(Path(entry) for entry in sys.path if type(entry) is str and entry)]
    return Modules(dict.fromkeys(folders), notebook.file_cells(), files)


def _analysis(
    program: Program, shell: Any, observer: evidence.Observer, failure: Failure | None, memory: DeviceMap | None = None
) -> Analysis:
    first = [frame.site.document for frame in failure.frames[:1]] if failure else []
    variables = namespace.variables(shell)
    wanted = evidence.names_in([*first, *reversed(program.cells)])
    seen = observer.each({name: variables[name] for name in wanted if name in variables})
    observer.finish()
    absences = {}
    if failure and failure.kind == "unavailable":
        absences = {kind: why_missing(kind, failure.message) for kind in ACCELERATORS}
    facts = Evidence(
        seen,
        failure,
        evidence.default_device(),
        str(torch.__version__),
        absences=absences,
        memory=memory,
        kept_on_cpu=reasons_to_stay_on_cpu(),
        has_mps_fallback=os.environ.get(MPS_FALLBACK) == "1",
    )
    return Analysis.of(program, evidence.machine(), facts)


def diagnosis_of(kind: Kind, finding: Finding, fixes: list[Fix], cell: Document | None, faults: list[str]) -> Diagnosis:
    """A finding as a card, with as many rows as fit."""
    culprits = _distinct(finding.culprits)[:_MOST_CULPRITS]
    bystanders = _distinct([*culprits, *finding.bystanders])[len(culprits) :][:_MOST_BYSTANDERS]
    found = Diagnosis(kind, finding.summary, finding.explanation, culprits, bystanders, tuple(fixes), cell)
    return replace(found, remarks=(*finding.remarks, *fault_remarks(faults)))


def _distinct(culprits: list[Culprit]) -> tuple[Culprit, ...]:
    first: dict[str, Culprit] = {}
    for culprit in culprits:
        first.setdefault(culprit.name, culprit)
    return tuple(first.values())
