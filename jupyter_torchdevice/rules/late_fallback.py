"""`late-fallback`: PYTORCH_ENABLE_MPS_FALLBACK is set after torch is imported, which is when PyTorch reads it."""

import math
import re
from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Flow
from ..flow.values import Symbol
from ..libraries.operators import IMPORT_TORCH, MPS_FALLBACK
from ..model.problem import Problem
from ..source.site import Site
from .rule import Rule

_SETTING = re.compile(rf"(?:\w+\.)?(?:environ(?:\.setdefault|\.update)?|putenv|%env|%set_env)\W+{MPS_FALLBACK}\W+1")


def check(analysis: Analysis) -> Iterator[Problem]:
    if analysis.machine.count("mps") and not falls_back(analysis):
        for site in _settings(analysis.flow):
            summary = f"{MPS_FALLBACK} is set after torch is imported, so it has no effect on this program"
            yield Problem("late-fallback", "warning", site, summary, "Set it above the first import, and restart")


def falls_back(analysis: Analysis) -> bool:
    """Whether PyTorch runs on the CPU the operators that mps lacks, as the program or its environment asks in time."""
    times = _settings(analysis.flow).values()
    return min(times) < _import_time(analysis.flow) if times else analysis.evidence.has_mps_fallback


def _settings(flow: Flow) -> dict[Site, int]:
    """Map each statement that sets the variable to when it runs."""
    events = [(effect.site, effect.time) for effect in flow.effects]
    events += [(interval.site, interval.start) for interval in flow.intervals]  # a magic has no effect
    statements = ((site.at(site.statement), time) for site, time in events if MPS_FALLBACK in site.document.text)
    return {site: time for site, time in statements if _SETTING.match(site.document.text_of(site.node))}


def _import_time(flow: Flow) -> float:
    """Return when the program first imports torch, or a library that surely does."""
    slots = (slot for latest in flow.globals.variables.values() for slot in latest.history())
    imports = ((slot.value.name.partition(".")[0], slot.time) for slot in slots if type(slot.value) is Symbol)
    return min((time for package, time in imports if package in IMPORT_TORCH), default=math.inf)


RULE = Rule("late-fallback", check=check, is_silent=True)
