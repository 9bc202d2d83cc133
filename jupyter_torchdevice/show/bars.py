"""Draw measured times: the bars of a card, and the costly lines under them."""

from collections.abc import Sequence

from ..model.timing import Activity, Bar, CostlyLine, Segment, format_seconds
from . import diff, markup, text
from .markup import MONO, QUIET, Html, cell, prose, tag, tint

_COLOURS: dict[Activity, str] = {
    "data": markup.AMBER,
    "copy": "163,113,247",
    "read": markup.BLUE,
    "fallback": markup.RED,
    "rest": markup.GREY,
    "cpu": markup.AMBER,
    "accelerator": markup.BLUE,
}
_TEXT_WIDTH = 30


def _caption(bar: Bar) -> str:
    spread = f" ± {format_seconds((bar.spread[1] - bar.spread[0]) / 2)}" if bar.spread else ""
    return ", ".join(filter(None, [format_seconds(bar.seconds) + spread, bar.note]))


def _scale(bars: Sequence[Bar]) -> float:
    """Return the seconds that the full width stands for."""
    return max(bar.spread[1] if bar.spread else bar.seconds for bar in bars)


def _cost(segment: Segment) -> str:
    return f"{format_seconds(segment.seconds)}, {segment.label}"


def bars_as_text(bars: Sequence[Bar]) -> str:
    """Draw a row for each bar, or for each part of a bar that has a legend."""

    def blocks(seconds: float) -> str:
        return "█" * max(round(_TEXT_WIDTH * seconds / _scale(bars)), 1)

    rows = []
    for bar in bars:
        parts = [
            (part.label, blocks(part.seconds), format_seconds(part.seconds)) for part in bar.segments if part.label
        ]
        rows += parts or [(bar.label, blocks(bar.seconds), _caption(bar))]
    return text.columns(rows)


def lines_as_text(lines: Sequence[CostlyLine]) -> str:
    return "\n".join(f"  {line.where}: {_cost(line.cost)}\n    {line.source}\n    {line.advice}" for line in lines)


def bars_as_html(bars: Sequence[Bar]) -> Html:
    rows = [
        [
            cell(bar.label, style="white-space:nowrap"),
            cell(_bar_html(bar, _scale(bars)), style="width:100%;vertical-align:middle"),
            cell(_caption(bar), style=f"{QUIET};white-space:nowrap;padding-right:0"),
        ]
        for bar in bars
    ]
    legend = (_legend_entry(part, bar.seconds) for bar in bars for part in bar.segments if part.label)
    return markup.join([markup.table(rows, style="width:100%"), markup.line(*legend)])


def _bar_html(bar: Bar, scale: float) -> Html:
    parts = [
        tag(
            "div",
            style=f"float:left;height:14px;width:{part.seconds / scale:.2%};{tint(_COLOURS[part.activity], 0.8)}"
            + ";min-width:2px" * (len(bar.segments) == 1),
            title=part.label,
        )
        for part in bar.segments
    ]
    if bar.spread:
        low, high = (seconds / scale for seconds in bar.spread)
        whisker = f"position:absolute;top:6px;left:{low:.2%};width:{high - low:.2%};border-top:2px solid"
        parts.append(tag("div", style=whisker, title="The middle half of the calls"))
    track = "position:relative;height:14px;min-width:80px;border-radius:3px;overflow:hidden"
    return tag("div", *parts, style=track, class_="torchdevice-bar")


def _swatch(activity: Activity) -> Html:
    shape = "display:inline-block;width:10px;height:10px;border-radius:2px;margin-right:5px"
    return tag("span", style=f"{shape};{tint(_COLOURS[activity], 0.8)}")


def _legend_entry(part: Segment, total: float) -> Html:
    words = f"{part.label} {part.seconds / total:.0%}"
    return tag("span", _swatch(part.activity), words, style="display:inline-block;margin-right:16px")


def lines_as_html(lines: Sequence[CostlyLine]) -> Html:
    return markup.join(map(_line_html, lines))


def _line_html(line: CostlyLine) -> Html:
    """Draw a line under a link to its cell, in the form of a diff's, which js/src/reveal.ts reads."""
    cost = tag("span", _swatch(line.cost.activity), _cost(line.cost), style="margin-left:12px")
    number = tag("span", str(line.number), style=f"{QUIET};margin-right:12px")
    style = f"{MONO};{tint(markup.GREY, 0.14)};padding:1px 8px;margin-top:2px;border-radius:3px"
    return tag(
        "div",
        tag("div", diff.cell_link(line.document), cost),
        tag("div", number, tag("span", line.source), class_="torchdevice-line", style=style),
        markup.line(prose(line.advice), style=QUIET),
        class_="torchdevice-excerpt",
        style="margin-top:10px",
    )
