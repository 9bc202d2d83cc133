"""Matplotlib's figures and axes, which are known by their classes, so that a call such as `ax.plot(x)` is followed."""

from typing import Any

from ...model.evidence import Observed
from ..adapters import Adapter
from ..observe import read


class _Matplotlib(Adapter):
    def observe(self, obj: Any, types: tuple[str, ...]) -> Observed | None:
        is_own = read.package_of(type(obj)) in ("matplotlib", "mpl_toolkits")
        return Observed("object", types) if is_own and read.backing(obj) is None else None


ADAPTER = _Matplotlib()
