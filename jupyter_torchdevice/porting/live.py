"""Give the live variables the devices and the flags that the ported source would have given them."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Flow
from ..flow.survey import Survey
from ..flow.values import Class, Constant, Container, Device, Object, Symbol, Table, Value
from ..libraries.backends import PORTABLE_ATTENTION
from ..model.actions import Action, SetDefaultDevice, SetValue
from ..model.evidence import Attribute, Observed, Path
from ..model.machine import device_named, kind_of

_DEEPEST = 4


def settings(before: Analysis, after: Analysis) -> list[Action]:
    """Return the actions that set each live device or flag whose value the port has changed."""
    old, new = (
        dict(_plain_values(analysis.flow.globals.variables, (), now(analysis.flow))) for analysis in (before, after)
    )
    variables, actions = before.evidence.variables, list[Action]()
    for path, value in new.items():
        is_live = _observed(variables, path) is not None or (len(path) == 1 and path not in old)
        if old.get(path) != value and is_live:
            actions.append(SetValue(path, *value))
    for call in after.flow.calls_of("torch.set_default_device"):
        given = call.value(0, "device")
        device = given.name if type(given) is Device else device_named(getattr(given, "value", None))
        if call.time <= now(after.flow) and device and device != before.evidence.default_device:
            actions.append(SetDefaultDevice(device))
    return [*actions, *_in_files(before, after)]


def _in_files(before: Analysis, after: Analysis) -> Iterator[SetValue]:
    """Set the new globals of each edited module, which its patched functions need."""
    files = {old: after.program.latest(old) for old in before.flow.documents if old.path or old.writes}
    if not (files := {old: new for old, new in files.items() if old.text != new.text and before.evidence.variables}):
        return
    here = kind_of(after.machine.best)
    earlier, later = (Survey(analysis.program, here) for analysis in (before, after))
    for old, new in files.items():
        known = dict(_plain_values(earlier.globals_of(old, here), (), Survey.END))
        for path, value in _plain_values(later.globals_of(new, here), (), Survey.END):
            if len(path) == 1 and known.get(path) != value:
                yield SetValue(path, *value, file=str(old.path or old.writes))


def now(flow: Flow) -> int:
    """Return the time in the trace up to which the kernel has run the program."""
    return max((interval.end for interval in flow.intervals if interval.site.document.turn is not None), default=0)


def _plain_values(
    table: Table, path: Path, time: int, is_items: bool = False
) -> Iterator[tuple[Path, tuple[str, object]]]:
    """Yield the devices, flags and libraries in these variables, and in the objects that they hold."""
    for key, latest in list(table.items()):
        if isinstance(key, str) and (slot := latest.at(time)):
            inner, value = (*path, key if is_items or not path else Attribute(key)), slot.value
            if described := _described(value):
                yield inner, described
            elif len(inner) < _DEEPEST and type(value) is Container and value.sort == "dict":
                yield from _plain_values(value.items, inner, time, True)
            elif len(inner) < _DEEPEST and (type(value) is Object or type(value) is Class):
                yield from _plain_values(value.attributes, inner, time)


def _described(value: Value) -> tuple[str, object] | None:
    """Describe a value as `SetValue` takes it, or return None if a port never sets such a value."""
    match value:
        case Device(name=str() as name, follows=None):
            return "device", name.removesuffix(":0")
        case Constant(value=known) if type(known) is bool or device_named(known) or known == PORTABLE_ATTENTION:
            return "constant", known
        case Symbol(name=name) if name in ("torch", "psutil", "time", "time.perf_counter") or name.endswith("Tensor"):
            return "library", name
    return None


def _observed(variables: dict[str, Observed], path: Path) -> Observed | None:
    """Return what the kernel has at a path. A class or a user's module is not looked into, and stands for its parts."""
    seen = variables.get(str(path[0]))
    for step in path[1:]:
        if not seen or seen.sort == "other":
            break
        seen = dict(seen.parts()).get(step)
    return seen
