"""The DataLoaders at a failure, and the edit that turns one of their options off."""

import ast
from collections.abc import Iterator, Mapping

from ...flow.analysis import Analysis
from ...flow.graph import Call, Flow
from ...flow.values import Constant, Object, Value, leaves, tensors_in
from ...model.actions import SetLoaderOptions
from ...model.diagnosis import Culprit
from ...model.evidence import Observed, Path, spelled
from ...model.finding import Rewrite
from ...model.wording import listing
from ...placement import names
from ...source import changes, syntax
from ...source.changes import Change
from ...source.site import Site
from .failure import HeldObject, in_use


def turn_off(
    analysis: Analysis, off: Mapping[str, object], id: str, label: str, even_on_cpu: bool = False
) -> tuple[list[Culprit], Rewrite]:
    """Turn the first of these options off, with the others that depend on it, in the source and in the kernel."""
    flow, option = analysis.flow, next(iter(off))
    calls = [call for call in flow.calls if option in call.keywords and (even_on_cpu or not _is_on_cpu(call))]
    calls = [call for call in calls if not (type(given := call.value(None, option)) is Constant and not given.value)]
    edit: list[Change] = []
    paths = [*paths_of(flow, calls), *(held.path for held in _loaders_in_use(analysis) if not held.function)]
    for call in calls:
        for name in off.keys() & call.keywords.keys():
            edit += [change for site in _given_at(call, name) for change in changes.ensure(*site, repr(off[name]))]
        paths += [(name,) for name in _spread_by(call) if name in analysis.evidence.variables]
    actions = tuple(SetLoaderOptions(path, tuple(off.items())) for path in dict.fromkeys(paths))
    culprits = rows(analysis, f"made with {option}")
    return culprits, Rewrite(id, label.format(listing(row.name for row in culprits)), edit, actions)


def _is_on_cpu(call: Call) -> bool:
    """Whether a loader's data is known to be on the CPU, so that the loader is not at fault."""
    dataset = call.value(0, "dataset")
    while type(dataset) is Object and (whole := names.member(dataset, "dataset", call.time)):
        dataset = whole
    return {tensor.device for tensor in tensors_in(columns(dataset, call.time))} == {"cpu"}


def columns(dataset: Value | None, time: int) -> Value:
    """Return the tensors of a TensorDataset."""
    return (dataset and names.member(dataset, "tensors", time)) or Constant(None)


def _spread_by(call: Call) -> list[str]:
    """Return the variables that a call spreads with `**`."""
    keywords = call.site.call.keywords if call.site.call else []
    return [keyword.value.id for keyword in keywords if keyword.arg is None and isinstance(keyword.value, ast.Name)]


def _given_at(call: Call, option: str) -> Iterator[Site]:
    """Yield where a call's option is written: outright, or in a dict that the call spreads."""
    value, site = call.keywords[option]
    if site:
        yield site
    elif type(value) is Constant and value.site and isinstance(value.site.parent, ast.Dict | ast.keyword):
        yield value.site
    else:
        slots = (call.frame.find(name, call.time) for name in _spread_by(call))
        for made in (slot.site for slot in slots if slot and slot.site):
            yield from map(made.at, filter(None, (syntax.entry(node, option) for node in ast.walk(made.statement))))


def paths_of(flow: Flow, calls: list[Call]) -> list[Path]:
    """Return the paths to the live objects that these calls have made."""
    made = {call.result for call in calls if type(call.result) is Object}
    seen = [live.path for live in flow.seen_globals if made & set(leaves(live.slot.value, 0))]
    statements = (call.site.statement for call in calls if not call.frame.function and call.has_run)
    assigned = (statement.targets[0] for statement in statements if isinstance(statement, ast.Assign))
    return list(dict.fromkeys([*seen, *((target.id,) for target in assigned if isinstance(target, ast.Name))]))


def _is_loader(seen: Observed) -> bool:
    return any(name.rpartition(".")[2] in ("DataLoader", "DataLoaders") for name in seen.types)


def _loaders_in_use(analysis: Analysis) -> list[HeldObject]:
    """Return the loaders that the failing code names, or that are in a dict or an object that it names."""
    found: dict[Observed, HeldObject] = {}
    for held in in_use(analysis):
        parts = (held._replace(path=(*held.path, step), observed=part) for step, part in held.observed.parts())
        for candidate in [held] if _is_loader(held.observed) else parts:
            if _is_loader(candidate.observed):
                found.setdefault(candidate.observed, candidate)
    return list(found.values())


def rows(analysis: Analysis, detail: str) -> list[Culprit]:
    """Return a row for each of the failing code's loaders."""
    device = analysis.machine.best
    found = [Culprit(spelled(held.path), device, held.observed.type_name, detail) for held in _loaders_in_use(analysis)]
    return found or [Culprit("the DataLoader", device, "DataLoader", detail)]
