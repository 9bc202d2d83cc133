"""Quantized layers, which are known by the package that defines them."""

from collections.abc import Iterator
from typing import Any

from ...model.evidence import Trait
from ..adapters import Adapter
from ..observe import read

_PACKAGES = ("bitsandbytes.nn.", "torch.ao.nn.quantized.", "torch.ao.nn.intrinsic.quantized.")


class _Quantizers(Adapter):
    def traits_of(self, module: Any) -> Iterator[Trait]:
        # A FloatFunctional is in the float model already, to mark an operation for a later quantization.
        if read.module_of(type(module)).startswith(_PACKAGES) and not read.type_name(module).endswith("Functional"):
            yield "quantized"


ADAPTER = _Quantizers()
