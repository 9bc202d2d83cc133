"""The marks that transformers, diffusers and accelerate leave on a model's layers, and accelerate's loaders."""

from collections.abc import Iterator
from typing import Any

from ...model.evidence import Trait
from ..adapters import Adapter
from ..observe import read

# A hook fetches the layer's weights or its inputs for each call. A map says where each layer was put.
_DISPATCHED = ("_hf_hook", "hf_device_map")
_CHECKPOINTING_LAYER = "transformers.modeling_layers.GradientCheckpointingLayer"


class _HuggingFace(Adapter):
    loader_modules = ("accelerate.data_loader",)

    def traits_of(self, module: Any) -> Iterator[Trait]:
        fields = read.fields(module)
        if any(fields.get(name) is not None for name in _DISPATCHED):
            yield "dispatched"
        if fields.get("is_quantized") is True:
            yield "quantized"
        has_a_switch = "gradient_checkpointing" in fields or read.is_from(module, _CHECKPOINTING_LAYER)
        if fields.get("gradient_checkpointing") is True:
            yield "checkpoints"
        # transformers checkpoints only in training mode, and loads a model in the other.
        elif has_a_switch and (fields.get("training") is True or read.package_of(type(module)) == "diffusers"):
            yield "may-checkpoint"


ADAPTER = _HuggingFace()
