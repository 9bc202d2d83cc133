"""Find where a notebook names its hardware."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..source import changes, syntax
from ..source.changes import Change
from ..source.document import Document

_ACCELERATOR = re.compile(r"(cuda|mps|xpu|gpu)(:\d*)?")
_ABOUT_DEVICES = re.compile(r"dev|map_location", re.IGNORECASE)


@dataclass(frozen=True)
class Mention:
    document: Document
    node: ast.expr
    # Such as `torch.device("cuda" if ... else "cpu")`, `x.cuda()` and `torch.cuda.FloatTensor(x)`.
    form: Literal["value", "method", "type"]
    devices: tuple[str, ...]  # the accelerators that it names
    guarded: bool  # whether it is reached only after a test of what is available

    @property
    def text(self) -> str:
        return self.document.brief(self.node)

    @property
    def indices(self) -> list[ast.Constant | ast.JoinedStr]:
        """The parts that hold a GPU's number."""
        if formatted := [node for node in ast.walk(self.node) if isinstance(node, ast.JoinedStr)]:
            return [*formatted]
        roots = (
            syntax.arguments(self.node)[:1]
            if self.form == "method" and isinstance(self.node, ast.Call)
            else [self.node]
        )
        constants = [node for root in roots for node in ast.walk(root) if isinstance(node, ast.Constant)]
        numbered = [one for one in constants if type(one.value) is int or str(one.value).startswith("cuda:")]
        return [one for one in numbered if not isinstance(self.document.parent(one), ast.Compare)]


def mentions_in(document: Document) -> Iterator[Mention]:
    for statement in document.mentioning("cuda", "mps", "xpu", "gpu", ".to(", "device("):
        yield from mentions(document, statement)


def mentions(document: Document, statement: ast.stmt) -> Iterator[Mention]:
    choices: dict[ast.expr, list[str]] = {}
    for node in ast.walk(statement):
        match node:
            case ast.Call(func=ast.Attribute(attr="cuda" | "mps" | "xpu" as kind)):
                numbers = [
                    f"{kind}:{one.value!r}"
                    for one in syntax.arguments(node)[:1]
                    if isinstance(one, ast.Constant) and type(one.value) is int
                ]
                yield Mention(document, node, "method", (*numbers, kind)[:1], is_guarded(document, node))
            case ast.Call() if _cuda_type(node):
                yield Mention(document, node, "type", ("cuda",), is_guarded(document, node))
            case ast.Constant() | ast.JoinedStr() if device := _named_by(document, node):
                choice = _whole_choice(document, node)
                if _is_device_position(document, choice, device):
                    choices.setdefault(choice, []).append(device)
    for choice, named in choices.items():
        tests = any(isinstance(part, ast.IfExp) for part in ast.walk(choice))
        yield Mention(document, choice, "value", tuple(named), tests or is_guarded(document, choice))


def _cuda_type(call: ast.Call) -> ast.Attribute | None:
    """The `torch.cuda` of `torch.cuda.FloatTensor(x)` or of `x.type(torch.cuda.FloatTensor)`."""
    match call.args[0] if syntax.called_name(call) == "type" and syntax.receiver(call) and call.args else call.func:
        case ast.Attribute(value=ast.Attribute(attr="cuda") as backend, attr=name) if name.endswith("Tensor"):
            return backend
    return None


def as_cpu_type(mention: Mention) -> list[Change]:
    backend = _cuda_type(mention.node) if isinstance(mention.node, ast.Call) else None
    assert backend
    return changes.replace(mention.document, backend, mention.document.text_of(backend.value))


def _named_by(document: Document, node: ast.Constant | ast.JoinedStr) -> str | None:
    if isinstance(node, ast.JoinedStr):  # f"cuda:{rank}"
        head = node.values[0] if len(node.values) == 2 else None
        return "cuda" if isinstance(head, ast.Constant) and head.value == "cuda:" else None
    parent = document.parent(node)
    if type(node.value) is int:  # x.to(0)
        is_sole = (
            isinstance(parent, ast.Call) and syntax.called_name(parent) in ("to", "device") and parent.args == [node]
        )
        return f"cuda:{node.value}" if is_sole else None
    if type(node.value) is str and node.value.isdigit() and syntax.called_name(parent) in ("to", "device"):
        return f"gpu:{node.value}"
    is_name = type(node.value) is str and _ACCELERATOR.fullmatch(node.value) and not isinstance(parent, ast.JoinedStr)
    return str(node.value) if is_name else None


def _whole_choice(document: Document, node: ast.expr) -> ast.expr:
    while True:
        parent = document.parent(node)
        is_branch = isinstance(parent, ast.IfExp) and parent.test is not node
        if not (is_branch or (isinstance(parent, ast.Call) and syntax.called_name(parent) == "device")):
            return node
        assert isinstance(parent, ast.expr)
        node = parent


def _is_device_position(document: Document, node: ast.expr, device: str) -> bool:
    """As opposed to a comparison, a message, or `torch.autocast("cuda")`."""
    if syntax.called_name(node) == "device":
        return not isinstance(document.parent(node), ast.Compare)
    match parent := document.parent(node):
        case ast.Call() if syntax.called_name(parent) in ("to", "set_default_device", "Generator"):
            return True
        case ast.Call(func=ast.Name(id=callee)):  # train(model, "cuda")
            return device != "gpu" and callee not in ("print", "autocast", "GradScaler", "getattr", "hasattr")
        case ast.keyword():
            return parent.arg != "device_type" and bool(_ABOUT_DEVICES.search(parent.arg or ""))
        case ast.Assign() | ast.AnnAssign():
            target = ast.unparse(parent.targets[0] if isinstance(parent, ast.Assign) else parent.target)
            return (
                bool(_ABOUT_DEVICES.search(target) or f"to({target})" in document.text) and "type" not in target.lower()
            )
        case ast.Dict():
            key = parent.keys[parent.values.index(node)] if node in parent.values else None
            return key is not None and bool(_ABOUT_DEVICES.search(ast.unparse(key)))
        case ast.arguments():
            function = document.parent(parent)
            assert isinstance(function, syntax.Function)
            return any(
                default is node and _ABOUT_DEVICES.search(name) for name, default in syntax.defaults(function).items()
            )
    return device != "gpu" and isinstance(parent, ast.Return)


def is_guarded(document: Document, node: ast.AST) -> bool:
    tests = (part.test for part in document.lineage(node) if isinstance(part, ast.If | ast.IfExp))
    return any(re.search(r"available|device_count|cuda|gpu|mps", ast.unparse(test), re.IGNORECASE) for test in tests)


def bound_name(mention: Mention) -> str | None:
    """`device`, if the mention is all there is to `device = ...` at the top level."""
    match mention.document.parent(mention.node):
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)) if (
            mention.form == "value"
        ):
            owners = (
                part
                for part in mention.document.lineage(mention.node)
                if isinstance(part, syntax.Function | ast.ClassDef)
            )
            return None if any(owners) else name
    return None
