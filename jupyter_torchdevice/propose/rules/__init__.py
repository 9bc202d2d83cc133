"""One rule for each kind of error, and the general fixes that its card offers after the rule's own."""

from collections.abc import Callable
from dataclasses import dataclass

from ...model.kinds import Kind
from ...runtime.apply.release import Release
from ...runtime.apply.transaction import Step
from ..cpu import move_to_cpu
from ..fastai_cpu import default_device_cpu
from ..plan import Finding, Inquiry, Remedy
from ..weights import instead_of_saving, rescue
from . import (
    cpu_required,
    dtype,
    fatal,
    generator,
    host_conversion,
    load,
    loader,
    meta,
    mismatch,
    operator,
    out_of_memory,
    save,
    unavailable,
    unmovable,
)


@dataclass(frozen=True)
class Rule:
    examine: Callable[[Inquiry], Finding]
    fallbacks: tuple[Callable[[Inquiry], Remedy | None], ...] = ()
    epilogue: tuple[Step, ...] = ()  # steps that go before any re-run


_CPU = (default_device_cpu, move_to_cpu)

RULES: dict[Kind, Rule] = {
    "mismatch": Rule(mismatch.examine, (*_CPU, rescue)),
    "host-conversion": Rule(host_conversion.examine, (*_CPU, rescue)),
    "cpu-required": Rule(cpu_required.examine, (*_CPU, rescue)),
    "generator": Rule(generator.examine, (*_CPU, rescue)),
    "dtype": Rule(dtype.examine, (*_CPU, rescue)),
    "operator": Rule(operator.examine, (*_CPU, operator.fallback_variable, rescue)),
    "out-of-memory": Rule(out_of_memory.examine, (*_CPU, rescue), (Release(),)),
    "loader": Rule(loader.examine, (loader.dataset_on_cpu, *_CPU, rescue)),
    "save": Rule(save.examine, (instead_of_saving, *(save.if_it_helps(fix) for fix in _CPU))),
    "unavailable": Rule(unavailable.examine, (rescue,)),
    "load": Rule(load.examine),
    "meta": Rule(meta.examine),
    "unmovable": Rule(unmovable.examine),
    "fatal": Rule(fatal.examine),
    "moved-leaf": Rule(lambda _: Finding("Moving a trainable tensor makes a copy, which gets no gradient.")),
}
