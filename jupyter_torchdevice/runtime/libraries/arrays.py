"""The dtypes that NumPy and pandas would give, since they decide those of the tensors that are made from them.

Each answer is an array or a table of the right dtype, and of any size. Only the libraries' own code runs.
"""

from typing import Any

from ..live import read, tensors

_JOINERS = ("array", "asarray", "stack", "vstack", "hstack", "concatenate")
_INDEXERS = ("loc", "iloc", "at", "iat")


def _is_table(value: object) -> bool:
    return any(type(value) is read.library(f"pandas.{name}") for name in ("DataFrame", "Series"))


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
