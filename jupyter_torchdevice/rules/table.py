"""Every rule, and the general fixes that each kind of card ends with."""

from ..model.kinds import Kind
from . import (
    bitsandbytes,
    cpu_copy,
    cpu_inference,
    cpu_required,
    cpu_training,
    element_read,
    emptied_cache,
    fatal,
    flash_attention,
    idle_autocast,
    late_fallback,
    library_device,
    load,
    loader,
    meta,
    missing_operator,
    non_blocking_read,
    out_of_memory,
    repeated_copy,
    save,
    unavailable,
    unmovable,
    unsynchronized_timing,
)
from .conflicts import host_conversion, mismatch
from .fallbacks.export_weights import export_weights, instead_of_saving
from .fallbacks.move_to_cpu import cpu_fixes
from .fastai import default_device, export, metric, missing_mps
from .out_of_memory import bfloat16
from .planning import PLANNED_RULES
from .rule import Fallback, Rule

# An error goes to the rules of its kind in this order, and `check` lists its problems in this order.
RULES: tuple[Rule, ...] = (
    default_device.RULE,
    export.RULE,
    metric.RULE,
    missing_mps.RULE,
    flash_attention.RULE,
    unavailable.RULE,
    library_device.RULE,
    bitsandbytes.RULE,
    cpu_training.RULE,
    cpu_inference.RULE,
    cpu_copy.AS_OPERATOR,
    *PLANNED_RULES,
    mismatch.RULE,
    Rule("generator", mismatch.examine),
    host_conversion.RULE,
    cpu_required.RULE,
    out_of_memory.RULE,
    loader.RULE,
    save.RULE,
    load.RULE,
    meta.RULE,
    unmovable.RULE,
    fatal.RULE,
    repeated_copy.RULE,
    idle_autocast.RULE,
    non_blocking_read.RULE,
    late_fallback.RULE,
    unsynchronized_timing.RULE,
    element_read.RULE,
    emptied_cache.RULE,
)

_TO_CPU = cpu_fixes(default_device.SWITCH)
FALLBACKS: dict[Kind, tuple[Fallback, ...]] = {
    "mismatch": (*_TO_CPU, export_weights),
    "host-conversion": (*_TO_CPU, export_weights),
    "cpu-required": (*_TO_CPU, export_weights),
    "generator": (*_TO_CPU, export_weights),
    "dtype": (*_TO_CPU, export_weights),
    "operator": (*_TO_CPU, missing_operator.fallback_variable, export_weights),
    "out-of-memory": (*_TO_CPU, bfloat16.load_in_bfloat16, export_weights),
    "loader": tuple(map(loader.if_it_helps, (loader.dataset_on_cpu, *_TO_CPU, export_weights))),
    "save": (export.instead_of_exporting, instead_of_saving, *map(save.if_it_helps, _TO_CPU)),
    "unavailable": (export_weights,),
}
