"""`generator`: a random generator is on another device than the numbers that it is to make."""

from contextlib import suppress

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.values import Tensor, constant, device_of
from ..libraries.names import behaviour_of
from ..model.actions import GiveGenerator
from ..model.diagnosis import Culprit
from ..model.finding import Finding, Rewrite, situated
from ..model.machine import is_accelerator
from ..model.wording import listing
from ..placement import draws, names
from ..placement.destination import Occasion, device_text
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from .missing_operator import detour
from .rule import Rule
from .shared import loaders
from .shared.arguments import on_accelerator
from .shared.failure import failed_call, failure_of, still_to_run

_WHY = "A generator makes numbers only on its own device. Drawing them there and moving them keeps the seed's sequence."


def examine(analysis: Analysis) -> Finding | None:
    call, failure = failed_call(analysis), failure_of(analysis)
    if call and call.behaviour == "stub" and any(conflict.is_failed for conflict in analysis.flow.conflicts()):
        return None  # a library draws where its model is, so it is the model that has to move
    if call and call.name == "torch.Generator":
        return _unsupported(analysis, call)
    if is_accelerator(analysis.evidence.default_device) and any(f.is_in("torch.utils.data") for f in failure.beneath):
        return _under_a_default_device(analysis)
    if not call or not (generator := call.keywords.get("generator")) or not generator.site:
        return Finding("A random generator is on the wrong device.", _WHY)
    by_site = {}
    for site, calls in still_to_run(analysis).items():
        with suppress(CannotEdit):
            by_site[site] = _drawn_at_home(analysis.flow, calls)
    rows = [Culprit(generator.site.text, _home(call) or "cpu", "Generator")]
    edit = [change for some in by_site.values() for change in some] if by_site.get(call.site) else []
    rewrite = Rewrite("draw-with-generator", f"Draw the numbers on {rows[0].name}'s device", edit)
    return Finding(f"{situated(rows)}, and its numbers are wanted elsewhere.", _WHY, rows, rewrite=rewrite)


def rewrites(analysis: Analysis) -> list[Rewrite]:
    """Have each factory that is given the CPU's generator draw on the CPU, and then move its result."""
    calls = {
        call.site: call
        for call in analysis.flow.calls_that("factory", "sampler")
        if type(call.result) is Tensor and is_accelerator(call.result.device)
        if _home(call) == "cpu" and not call.is_dormant
    }
    edit = [change for call in calls.values() for change in draws.moved_afterwards(call)]
    return [Rewrite("draw-with-generator", "Draw the numbers on their generator's device", edit)] if edit else []


def _home(call: Call) -> str | None:
    """Return the device of a call's generator. One that has failed and cannot be seen is the CPU's."""
    if not (generator := call.value(None, "generator")):
        return None
    return device_of(names.member(generator, "device", call.time)) or ("cpu" if call.is_failed else None)


def _drawn_at_home(flow: Flow, calls: list[Call]) -> list[Change]:
    """Return the changes that make one expression draw on its generator's device. `calls` are its runs."""
    call = next((call for call in calls if call.is_failed), calls[-1])
    (document, _), node, home, result = call.site, call.site.call, _home(call), call.result
    is_elsewhere = call.is_failed or (type(result) is Tensor and result.device not in (None, home))
    if not home or not node or not is_elsewhere or not (generator := syntax.keyword(node, "generator")):
        return []
    wanted = syntax.keyword(node, "device")
    if home != "cpu":
        is_factory = call.behaviour == "factory" and not wanted and syntax.is_path(generator)
        return changes.set_keyword(document, node, "device", f"{document.text_of(generator)}.device") * is_factory
    if wanted and not on_accelerator(call):
        return draws.moved_afterwards(call)
    if call.behaviour == "factory" and type(result) is Tensor:  # a default device has sent it there
        move = draws.then_moved(call.site, f".to({_default(flow, call, result.device)})")
        return changes.set_keyword(document, node, "device", '"cpu"') + move
    return detour.through_cpu(flow, calls)


def _default(flow: Flow, call: Call, device: str | None) -> str:
    """Return an expression for the default device at a call."""
    asking = names.at_call(call, "torch.get_default_device")[0]
    return device_text(flow, [Occasion(call.frame, call.time, device)]) or f"{asking}()"


def _unsupported(analysis: Analysis, call: Call) -> Finding:
    """Explain a `torch.Generator` that this PyTorch cannot make on that device."""
    given = call.argument(0, "device")
    edit = changes.replace(*given.site, '"cpu"') if given and given.site else []
    rows = [Culprit(call.site.text, device_of(given and given.value) or analysis.machine.best, "Generator")]
    rewrite = Rewrite("generator-on-cpu", "Make the generator on the CPU", edit)
    return Finding("This PyTorch has no generator for that device.", _WHY, rows, rewrite=rewrite)


def _under_a_default_device(analysis: Analysis) -> Finding:
    """Explain a shuffle under a default device: `torch.utils.data` draws there with the CPU's generator."""
    flow, default, failed = analysis.flow, analysis.evidence.default_device, failed_call(analysis)
    edit: list[Change] = []
    splits = [calls[0] for calls in still_to_run(analysis).values() if behaviour_of(calls[0].name) == "split"]
    for call in (split for split in splits if _home(split) in (None, "cpu")):
        context, importing = names.at_call(call, "torch.device")
        with suppress(CannotEdit):
            edit += importing + changes.put_under(call.site.document, call.site.statement, f'with {context}("cpu"):')
    shuffling = [
        call
        for call in flow.calls
        if call.behaviour == "loader" and "generator" not in call.keywords
        if (given := call.value(2, "shuffle")) and constant(given) is not False
    ]
    for call in shuffling:
        assert call.site.call
        maker, importing = names.at_call(call, "torch.Generator")
        generator = f"{maker}(device={_default(flow, call, default)})"
        edit += importing + changes.set_keyword(call.site.document, call.site.call, "generator", generator)
    actions = tuple(GiveGenerator(path, default) for path in loaders.paths_of(flow, shuffling))
    if failed and failed in splits:
        rows = [Culprit(failed.site.text, default, detail="shuffles")]
        why = "With a default device set, the split is drawn there with the CPU's generator. On the CPU it is the same."
        rewrite = Rewrite("draw-with-generator", "Draw the split on the CPU", edit, actions)
    else:
        rows = loaders.rows(analysis, "shuffles")
        why = "With a default device set, a shuffling DataLoader needs a generator on that device."
        label = f"Give {listing(row.name for row in rows)} a generator on {default}"
        rewrite = Rewrite("loader-generator", label, edit if shuffling else [], actions)
    return Finding("A random generator is on the wrong device.", why, rows, rewrite=rewrite)


RULE = Rule("generator", examine, rewrites=rewrites)
