"""A tensor that takes an array's place cannot be assigned an array, as that one could."""

import ast

from ..flow.analysis import Analysis
from ..model.finding import Rewrite
from ..placement import names
from ..source import changes, syntax
from .rule import Rule


def rewrites(analysis: Analysis) -> list[Rewrite]:
    found = []
    for store in {one.site: one for one in analysis.flow.array_stores if not one.is_dormant}.values():
        base, source = (one.site for one in store.arguments)
        if base and source and isinstance(store.site.parent, ast.Assign) and syntax.is_path(base.node):
            convert, importing = names.qualified(source, store.frame, store.time, "torch.as_tensor")
            edit = changes.surround(source.document, source.node, f"{convert}(", f", dtype={base.text}.dtype)")
            found.append(Rewrite("keep-on-device", f"Make a tensor of {source.text}", importing + edit))
    return found


RULE = Rule("host-conversion", rewrites=rewrites)
