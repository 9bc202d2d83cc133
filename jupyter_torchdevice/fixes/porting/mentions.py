"""Find where a program names an accelerator. A string is a device only if it is used as one."""

import ast
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...flow.graph import Call
from ...flow.library.tensors import tensor_type
from ...flow.survey import Survey
from ...flow.values import Constant, Device, constant, options_of
from ...knowledge import backends
from ...knowledge.names import behaviour_of
from ...model.machine import ACCELERATORS, kind_of
from ...source import syntax
from ...source.document import Document
from ...source.site import Site

TAKE_A_TYPE = ("type", "set_default_tensor_type")
_LITERAL = re.compile(r"(cuda|mps|xpu|gpu|cpu)(:\d*)?")
_TEMPLATE = re.compile(r"cuda:(%[dis]|\{\w*\})?")


class Mention(NamedTuple):
    site: Site  # for a value, the whole of `torch.device("cuda" if ... else "cpu")`
    # value: a device. method: `x.cuda()`. type: `torch.cuda.FloatTensor`, or a string that says so.
    form: Literal["value", "method", "type"]
    named: dict[ast.expr, str]  # the parts that name an accelerator, each with its name, such as `cuda:1`
    is_argument: bool = False  # it goes straight to a library, which takes a string as well as a device

    @property
    def device(self) -> str:
        return next(iter(self.named.values()))


def mentions_in(survey: Survey) -> list[Mention]:
    """In the order of the program. What no machine would run is left out."""
    finder = _Finder(survey)
    found = (finder.mention(Site(document, node)) for document in survey.documents for node in _expressions(document))
    merged: dict[Site, Mention] = {}
    for mention in filter(None, found):
        merged.setdefault(mention.site, mention).named.update(mention.named)
    return [one for one in merged.values() if not _is_part_of_another(one, merged)]


def _expressions(document: Document) -> Iterator[ast.expr]:
    words = *ACCELERATORS, "gpu", "to(", "device", "map_location"
    nodes = (one for one in document.nodes_mentioning(*words) if isinstance(one, ast.expr))
    return iter(sorted(nodes, key=syntax.start))


def _is_part_of_another(mention: Mention, others: dict[Site, Mention]) -> bool:
    """As the `"cuda:0"` of `x.cuda("cuda:0")` is. The owner of a method is a mention of its own."""
    document, node = mention.site
    for part in document.lineage(node):
        parent = document.parent(part)
        whole = others.get(Site(document, parent)) if isinstance(parent, ast.expr) else None
        if whole and (whole.form == "value" or part is not getattr(parent, "func", None)):
            return True
    return False


