"""Find where a notebook names its hardware."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from ..source import changes, syntax
from ..source.changes import Change
from ..source.document import Document

_ACCELERATOR = re.compile(r"(cuda|mps|xpu|gpu)(:\d*)?")
_ABOUT_DEVICES = re.compile(r"dev|map_location", re.IGNORECASE)
_ABOUT_HARDWARE = re.compile(r"available|device_count|cuda|gpu|mps", re.IGNORECASE)


@dataclass(frozen=True)
class Mention:
    document: Document
    node: ast.expr
    # Such as `torch.device("cuda" if ... else "cpu")`, `x.cuda()`, `torch.cuda.FloatTensor(x)`, and that type's
    # being made the default.
    form: Literal["value", "method", "type", "default"]
    devices: tuple[str, ...]  # the accelerators that it names
    guarded: bool  # whether it is reached only after a test of what is available

    @property
    def text(self) -> str:
        return self.document.brief(self.node)

    @property
    def indices(self) -> Sequence[ast.expr]:
        """The parts that hold a GPU's number."""
        if formatted := [node for node in ast.walk(self.node) if isinstance(node, ast.expr) and _is_formatted(node)]:
            return formatted
        roots = [self.node]
        if self.form == "method" and isinstance(self.node, ast.Call):
            roots = syntax.arguments(self.node)[:1]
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
            case ast.keyword("map_location", ast.Lambda(body=ast.Call(ast.Attribute(attr="cuda")) as move)):
                choices[node.value] = [_numbered("cuda", move)]  # a storage has no .to() like a tensor's
            case ast.Call(ast.Attribute(attr="cuda" | "mps" | "xpu" as kind)) if document.parent(node) not in choices:
                yield Mention(document, node, "method", (_numbered(kind, node),), is_guarded(document, node))
            case ast.Call() if _cuda_type(node):
                yield Mention(document, node, "type", ("cuda",), is_guarded(document, node))
            case ast.Call(ast.Attribute(attr="set_default_tensor_type"), [given]) if _is_only_a_device(given):
                yield Mention(document, node, "default", ("cuda",), is_guarded(document, node))
            case ast.expr() if (device := _named_by(document, node)) and not _selects_a_gpu(document.parent(node)):
                choice = _whole_choice(document, node)
                if _is_device_position(document, choice, device):
                    choices.setdefault(choice, []).append(device)
    for choice, named in choices.items():
        tests = any(isinstance(part, ast.IfExp) for part in ast.walk(choice))
        yield Mention(document, choice, "value", tuple(named), tests or is_guarded(document, choice))


def _numbered(kind: str, call: ast.Call) -> str:
    """`cuda:1` for `x.cuda(1)`."""
    match syntax.arguments(call):
        case [ast.Constant(int() as index), *_] if type(index) is int:
            return f"{kind}:{index}"
    return kind


def _cuda_type(call: ast.Call) -> ast.expr | None:
    """The type in `torch.cuda.FloatTensor(x)` or in `x.type("torch.cuda.FloatTensor")`."""
    node = call.args[0] if syntax.called_name(call) == "type" and syntax.receiver(call) and call.args else call.func
    match node:
        case ast.Attribute(ast.Attribute(attr="cuda"), name) if name.endswith("Tensor"):
            return node
        case ast.Constant(str() as name) if name.startswith("torch.cuda."):
            return node
    return None


def _is_only_a_device(default_type: ast.expr) -> bool:
    """Whether `set_default_device`, which came with PyTorch 2.0, can take the place of this default type."""
    is_cuda_float = re.fullmatch(r"'?\w+\.cuda\.FloatTensor'?", ast.unparse(default_type))
    return bool(is_cuda_float) and hasattr(torch, "set_default_device")


def as_cpu_type(mention: Mention) -> list[Change]:
    node = _cuda_type(mention.node) if isinstance(mention.node, ast.Call) else None
    assert node
    return changes.replace(mention.document, node, mention.document.text_of(node).replace(".cuda", ""))


def as_default_device(mention: Mention, device: str) -> list[Change]:
    assert isinstance(mention.node, ast.Call)
    return changes.replace_method(mention.document, mention.node, f"set_default_device({device})")


