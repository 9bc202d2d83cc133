"""The dtypes of NumPy's numbers and pandas' tables, which decide those of the tensors that are made from them."""

from itertools import islice
from typing import Any

from ...model.evidence import Observed
from ..observe import read, tensors

_MOST_COLUMNS, _PACKAGES = 200, ("numpy", "pandas")


def _is_table(value: object) -> bool:
    """One whose constructor has failed has no attributes yet, and cannot be asked anything."""
    return any(type(value) is read.library(f"pandas.{name}") for name in ("DataFrame", "Series")) and bool(vars(value))


def observed(obj: Any, types: tuple[str, ...]) -> Observed | None:
    """For anything of NumPy's or of pandas'."""
    if "numpy.ndarray" in types:
        shape = read.library("numpy.ndarray").shape.__get__(obj)
        return Observed("array", types, dtype=tensors.array_dtype(obj), shape=shape)
    if "numpy.number" in types:
        return Observed("array", types, dtype=read.type_name(obj))
    if _is_table(obj):
        return _table(obj, types)
    package = read.package_of(type(obj))
    return Observed("array", types, shape=(0,) if package == "pandas" else ()) if package in _PACKAGES else None


def _table(table: Any, types: tuple[str, ...]) -> Observed:
    """A Series, or a DataFrame with its columns. Its own dtype is that of its `.values`."""
    if type(table) is read.library("pandas.Series"):
        return Observed("array", types, dtype=str(table.dtype), shape=(0,))
    dtypes = {name: str(dtype) for name, dtype in islice(table.dtypes.items(), _MOST_COLUMNS)}
    distinct = set(dtypes.values())
    whole = "float64" if "float64" in distinct else distinct.pop() if len(distinct) == 1 else None
    columns: dict[str | int, Observed] = {
        name: Observed("array", dtype=dtype, shape=(0,)) for name, dtype in dtypes.items() if type(name) is str
    }
    return Observed("array", types, dtype=whole, shape=(0, 0), items=columns)
