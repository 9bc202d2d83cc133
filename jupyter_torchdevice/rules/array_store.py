"""An array is stored into a tensor, which PyTorch refuses. It happens once a fix makes a tensor of an array."""

import ast

from ..flow.analysis import Analysis
from ..model.finding import Rewrite
from ..placement import names
from ..source import changes, syntax
from .rule import Rule


def rewrites(analysis: Analysis) -> list[Rewrite]:
    """Wrap each such array in `torch.as_tensor`."""
    found = []
    for store in {store.site: store for store in analysis.flow.array_stores if not store.is_dormant}.values():
        base, source = (argument.site for argument in store.arguments)
        if base and source and isinstance(store.site.parent, ast.Assign) and syntax.is_path(base.node):
            convert, importing = names.qualified(source, store.frame, store.time, "torch.as_tensor")
            edit = changes.surround(source.document, source.node, f"{convert}(", f", dtype={base.text}.dtype)")
            found.append(Rewrite("keep-on-device", f"Make a tensor of {source.text}", importing + edit))
    return found


RULE = Rule("host-conversion", rewrites=rewrites)
