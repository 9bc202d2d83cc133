"""timm's models, each of which has a flag if it can checkpoint its gradients."""

from collections.abc import Iterator
from typing import Any

from ...model.evidence import Trait
from ..adapters import Adapter
from ..observe import read


class _Timm(Adapter):
    def traits_of(self, module: Any) -> Iterator[Trait]:
        if type(is_on := read.fields(module).get("grad_checkpointing")) is bool:
            yield "checkpoints" if is_on else "may-checkpoint"


ADAPTER = _Timm()
