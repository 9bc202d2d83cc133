"""Finds the forward passes that had updated running statistics, such as batch normalisation's, before the failure.

A re-run may repeat a pass that is known to have run exactly once: the runtime then takes back its second update.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.values import Object, is_module, submodules
from ..model.evidence import Local, Observed, Path
from ..source.site import Site
from .progress import Loop, trail_of

HasStatistics = Callable[[Path], bool]  # whether the live module at a path is updating running statistics


class ForwardPass(NamedTuple):
    """A call of a module that has running statistics."""

    call: Call
    module: Object
    path: Path | None  # of the live module; None unless the call is known to have run exactly once, on that module
    has_failed: bool  # the error came out of this very call


def forward_passes(analysis: Analysis, made: list[Call], has_statistics: HasStatistics) -> Iterator[ForwardPass]:
    """The outermost of the calls that were `made` on modules with running statistics, once for each place."""
    forwards = [call for call in made if call.behaviour == "forward"]
    sites, by_trail = {call.site for call in forwards}, defaultdict(list)
    for call in forwards:
        if not any(frame.call in sites and frame.level is None for frame in call.frame.stack()):
            by_trail[trail_of(call)].append(call)
    paths, has_statistics = _paths_of_modules(analysis.flow) if forwards else {}, cache(has_statistics)
    in_libraries = {call.site for call in made if call.behaviour == "stub"}
    for trail, calls in by_trail.items():
        call, modules = calls[0], _outermost_modules(calls)
        # A library's loop that failed had come to its first batch at most: any step would count as work of its own.
        is_single = call.is_failed if call.site in in_libraries else len(modules) == 1
        is_known = is_single and call.last_name == "__call__" and _ran_once(analysis, trail)
        for module in modules:
            live = list(paths.get(module, {}).values())
            if any(map(has_statistics, live)) if live else _may_have_statistics(module):
                path = live[0] if is_known and len(live) == 1 else None
                yield ForwardPass(call, module, path, call.is_failed and call.site not in in_libraries)


def _outermost_modules(calls: list[Call]) -> list[Object]:
    """The modules that are called at one site, without the layers that a Sequential then calls there."""
    found: list[Object] = []
    for call in calls:
        if type(module := call.value(0)) is Object and not any(module in submodules(outer) for outer in found):
            found.append(module)
    return found


def _paths_of_modules(flow: Flow) -> dict[Object, dict[Observed, Path]]:
    """For each of the trace's modules, one path to each live module that it stands for."""
    found: dict[Object, dict[Observed, Path]] = {}
    for live in flow.live_values:
        if type(module := live.slot.value) is Object and is_module(module):
            root, *steps = live.path
            name = Local.of(live.frame.level, root) if live.frame.level and live.frame.function else root
            for more, seen in _modules_in(live.observed):
                found.setdefault(module, {}).setdefault(seen, (name, *steps, *more))
    return found


def _modules_in(seen: Observed) -> list[tuple[Path, Observed]]:
    """The live module itself; or the modules of an object that only acts as one, as a pipeline does."""
    if seen.sort == "module":
        return [((), seen)]
    return [((step,), part) for step, part in seen.parts() if part.sort == "module"]


def _may_have_statistics(module: Object) -> bool:
    """Whether a module that no variable leads to may have running statistics, going by the source."""
    return any(part.behaviour == "model" or "BatchNorm" in part.type_name for part in submodules(module))


def _ran_once(analysis: Analysis, trail: tuple[Site, ...]) -> bool:
    """Whether a call is in no loop and no undecided branch, apart from those that the failure is in too."""
    entered = {part for document, node in analysis.observations.path for part in document.lineage_in_scope(node)}
    around = {part for document, node in trail for part in document.lineage_in_scope(node)} - entered
    return not any(isinstance(part, Loop) or part in analysis.flow.undecided for part in around)
