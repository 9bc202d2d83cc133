"""NumPy's arrays and numbers, whose dtypes decide those of the tensors that are made from them."""

from typing import Any

from ...model.evidence import Observed
from ..adapters import Adapter
from ..observe import read


class _NumPy(Adapter):
    def observe(self, obj: Any, types: tuple[str, ...]) -> Observed | None:
        if "numpy.ndarray" in types:
            array = read.library("numpy.ndarray")  # through its own descriptors, since a subclass may replace them
            return Observed("array", types, dtype=str(array.dtype.__get__(obj)), shape=array.shape.__get__(obj))
        if "numpy.number" in types:
            return Observed("array", types, dtype=read.type_name(obj))
        return Observed("array", types) if read.package_of(type(obj)) == "numpy" else None


ADAPTER = _NumPy()
