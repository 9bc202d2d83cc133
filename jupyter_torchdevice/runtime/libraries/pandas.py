"""pandas' tables, whose dtypes decide those of the tensors that are made from them."""

from itertools import islice
from typing import Any

from ...model.evidence import Observed
from ..adapters import Adapter
from ..observe import read

_MOST_COLUMNS = 200


class _Pandas(Adapter):
    def observe(self, obj: Any, types: tuple[str, ...]) -> Observed | None:
        if read.package_of(type(obj)) != "pandas":
            return None
        # A table whose constructor has failed has no attributes yet, and cannot be asked anything.
        if type(obj) is read.library("pandas.DataFrame") and vars(obj):
            return _data_frame(obj, types)
        is_series = type(obj) is read.library("pandas.Series") and vars(obj)
        return Observed("array", types, dtype=str(obj.dtype) if is_series else None, shape=(0,))


def _data_frame(table: Any, types: tuple[str, ...]) -> Observed:
    """Describe a DataFrame and its columns. Its own dtype is that of its `.values`."""
    dtypes = {name: str(dtype) for name, dtype in islice(table.dtypes.items(), _MOST_COLUMNS)}
    distinct = set(dtypes.values())
    common = "float64" if "float64" in distinct else distinct.pop() if len(distinct) == 1 else None
    columns: dict[str | int, Observed] = {
        name: Observed("array", dtype=dtype, shape=(0,)) for name, dtype in dtypes.items() if type(name) is str
    }
    return Observed("array", types, dtype=common, shape=(0, 0), items=columns)


ADAPTER = _Pandas()
