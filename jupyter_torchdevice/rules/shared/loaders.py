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
from .failure import Held, in_hand


def turn_off(analysis: Analysis, off: Mapping[str, object], id: str, label: str) -> tuple[list[Culprit], Rewrite]:
    """Turn the first of these options off, with the others that depend on it, in the source and in the kernel."""
    flow, option = analysis.flow, next(iter(off))
    calls = [one for one in flow.calls if option in one.keywords and not _is_on_cpu(one)]
    calls = [one for one in calls if not (type(given := one.value(None, option)) is Constant and not given.value)]
    edit: list[Change] = []
    paths = [*paths_of(flow, calls), *(one.path for one in _loaders_in_hand(analysis) if not one.function)]
    for call in calls:
        for name in off.keys() & call.keywords.keys():
            edit += [change for site in _given_at(call, name) for change in changes.ensure(*site, repr(off[name]))]
        paths += [(name,) for name in _spread_by(call) if name in analysis.evidence.variables]
    actions = tuple(SetLoaderOptions(path, tuple(off.items())) for path in dict.fromkeys(paths))
    culprits = rows(analysis, f"made with {option}")
    return culprits, Rewrite(id, label.format(listing(one.name for one in culprits)), edit, actions)


def _is_on_cpu(call: Call) -> bool:
    """Whether a loader's data is known to be, so that it is not at fault."""
    dataset = call.value(0, "dataset")
    while type(dataset) is Object and (whole := names.member(dataset, "dataset", call.time)):
        dataset = whole
    return {one.device for one in tensors_in(columns(dataset, call.time))} == {"cpu"}


def columns(dataset: Value | None, time: int) -> Value:
    """Return the tensors of a TensorDataset."""
    return (dataset and names.member(dataset, "tensors", time)) or Constant(None)


def _spread_by(call: Call) -> list[str]:
    keywords = call.site.call.keywords if call.site.call else []
    return [one.value.id for one in keywords if one.arg is None and isinstance(one.value, ast.Name)]


def _given_at(call: Call, option: str) -> Iterator[Site]:
    """Outright, or in a dict that the call spreads with `**`."""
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
    """Where the live objects are that these calls have made."""
    made = {call.result for call in calls if type(call.result) is Object}
    seen = [one.path for one in flow.seen_globals if made & set(leaves(one.slot.value, 0))]
    statements = (call.site.statement for call in calls if not call.frame.function and call.has_run)
    assigned = (one.targets[0] for one in statements if isinstance(one, ast.Assign))
    return list(dict.fromkeys([*seen, *((one.id,) for one in assigned if isinstance(one, ast.Name))]))


def _is_loader(seen: Observed) -> bool:
    return any(name.rpartition(".")[2] in ("DataLoader", "DataLoaders") for name in seen.types)


def _loaders_in_hand(analysis: Analysis) -> list[Held]:
    """Those that the failing code names, or whose dict or Learner it names."""
    found: dict[Observed, Held] = {}
    for held in in_hand(analysis):
        parts = (held._replace(path=(*held.path, step), observed=part) for step, part in held.observed.parts())
        for one in [held] if _is_loader(held.observed) else parts:
            if _is_loader(one.observed):
                found.setdefault(one.observed, one)
    return list(found.values())


def rows(analysis: Analysis, detail: str) -> list[Culprit]:
    device = analysis.machine.best
    found = [Culprit(spelled(one.path), device, one.observed.type_name, detail) for one in _loaders_in_hand(analysis)]
    return found or [Culprit("the DataLoader", device, "DataLoader", detail)]