def _named_by(document: Document, node: ast.expr) -> str | None:
    parent = document.parent(node)
    is_sole_argument = isinstance(parent, ast.Call) and parent.args == [node]
    is_destination = is_sole_argument and syntax.called_name(parent) in ("to", "device")
    match node:
        case ast.Call(ast.Attribute(ast.Attribute(attr="cuda"), "current_device")):
            return "cuda"
        case _ if _is_formatted(node):
            return "cuda"
        case ast.Constant(int() as index) if is_destination and type(index) is int:  # x.to(0)
            return f"cuda:{index}"
        case ast.Constant(str() as text) if is_destination and text.isdigit():  # x.to("0"), which works nowhere
            return f"gpu:{text}"
        case ast.Constant(str() as text) if _ACCELERATOR.fullmatch(text) and not _is_formatted(parent):
            return text
    return None


def _selects_a_gpu(node: ast.AST | None) -> bool:
    """`torch.cuda.device(0)` is a context, and so housekeeping."""
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith("cuda.device")


def _is_formatted(node: ast.AST | None) -> bool:
    """`f"cuda:{rank}"`, and the older ways to say that."""
    match node:
        case ast.JoinedStr([start, _]) | ast.BinOp(start) | ast.Call(ast.Attribute(start, "format")):
            return isinstance(start, ast.Constant) and bool(re.fullmatch(r"cuda:(%[dis]|\{\w*\})?", str(start.value)))
    return False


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
        case ast.Call() | ast.keyword() if _is_default_of_setting(document, node):
            return True
        case ast.Call() if syntax.called_name(parent) in ("to", "set_default_device", "Generator"):
            return True
        case ast.Call(func=ast.Name(id=callee)):  # train(model, "cuda")
            return device != "gpu" and callee not in ("print", "autocast", "GradScaler", "getattr", "hasattr")
        case ast.keyword():
            return parent.arg != "device_type" and bool(_ABOUT_DEVICES.search(parent.arg or ""))
        case ast.Assign() | ast.AnnAssign():
            target = ast.unparse(parent.targets[0] if isinstance(parent, ast.Assign) else parent.target)
            is_device = _ABOUT_DEVICES.search(target) or f"to({target})" in document.text or _is_formatted(node)
            return bool(is_device) and "type" not in target.lower()
        case ast.Dict():
            key = parent.keys[parent.values.index(node)] if node in parent.values else None
            return key is not None and bool(_ABOUT_DEVICES.search(ast.unparse(key)))
        case ast.arguments():
            function = document.parent(parent)
            assert isinstance(function, syntax.Function)
            defaults = syntax.defaults(function).items()
            return any(default is node and _ABOUT_DEVICES.search(name) for name, default in defaults)
    return device != "gpu" and isinstance(parent, ast.Return)


def _is_default_of_setting(document: Document, node: ast.expr) -> bool:
    """As in `config.get("device", "cuda")` and `add_argument("--device", default="cuda")`."""
    call = next(part for part in document.lineage(node) if part is not node and not isinstance(part, ast.keyword))
    match call:
        case ast.Call(args=[ast.Constant(str() as setting), *_]) if _ABOUT_DEVICES.search(setting):
            is_lookup = syntax.called_name(call) in ("get", "getenv", "setdefault", "add_argument")
            return is_lookup and node is syntax.argument(call, 1, "default")
    return False


def guards(document: Document, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """The tests of hardware on the way to `node`, each with the outcome that leads there."""
    for part in document.lineage(node):
        branch = document.parent(part)
        if isinstance(branch, ast.If | ast.IfExp) and _ABOUT_HARDWARE.search(ast.unparse(branch.test)):
            others = branch.orelse if isinstance(branch.orelse, list) else [branch.orelse]
            yield branch.test, part not in others


def is_guarded(document: Document, node: ast.AST) -> bool:
    return any(guards(document, node))


def bound_name(mention: Mention) -> str | None:
    """`device`, if the mention is all there is to `device = ...` at the top level."""
    around = mention.document.lineage(mention.node)
    if mention.form != "value" or any(isinstance(part, syntax.Function | ast.ClassDef) for part in around):
        return None
    match mention.document.parent(mention.node):
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
    return None
