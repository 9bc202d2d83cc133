"""Code that names a backend without naming a device, such as `torch.cuda.synchronize()`."""

import ast
from collections.abc import Iterator

from ..runtime.live import devices
from ..source import changes, syntax
from ..source.changes import Change
from ..source.document import Document
from . import hardware

# They fail without their backend, and nothing depends on them.
_DISPENSABLE = frozenset(
    "set_device synchronize reset_peak_memory_stats get_device_name get_device_properties memory_summary "
    "current_device mem_get_info reset_max_memory_allocated get_device_capability current_allocated_memory "
    "driver_allocated_memory recommended_max_memory".split()
)


def made_portable(document: Document) -> Iterator[Change]:
    for node in document.nodes_mentioning(*devices.ACCELERATORS, "accelerator"):
        if isinstance(node, ast.Call | ast.Assign) and not hardware.is_guarded(document, node):
            yield from _call(document, node) if isinstance(node, ast.Call) else _type_variable(document, node.value)


def _type_variable(document: Document, value: ast.expr) -> list[Change]:
    """`dtype = torch.cuda.FloatTensor`, from before there were devices."""
    match None if devices.count("cuda") else value:
        case ast.IfExp(flag, ast.Attribute(ast.Attribute(ast.Name(root), "cuda")), _) if syntax.is_path(flag):
            return changes.surround(document, flag, "", f" and {root}.cuda.is_available()")
        case ast.Attribute(ast.Attribute(ast.Name(root), "cuda"), name) if name.endswith("Tensor"):
            fallback = f" if {root}.cuda.is_available() else {root}.{name}"
            return changes.surround(document, value, "", fallback)
    return []


def _call(document: Document, call: ast.Call) -> Iterator[Change]:
    match syntax.keyword(call, "accelerator"):
        case ast.Constant("gpu" | "cuda" | "mps" as asked) as given if not devices.count(asked):
            yield from changes.replace(document, given, '"auto"')
    match call.func:
        case ast.Attribute(ast.Attribute(ast.Name(root), kind), name) if kind in devices.ACCELERATORS:
            yield from _backend_call(document, call, root, kind, name)


def _backend_call(document: Document, call: ast.Call, root: str, kind: str, name: str) -> list[Change]:
    index = call.args[0] if name in ("set_device", "device") and call.args else None
    if devices.count(kind):
        too_high = isinstance(index, ast.Constant) and type(index.value) is int and index.value >= devices.count(kind)
        return changes.replace(document, index, "0") if index and too_high else []
    fails = name in _DISPENSABLE or (kind, name) == ("mps", "empty_cache")
    test = f"{root}.{'backends.mps' if kind == 'mps' else kind}.is_available()"
    match statement := document.statement_of(call):
        case ast.With() if index and kind == "cuda":  # a negative index selects nothing
            return changes.surround(document, index, "", f" if {test} else -1")
        case ast.Expr() if fails:
            return changes.put_under(document, statement, f"if {test}:")
        case ast.Assign(value=value) if value is call and name == "get_device_name":
            return changes.surround(document, call, "", f' if {test} else "no {kind} device"')
    return []
