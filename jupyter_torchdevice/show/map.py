"""The device map: for each device, a bar of its memory and the objects on it, largest first."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..model.devicemap import DeviceMap, DeviceMemory, Row, format_bytes
from . import markup, text
from .markup import MONO, QUIET, Html, cell, line, tag

_MOST_ROWS, _MOST_PARTS, _BAR_CHARACTERS = 20, 3, 20
_EMPTY = "No tensors or models yet."
_PARTIAL = "This map is partial: the walk stopped at its budget. `%config TorchDevice.walk_budget` raises it."
_RELEASE = "%torchdevice release"
_WORTH_RELEASING = 2**20


@dataclass(frozen=True)
class _Entry:
    """A line of the map: a variable, or memory that no variable holds."""

    name: str
    description: str
    size: int
    remark: str = ""
    is_variable: bool = True


class DisplayableMap(DeviceMap):
    """A device map that shows itself when it is the result of a cell."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return bundle(self)


def bundle(device_map: DeviceMap) -> dict[str, str]:
    return {"text/html": as_html(device_map), "text/plain": as_text(device_map)}


def _devices(device_map: DeviceMap) -> list[str]:
    return sorted(
        {*device_map.totals, *device_map.memory}, key=lambda device: (device == "meta", device == "cpu", device)
    )


def _entries(device_map: DeviceMap, device: str) -> Iterator[_Entry]:
    # A variable is listed even if another is charged for all its memory. A traceback or an old output is not.
    rows = [row for row in device_map.rows if device in row.bytes and (row.bytes[device] or not row.is_history)]
    rows.sort(key=lambda row: -row.bytes[device])
    for row in rows[:_MOST_ROWS]:
        yield _Entry(row.name, row.description, row.bytes[device], _remark(row, device), row.role != "traceback")
    if rest := rows[_MOST_ROWS:]:
        yield _Entry(f"{len(rest):,} more", "", sum(row.bytes[device] for row in rest), is_variable=False)
    if unnamed := device_map.unnamed(device):
        yield _Entry("no name", "", unnamed, "the allocator's cache, closures, libraries", is_variable=False)
    if device != "cpu" and (memory := device_map.memory.get(device)) and memory.others:
        yield _Entry("other processes", "", memory.others, "with the driver's own share", is_variable=False)


def worth_releasing(device_map: DeviceMap) -> int:
    """Return the bytes that only IPython's history holds, or 0 if they are too few to mention."""
    size = sum(map(device_map.releasable, device_map.totals))
    return size if size >= _WORTH_RELEASING else 0


def _notes(device_map: DeviceMap) -> Iterator[str]:
    if size := worth_releasing(device_map):
        yield f"Only IPython's history holds {format_bytes(size)}. To release it, run `{_RELEASE}`"
    if not device_map.complete:
        yield _PARTIAL


def _remark(row: Row, device: str) -> str:
    """Return what the last column says of a row's share of one device."""
    if row.is_history:
        return "can be released"
    if saved := row.graph.get(device):
        return f"{format_bytes(saved)} of it is the graph, which .detach() lets go"
    if weights := row.weights.get(device):
        return f"still holds the weights ({format_bytes(weights)}) of a model that no variable has"
    if len(row.homes) < 2 or device not in row.homes:
        return f"shares memory with {row.shares}" if row.shares else ""
    main, *others = row.homes
    if device == main:
        return "split: " + "; ".join(f"{_first_few(row.homes[other])} on {other}" for other in others)
    return f"split: {_first_few(row.homes[device])} here, the rest on {main}"


def _first_few(parts: tuple[str, ...]) -> str:
    return ", ".join(parts[:_MOST_PARTS]) + (f" and {len(parts) - _MOST_PARTS} more" if parts[_MOST_PARTS:] else "")


def _usage(device_map: DeviceMap, device: str) -> str:
    if not (memory := device_map.memory.get(device)):
        return format_bytes(device_map.totals.get(device, 0))
    return f"{format_bytes(memory.used)} used, {format_bytes(memory.free)} free of {format_bytes(memory.total)}"


def _shares(memory: DeviceMemory) -> tuple[float, float]:
    """Return the fractions of a device that this process holds, and that others do."""
    total = max(memory.total, memory.used, 1)
    return memory.used / total, memory.others / total


def as_text(device_map: DeviceMap) -> str:
    sections = []
    for device in _devices(device_map):
        bar = ""
        if memory := device_map.memory.get(device):
            own, others = (round(share * _BAR_CHARACTERS) for share in _shares(memory))
            bar = f"[{'#' * own + '-' * others:{_BAR_CHARACTERS}.{_BAR_CHARACTERS}}]  "
        rows = (
            (entry.name, entry.description, f"{format_bytes(entry.size):>7}", entry.remark)
            for entry in _entries(device_map, device)
        )
        sections.append(text.lines(f"{device}  {bar}{_usage(device_map, device)}", text.columns(rows)))
    return "\n\n".join([*(sections or [_EMPTY]), *_notes(device_map)])


def as_html(device_map: DeviceMap, extra_notes: Iterable[str] = ()) -> Html:
    """Draw the map as one table for all devices, so that their columns line up."""
    rows: list[list[Html]] = []
    for device in _devices(device_map):
        rows.append([_heading(device_map, device, gap=14 if rows else 0)])
        rows += map(_entry_html, _entries(device_map, device))
    notes = (line(markup.prose(note)) for note in [*_notes(device_map), *extra_notes])
    return markup.block("map", "Device map", markup.table(rows, "min-width:420px") or _EMPTY, *notes)


def _heading(device_map: DeviceMap, device: str, gap: int) -> Html:
    usage = tag("span", _usage(device_map, device), style=f"{QUIET};margin-left:10px")
    bar = _bar(memory, markup.colour_of(device)) if (memory := device_map.memory.get(device)) else ""
    style = f"padding:{gap}px 0 4px 0;border:none;text-align:left;font-weight:normal;max-width:none"
    return tag("th", markup.chip(device), usage, bar, style=style, colspan="4")


def _bar(memory: DeviceMemory, colour: str) -> Html:
    own, others = _shares(memory)
    segment = "float:left;height:6px;width:{:.1%};{}".format
    return tag(
        "div",
        tag("div", style=segment(own, f"{markup.tint(colour, 1)};min-width:2px"), title="This kernel"),
        tag("div", style=segment(others, markup.tint(markup.GREY, 0.45)), title="Other processes"),
        style=f"{markup.tint(markup.GREY, 0.18)};height:6px;margin-top:6px;border-radius:3px;overflow:hidden",
    )


def _entry_html(entry: _Entry) -> list[Html]:
    return [
        cell(entry.name, style=MONO if entry.is_variable else f"{QUIET};font-style:italic"),
        cell(entry.description, style=QUIET),
        cell(format_bytes(entry.size), style="text-align:right;white-space:nowrap"),
        cell(entry.remark, style=f"{QUIET};padding-right:0"),
    ]