class _Finder:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._arguments: set[ast.AST] = set()  # the expressions that are given as a device
        self._origins: set[ast.AST] = set()  # and the constants that they may have come from
        self._indices: set[ast.AST] = set()  # those of the former for which a number would be a GPU's
        for call in survey.calls():
            for value, site in call.device_arguments:
                made = (one.site for one in options_of(value) if type(one) is Constant or type(one) is Device)
                self._origins.update(one.node for one in made if one)
                self._origins.update(self._defaults(call, site.node) if site else ())
                self._arguments.update([site.node] if site else [])
                self._indices.update([site.node] if site and call.name.startswith(backends.TAKE_AN_INDEX) else [])

    def _defaults(self, call: Call, given: ast.AST) -> list[ast.expr]:
        """Those of `os.getenv("DEVICE", "cuda")`, which the flow takes for any text."""
        if isinstance(given, ast.Name) and (slot := call.frame.find(given.id, call.time)) and slot.site:
            given = slot.site.parent or given
        lookups = (one for one in ast.walk(given) if isinstance(one, ast.Call))
        return [
            default
            for one in lookups
            if "environment" in map(behaviour_of, self._survey.names(one.func))
            for default in syntax.arguments(one)[1:]
        ]

    def mention(self, site: Site) -> Mention | None:
        node = site.node
        assert isinstance(node, ast.expr)
        if not self._survey.reached_on(node):
            return None
        if isinstance(node, ast.Lambda) and node in self._arguments and (device := self._moves_to(node.body)):
            return Mention(site, "value", {node: device}, True)  # it is given a storage, whose `.to()` differs
        if device := self._moves_to(node):
            return Mention(site, "method", {node: device})
        if device := self._type_of(site):
            return Mention(site, "type", {node: device})
        if not (device := self._named_by(site)) or device == "cpu":
            return None
        whole = self._whole(site)
        parts = set(ast.walk(whole.node))
        is_assigned = isinstance(whole.parent, ast.Assign | ast.AnnAssign | ast.Return)
        is_picked = is_assigned and (_is_template(node) or (device != "gpu" and self._is_tested_for(site)))
        if not (is_picked or node in self._origins or parts & self._arguments):
            return None
        if isinstance(whole.parent, ast.Compare):
            return None
        return Mention(whole, "value", {node: device}, whole.node in self._arguments)

    def _moves_to(self, node: ast.expr) -> str | None:
        owner, kind = syntax.receiver(node), syntax.called_name(node)
        if not owner or kind not in ACCELERATORS or "torch" in self._survey.names(owner):
            return None
        assert isinstance(node, ast.Call)
        given = syntax.argument(node, 0, "device")
        indices = [index for one in self._survey.values(given or node) if type(index := constant(one)) is int]
        return f"{kind}:{indices[0]}" if indices else kind

    def _type_of(self, site: Site) -> str | None:
        match site.node:
            case ast.Attribute():
                names = self._survey.names(site.node)
            case ast.Constant(str() as text) if syntax.called_name(site.parent) in TAKE_A_TYPE:
                names = {text}
            case _:
                return None
        kinds = (kind_of(found[0]) for found in map(tensor_type, names) if found)
        return next((kind for kind in kinds if kind != "cpu"), None)

    def _named_by(self, site: Site) -> str | None:
        node = site.node
        match node:
            case ast.Constant(str() as text) if _LITERAL.fullmatch(text) and not _is_template(site.parent):
                return text
            case ast.Constant(str() as text) if text.isdigit() and node in self._indices:
                return "gpu"  # `x.to("0")`, which works nowhere
            case ast.Constant(int() as index) if type(index) is int and node in self._indices:
                return f"cuda:{index}" if index >= 0 else "cpu"
            case ast.Call(function) if "torch.cuda.current_device" in self._survey.names(function):
                return "cuda" if node in self._arguments or isinstance(site.parent, ast.Assign) else None
        return "cuda" if _is_template(node) else None

    def _whole(self, site: Site) -> Site:
        while isinstance(parent := site.parent, ast.expr):
            if isinstance(parent, ast.IfExp):
                if site.node is parent.test or not all(
                    map(self._is_outright, map(site.at, (parent.body, parent.orelse)))
                ):
                    break
            elif not is_device_call(self._survey, parent):
                break
            site = site.at(parent)
        return site

    def _is_outright(self, site: Site) -> bool:
        match node := site.node:
            case ast.IfExp(_, body, other):
                return self._is_outright(site.at(body)) and self._is_outright(site.at(other))
            case ast.Call(_, [first, *_]) if syntax.called_name(node) == "device":
                return self._is_outright(site.at(first))
        return bool(self._named_by(site))

    def _is_tested_for(self, site: Site) -> bool:
        return any(self._survey.is_about_hardware(one.test) for one in branches_around(site))


def is_device_call(survey: Survey, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and "torch.device" in survey.names(node.func)


def branches_around(site: Site) -> Iterator[ast.If | ast.IfExp]:
    """Those that decide whether this runs, innermost first."""
    for part in site.document.lineage(site.node):
        parent = site.document.parent(part)
        if isinstance(parent, syntax.Function):
            return
        if isinstance(parent, ast.If | ast.IfExp) and part is not parent.test:
            yield parent


def _is_template(node: ast.AST | None) -> bool:
    """`f"cuda:{rank}"`, and the older ways to say that."""
    match node:
        case ast.JoinedStr([start, _]) | ast.BinOp(start) | ast.Call(ast.Attribute(start, "format")):
            return isinstance(start, ast.Constant) and bool(_TEMPLATE.fullmatch(str(start.value)))
    return False


def destination_of(site: Site) -> str:
    """The variable that an expression is assigned to, or `return`; empty if neither."""
    match site.parent:
        case ast.Assign([target], site.node) | ast.AnnAssign(target, _, site.node):
            return ast.unparse(target)
        case ast.Return():
            return "return"
    return ""


def unportable(survey: Survey, machines: tuple[str, ...]) -> list[Mention]:
    """The mentions that fail on one of these machines, or that leave its accelerator idle."""
    mentions = mentions_in(survey)

    def group(mention: Mention) -> object:
        """The mentions that make one decision together, as the branches of an `if` do."""
        document, node = mention.site
        if mention.form == "value" and (destination := destination_of(mention.site)):
            return document, document.function_of(node), destination
        tests = [one for one in branches_around(mention.site) if survey.is_about_hardware(one.test)]
        return tests[-1] if tests else node

    served: dict[object, set[str]] = {}
    for mention in mentions:
        kinds = {kind_of(name) for part, name in mention.named.items() if kind_of(name) in survey.reached_on(part)}
        served.setdefault(group(mention), {"cpu"}).update(kinds)
    return [one for one in mentions if is_missed(survey, one, *machines) or not served[group(one)].issuperset(machines)]


def is_missed(survey: Survey, mention: Mention, *machines: str) -> bool:
    """Whether one of these machines would be asked for a device that it lacks."""
    asked = ((survey.reached_on(part), kind_of(name)) for part, name in mention.named.items())
    return any(reached.intersection(machines) - {kind} for reached, kind in asked)
