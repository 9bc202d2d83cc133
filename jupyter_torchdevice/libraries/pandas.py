"""The types of a table's columns, which decide those of the tensors made from them. Only pandas' own code runs."""

from typing import Any

from ..live import read


def _is_table(value: object) -> bool:
    return any(type(value) is read.library(f"pandas.{name}") for name in ("DataFrame", "Series"))


def columns(table: Any, key: object) -> Any:
    """`table[key]` with no rows, for a name or a list of names; or else UNKNOWN."""
    names = key if type(key) is list else [key]
    if type(table) is not read.library("pandas.DataFrame") or any(type(name) is not str for name in names):
        return read.UNKNOWN
    return table.iloc[:0][key] if all(name in table.columns for name in names) else read.UNKNOWN


def as_array(table: Any) -> Any:
    """`table.values` with no rows, or UNKNOWN."""
    return table.iloc[:0].to_numpy() if _is_table(table) else read.UNKNOWN
