"""HTML in which every string is text unless it was built here.

Styles are inline and colours translucent, so that one output suits both themes, an untrusted notebook and nbconvert.
"""

import html
import re
from collections.abc import Iterable

RED, GREEN, BLUE, AMBER, GREY = "229,72,77", "46,160,67", "56,139,253", "230,145,20", "128,128,128"
MONO = "font-family:Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:12px"
QUIET = "opacity:0.75"
_CODE = re.compile(r"`([^`\n]+)`")


class Html(str):
    """Markup, as opposed to text that is yet to be escaped."""


def join(parts: Iterable[str]) -> Html:
    """Concatenate parts, escaping those that are not `Html`."""
    return Html("".join(part if isinstance(part, Html) else html.escape(part) for part in parts))


def tag(name: str, *children: str, style: str = "", **attributes: str) -> Html:
    """Build an element. `class_` is written `class`, `aria_label` `aria-label`, and an empty attribute is left out."""
    pairs = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items()} | {"style": style}
    written = "".join(f' {key}="{html.escape(value)}"' for key, value in pairs.items() if value)
    return Html(f"<{name}{written}>{join(children)}</{name}>")


def tint(colour: str, strength: float) -> str:
    return f"background-color:rgba({colour},{strength})"


def code(text: str) -> Html:
    return tag("code", text, style=f"{MONO};{tint(GREY, 0.14)};color:inherit;padding:1px 4px;border-radius:3px")


def prose(text: str) -> Html:
    """Draw a message, in which backticks mark code."""
    return join(code(part) if index % 2 else part for index, part in enumerate(_CODE.split(text)))


def line(*children: str, style: str = "") -> Html:
    return tag("div", *children, style=f"margin-top:4px;{style}") if any(children) else Html()


def fold(summary: str, *children: str) -> Html:
    handle = tag("summary", summary, style=f"{QUIET};display:list-item;cursor:pointer")
    return tag("details", handle, *children, style="margin-top:6px")


def colour_of(device: str) -> str:
    return {"cpu": AMBER, "meta": GREY}.get(device, BLUE)


def chip(device: str) -> Html:
    """Draw a device's name in a pill of its colour."""
    style = f"{MONO};{tint(colour_of(device), 0.22)};padding:1px 8px;border-radius:9px;white-space:nowrap"
    return tag("span", device, style=style) if device else Html()


def cell(*children: str, style: str = "") -> Html:
    plain = "padding:2px 16px 2px 0;border:none;text-align:left;vertical-align:baseline;max-width:none"
    return tag("td", *children, style=f"{plain};{style}")


def table(rows: Iterable[Iterable[Html]], style: str = "") -> Html:
    """Build a table. In a narrow pane it scrolls, where it would otherwise break words."""
    body = [tag("tr", *cells, style=f"{tint(GREY, 0)};border:none") for cells in rows]
    plain = "margin:8px 0 0 0;border:none;border-collapse:collapse;table-layout:auto;font-size:13px;color:inherit"
    element = tag("table", tag("tbody", *body), style=f"{plain};{style}")
    return tag("div", element, style="overflow-x:auto;overflow-wrap:normal") if body else Html()


def block(kind: str, label: str, *children: str, style: str = "") -> Html:
    """Build the root element of an output. MathJax must not typeset a `$` in a name."""
    classes = f"torchdevice-{kind} tex2jax_ignore mathjax_ignore"
    base = "font-size:13px;line-height:1.5;overflow-wrap:anywhere;box-sizing:border-box"
    return tag("div", *children, style=f"{base};{style}", class_=classes, role="group", aria_label=label)


def box(kind: str, label: str, colour: str, *children: str) -> Html:
    """Build a `block` with a coloured bar down its left side."""
    frame = f"border-left:4px solid rgb({colour});border-radius:4px;{tint(GREY, 0.07)}"
    return block(kind, label, *children, style=f"{frame};margin:8px 0 4px 0;padding:10px 14px;max-width:920px")
