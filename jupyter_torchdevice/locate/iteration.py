"""What a loop would get from a list, a tensor, a dataset or a loader, without advancing any of them."""

from dataclasses import replace
from typing import Any

import torch

from ..runtime.live import read
from ..runtime.live.read import UNKNOWN
from .callees import Callees, package_behind
from .values import HOST, Ghost, dtype_of, is_tensor


class Iteration(Callees):
    def element(self, iterable: Any) -> Any:
        if iterable is HOST or type(iterable) is Ghost or is_tensor(iterable):
            return iterable if iterable is HOST else replace(self.placement.ghost(iterable), role="tensor")
        if read.is_a(iterable, torch.utils.data.DataLoader):
            own = read.fields(iterable)
            if package_behind(own.get("collate_fn")) != "torch":
                return UNKNOWN
            return self._collated(self.element(own.get("dataset")))
        if type(iterable) is torch.utils.data.TensorDataset:
            return tuple(replace(self.placement.ghost(column)) for column in read.fields(iterable)["tensors"])
        if type(iterable) is torch.utils.data.Subset:
            return self.element(read.fields(iterable)["dataset"])
        if read.backing(iterable) is not None:
            return UNKNOWN if read.is_a(read.backing(iterable), dict) else read.item(iterable, 0)
        if self.fuel > 0 and (scope := self.scope_for(read.attribute(iterable, "__getitem__"), None)):
            observer, self.observer = self.observer, None
            item = self.run_function(scope)
            self.observer = observer
            return item
        return (Ghost("cpu"), Ghost("cpu")) if read.package_of(type(iterable)) == "torchvision" else UNKNOWN

    def _collated(self, sample: Any) -> Any:
        if is_tensor(sample):
            return replace(self.placement.ghost(sample), scalar=False)
        if type(sample) in (tuple, list):
            return [self._collated(part) for part in sample]
        if type(sample) is dict:
            return {key: self._collated(part) for key, part in sample.items()}
        numeric = type(sample) in (int, float) or read.package_of(type(sample)) == "numpy"
        return Ghost("cpu", "float64" if type(sample) is float else dtype_of(sample)) if numeric else UNKNOWN
