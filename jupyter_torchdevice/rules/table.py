"""The rule for each kind of error, and the general fixes that its card offers after the rule's own."""

from collections.abc import Callable
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..model.actions import Action, ReleaseHistory
from ..model.diagnosis import Fix
from ..model.finding import Finding
from ..model.kinds import Kind
from . import (
    cpu_required,
    fatal,
    generator,
    load,
    loader,
    meta,
    moved_leaf,
    out_of_memory,
    save,
    unavailable,
    unmovable,
)
from .conflicts import host_conversion, mismatch
from .dtype import card as dtype
from .fallbacks.export_weights import instead_of_saving, rescue
from .fallbacks.move_to_cpu import CPU_FIXES
from .missing_operator import card as missing_operator


class Rule(NamedTuple):
    examine: Callable[[Analysis], Finding]
    fallbacks: tuple[Callable[[Analysis], Fix | None], ...] = ()
    epilogue: tuple[Action, ...] = ()  # what is done before any re-run


RULES: dict[Kind, Rule] = {
    "mismatch": Rule(mismatch.examine, (*CPU_FIXES, rescue)),
    "host-conversion": Rule(host_conversion.examine, (*CPU_FIXES, rescue)),
    "cpu-required": Rule(cpu_required.examine, (*CPU_FIXES, rescue)),
    "generator": Rule(generator.examine, (*CPU_FIXES, rescue)),
    "dtype": Rule(dtype.examine, (*CPU_FIXES, rescue)),
    "moved-leaf": Rule(moved_leaf.examine),
    "operator": Rule(missing_operator.examine, (*CPU_FIXES, missing_operator.fallback_variable, rescue)),
    "out-of-memory": Rule(out_of_memory.examine, (*CPU_FIXES, rescue), (ReleaseHistory(),)),
    "loader": Rule(loader.examine, (loader.dataset_on_cpu, *CPU_FIXES, rescue)),
    "save": Rule(save.examine, (instead_of_saving, *map(save.if_it_helps, CPU_FIXES))),
    "unavailable": Rule(unavailable.examine, (rescue,)),
    "load": Rule(load.examine),
    "meta": Rule(meta.examine),
    "unmovable": Rule(unmovable.examine),
    "fatal": Rule(fatal.examine),
}
