"""Every way to take one transfer out of a notebook.

A mutation looks at one node. If it applies, it returns `(start, end, replacement)`: an edit to the
source's bytes, which is what the positions in a syntax tree count.
"""

import ast
import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate

from .notebook import Notebook, load_notebooks


@dataclass(frozen=True)
class Fault:
    id: str  # notebook:line:mutation, then .2, .3 for more of the same on that line
    original: Notebook
    broken: Notebook


class Source:
    def __init__(self, text):
        self.bytes, self.tree = text.encode(), ast.parse(text)
        self.line_starts = [0, *accumulate(map(len, self.bytes.splitlines(keepends=True)))]
        self.parent = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def start(self, node):
        return self.line_starts[node.lineno - 1] + node.col_offset

    def end(self, node):
        return self.line_starts[node.end_lineno - 1] + node.end_col_offset

    def text(self, node):
        return self.bytes[self.start(node) : self.end(node)].decode()


def calls(node, name):
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == name


def is_move(node):
    """Whether this is `.to(<device>)`, with no cast beside it."""
    if not (calls(node, "to") and len(node.args) == 1 and all(word.arg == "non_blocking" for word in node.keywords)):
        return False
    return bool(re.search(r"(?i)(dev|device|'cpu')$", ast.unparse(node.args[0])))


def rebinds(statement, call):
    """Whether this is `x = x.method(...)`."""
    return isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == ast.unparse(call.func.value)


def without_method(call, source):
    """Drop the call; or its whole line, where a telltale `x = x` or a bare `model` would be left."""
    statement = source.parent[call]
    if isinstance(statement, ast.Expr) or rebinds(statement, call):
        if source.parent[statement].body == [statement]:
            return source.start(statement), source.end(statement), "pass"
        return source.line_starts[statement.lineno - 1], source.line_starts[statement.end_lineno], ""
    return source.bytes.rindex(b".", 0, source.end(call.func)), source.end(call), ""


def drop_to(node, source):
    if is_move(node):
        return without_method(node, source)


def drop_cpu(node, source):
    if calls(node, "cpu"):
        return without_method(node, source)


def drop_device(node, source):
    if isinstance(node, ast.keyword) and node.arg == "device" and source.text(source.parent[node]).startswith("torch."):
        return source.bytes.rindex(b",", 0, source.start(node)), source.end(node), ""


def drop_assignment(node, source):
    if isinstance(node, ast.Assign) and is_move(node.value) and rebinds(node, node.value):
        return source.start(node), source.start(node.value), ""


def plain_attribute(node, source):
    if calls(node, "register_buffer"):
        owner, name, value = source.text(node.func.value), node.args[0].value, source.text(node.args[1])
        return source.start(node), source.end(node), f"{owner}.{name} = {value}"


def plain_list(node, source):
    if calls(node, "ModuleList"):
        return source.start(node), source.end(node), f"[{source.text(node.args[0])[1:-1]}]" if node.args else "[]"


MUTATIONS = {
    "to": drop_to,
    "cpu": drop_cpu,
    "device": drop_device,
    "assignment": drop_assignment,
    "buffer": plain_attribute,
    "modulelist": plain_list,
}


def faults_of(notebook):
    source, seen = Source(notebook.source), Counter()
    found = [(node, name, mutate(node, source)) for node in ast.walk(source.tree) for name, mutate in MUTATIONS.items()]
    for (start, end, replacement), name, line in sorted(
        (edit, name, node.lineno) for node, name, edit in found if edit
    ):
        seen[place := f"{notebook.name}:{line}:{name}"] += 1
        text = source.bytes[:start].decode() + replacement + source.bytes[end:].decode()
        yield Fault(place if seen[place] == 1 else f"{place}.{seen[place]}", notebook, replace(notebook, source=text))


def load_faults():
    return [fault for notebook in load_notebooks() for fault in faults_of(notebook)]


def sample(faults, size, seed):
    chosen = random.Random(seed).sample(faults, min(size, len(faults)))
    return [fault for fault in faults if fault in chosen]
