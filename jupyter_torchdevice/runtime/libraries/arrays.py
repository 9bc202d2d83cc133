"""The dtypes that NumPy and pandas would give, since they decide those of the tensors that are made from them.

Each answer is an array or a table of the right dtype, and of any size. Only the libraries' own code runs.
"""

from itertools import islice
from typing import Any

from ...model.evidence import Observed
from ..live import read, tensors

_MOST_COLUMNS = 200
_JOINERS = ("array", "asarray", "stack", "vstack", "hstack", "concatenate")
_INDEXERS = ("loc", "iloc", "at", "iat")


def _is_table(value: object) -> bool:
    return any(type(value) is read.library(f"pandas.{name}") for name in ("DataFrame", "Series"))


def observed(table: Any, types: tuple[str, ...]) -> Observed | None:
    """A NumPy number, a Series, or a DataFrame with its columns. A table's own dtype is that of its `.values`."""
    if "numpy.number" in types:
        return Observed("array", types, dtype=read.type_name(table))
    if not _is_table(table):
        return None
    if type(table) is read.library("pandas.Series"):
        return Observed("array", types, dtype=str(table.dtype), shape=(0,))
    dtypes = {name: str(dtype) for name, dtype in islice(table.dtypes.items(), _MOST_COLUMNS)}
    distinct = set(dtypes.values())
    whole = "float64" if "float64" in distinct else distinct.pop() if len(distinct) == 1 else None
    columns: dict[str | int, Observed] = {
        name: Observed("array", dtype=dtype, shape=(0,)) for name, dtype in dtypes.items() if type(name) is str
    }
    return Observed("array", types, dtype=whole, shape=(0, 0), items=columns)


def item(data: Any, key: object) -> Any:
    """For `data[key]`."""
    if read.package_of(type(data)) == "numpy":
        return data
    names = key if type(key) is list else [key]
    if type(data) is not read.library("pandas.DataFrame") or any(type(name) is not str for name in names):
        return read.UNKNOWN
    return data.iloc[:0][key] if all(name in data.columns for name in names) else read.UNKNOWN


def is_indexer(owner: object, name: str) -> bool:
    return name in _INDEXERS and _is_table(owner)


def values_of(table: Any) -> Any:
    """For `table.values`."""
    return table.iloc[:0].to_numpy() if _is_table(table) else read.UNKNOWN


def result(name: str, owner: object, arguments: list[Any]) -> Any:
    """For a call such as `np.stack(rows)` or `table.to_numpy()`."""
    if name == "to_numpy" and not arguments:
        return values_of(owner)
    if name not in _JOINERS or len(arguments) != 1:
        return read.UNKNOWN
    parts = [part for _, part in tensors.contents(arguments[0])]
    are_arrays = all(read.is_from(part, "numpy.ndarray") for part in parts)
    return parts[0] if are_arrays and len(set(map(tensors.array_dtype, parts))) == 1 else read.UNKNOWN
