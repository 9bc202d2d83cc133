"""Find where a program names an accelerator. A string is a device only if it is used as one."""

import ast
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..flow.graph import Call
from ..flow.library.tensors import tensor_type
from ..flow.survey import Survey
from ..flow.values import Constant, Device, Value, constant, options_of
from ..libraries import backends
from ..libraries.names import behaviour_of
from ..libraries.stub_files import stub_for
from ..model.machine import ACCELERATORS, kind_of
from ..source import syntax
from ..source.document import Document
from ..source.site import Site

TAKE_A_TYPE = ("type", "set_default_tensor_type")
_LITERAL = re.compile(r"(cuda|mps|xpu|gpu|cpu)(:\d*)?")
_TEMPLATE = re.compile(r"cuda:(%[dis]|\{\w*\})?")


class Mention(NamedTuple):
    """A place where a program names an accelerator."""

    site: Site  # for a value, the whole of `torch.device("cuda" if ... else "cpu")`
    # value: a device. method: `x.cuda()`. type: `torch.cuda.FloatTensor`, or a string that says so.
    form: Literal["value", "method", "type"]
    named: dict[ast.expr, str]  # the parts that name an accelerator, each with its name, such as `cuda:1`
    is_argument: bool = False  # it goes straight to a library, which takes a string as well as a device

    @property
    def device(self) -> str:
        return next(iter(self.named.values()))


def mentions_in(survey: Survey) -> list[Mention]:
    """Find every mention that some machine would run, in the order of the program."""
    finder = _Finder(survey)
    found = (finder.mention(Site(document, node)) for document in survey.documents for node in _expressions(document))
    merged: dict[Site, Mention] = {}
    for mention in filter(None, found):
        merged.setdefault(mention.site, mention).named.update(mention.named)
    return [mention for mention in merged.values() if not _is_part_of_another(mention, merged)]


def _expressions(document: Document) -> Iterator[ast.expr]:
    words = *ACCELERATORS, "gpu", "to(", "device", "map_location"
    nodes = (node for node in document.nodes_mentioning(*words) if isinstance(node, ast.expr))
    return iter(sorted(nodes, key=syntax.start))


def _is_part_of_another(mention: Mention, others: dict[Site, Mention]) -> bool:
    """Whether a mention is inside another, as the string of `x.cuda("cuda:0")` is. A method's owner is not."""
    document, node = mention.site
    for part in document.lineage(node):
        parent = document.parent(part)
        whole = others.get(Site(document, parent)) if isinstance(parent, ast.expr) else None
        if whole and (whole.form == "value" or part is not getattr(parent, "func", None)):
            return True
    return False


class _Finder:
    """Tells whether an expression is a mention, from what the program passes as a device."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._arguments: set[ast.AST] = set()  # the expressions that are given as a device
        self._origins: set[ast.AST] = set()  # the constants that those may have come from
        self._indices: set[ast.AST] = set()  # the arguments in which a number would mean a GPU
        for call in survey.calls():
            for value, site in call.device_arguments:
                self._origins.update(origin.node for origin in origins_of(value))
                if site:
                    self._origins.update(self._defaults(call, site.node))
                    self._arguments.add(site.node)
                    if call.name.startswith(backends.TAKE_AN_INDEX) or stub_for(call.name):
                        self._indices.add(site.node)

    def _defaults(self, call: Call, given: ast.AST) -> list[ast.expr]:
        """Find the default of `os.getenv("DEVICE", "cuda")`, whose result the trace takes for any string."""
        if isinstance(given, ast.Name) and (slot := call.frame.find(given.id, call.time)) and slot.site:
            given = slot.site.parent or given
        lookups = (node for node in ast.walk(given) if isinstance(node, ast.Call))
        return [
            default
            for lookup in lookups
            if "environment" in map(behaviour_of, self._survey.names(lookup.func))
            for default in syntax.arguments(lookup)[1:]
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
        is_assigned = bool(destination_of(choice_around(whole)))
        is_a_name = isinstance(node, ast.Constant) and device != "gpu"
        is_picked = is_assigned and (is_template(node) or (is_a_name and self._is_tested_for(site)))
        if not (is_picked or node in self._origins or parts & self._arguments):
            return None
        if isinstance(whole.parent, ast.Compare):
            return None
        return Mention(whole, "value", {node: device}, whole.node in self._arguments)

    def _moves_to(self, node: ast.expr) -> str | None:
        """Return the device that a call such as `x.cuda(1)` moves to."""
        owner, kind = syntax.receiver(node), syntax.called_name(node)
        if not owner or kind not in ACCELERATORS or "torch" in self._survey.names(owner):
            return None
        assert isinstance(node, ast.Call)
        given = syntax.argument(node, 0, "device")
        indices = [index for value in self._survey.values(given or node) if type(index := constant(value)) is int]
        return f"{kind}:{indices[0]}" if indices else kind

    def _type_of(self, site: Site) -> str | None:
        """Return the accelerator that a type such as `torch.cuda.FloatTensor` belongs to."""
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
        """Return the device that a string, a template or a number would name."""
        node = site.node
        match node:
            case ast.Constant(str() as text) if _LITERAL.fullmatch(text) and not is_template(site.parent):
                return text
            case ast.Constant(str() as text) if text.isdigit() and node in self._indices:
                return "gpu"  # `x.to("0")`, which works nowhere
            case ast.Constant(int() as index) if type(index) is int and node in self._indices:
                return f"cuda:{index}" if index >= 0 else "cpu"
            case ast.Call(function) if "torch.cuda.current_device" in self._survey.names(function):
                return "cuda" if node in self._arguments or isinstance(site.parent, ast.Assign) else None
        return "cuda" if is_template(node) else None

    def _whole(self, site: Site) -> Site:
        """Widen a site to the `torch.device(...)` and the hardware tests around it."""
        while isinstance(parent := site.parent, ast.expr):
            if isinstance(parent, ast.IfExp):
                if site.node is parent.test or not self._is_outright(site.at(parent)):
                    break
            elif not is_device_call(self._survey, parent):
                break
            site = site.at(parent)
        return site

    def _is_outright(self, site: Site) -> bool:
        """Whether the site names only devices, and only the hardware decides which."""
        match node := site.node:
            case ast.IfExp(test, body, other):
                is_for_hardware = asks_a_tensor(test) or asks_only_the_hardware(self._survey, test)
                return is_for_hardware and all(self._is_outright(site.at(outcome)) for outcome in (body, other))
            case ast.Call(_, [first, *_]) if syntax.called_name(node) == "device":
                return self._is_outright(site.at(first))
        return bool(self._named_by(site))

    def _is_tested_for(self, site: Site) -> bool:
        return any(self._survey.is_about_hardware(branch.test) for branch in branches_around(site))


def origins_of(value: Value) -> list[Site]:
    """Find where the constants and devices that a value may be are written."""
    options = options_of(value)
    return [option.site for option in options if (type(option) is Constant or type(option) is Device) and option.site]


def conditional_in(site: Site) -> ast.IfExp | None:
    """Find the outermost conditional expression in a site."""
    return next((node for node in ast.walk(site.node) if isinstance(node, ast.IfExp)), None)


def asks_a_tensor(node: ast.expr) -> bool:
    """Whether the node is `x.is_cuda`."""
    return isinstance(node, ast.Attribute) and node.attr == "is_cuda"


def asks_only_the_hardware(survey: Survey, test: ast.expr) -> bool:
    """Whether a test is for a kind of accelerator and nothing else, such as a flag, a version or a second GPU."""
    if isinstance(test, ast.BoolOp):
        return all(asks_only_the_hardware(survey, operand) for operand in test.values)
    if isinstance(test, ast.UnaryOp):
        return asks_only_the_hardware(survey, test.operand)
    if any(behaviour_of(name) == "is-available" for name in survey.names(getattr(test, "func", test))):
        return True  # it may lack its brackets, and so be true everywhere
    if syntax.called_name(test) in ("is_available", "hasattr") and not survey.reached_on(test):
        return True
    slots = (frame.find(ast.unparse(test), time) for _, frame, time in survey.readings(test))
    values = [getattr(slot.site.parent, "value", None) for slot in slots if slot and slot.site]
    if values and all(isinstance(value, ast.expr) for value in values):
        return all(asks_only_the_hardware(survey, value) for value in values if value)
    is_decided = None not in {survey.verdict(test, kind) for kind in survey.reached_on(test)}
    return is_decided and survey.is_about_hardware(test) and not syntax.is_path(test)


def choice_around(site: Site) -> Site:
    """Return the whole expression that picks a device, of which the site is one outcome."""
    while (isinstance(parent := site.parent, ast.IfExp) and site.node is not parent.test) or (
        isinstance(parent, ast.Call) and syntax.called_name(parent) == "device"
    ):
        site = site.at(parent)
    return site


def is_written_as_text(survey: Survey, mention: Mention) -> bool:
    """Whether the mention is a string, as opposed to a `torch.device` or the result of `current_device()`."""
    is_number = any(isinstance(part, ast.Call) and not part.args for part in mention.named)
    return not is_number and not any(is_device_call(survey, part) for part in ast.walk(mention.site.node))


def is_device_call(survey: Survey, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and "torch.device" in survey.names(node.func)


def branches_around(site: Site) -> Iterator[ast.If | ast.IfExp]:
    """Yield the branches in the site's function that decide whether it runs, innermost first."""
    for part in site.document.lineage(site.node):
        parent = site.document.parent(part)
        if isinstance(parent, syntax.Function):
            return
        if isinstance(parent, ast.If | ast.IfExp) and part is not parent.test:
            yield parent


def is_template(node: ast.AST | None) -> bool:
    """Whether the node is `f"cuda:{rank}"`, or an older way to write that."""
    match node:
        case ast.JoinedStr([start, _]) | ast.BinOp(start) | ast.Call(ast.Attribute(start, "format")):
            return isinstance(start, ast.Constant) and bool(_TEMPLATE.fullmatch(str(start.value)))
    return False


def destination_of(site: Site) -> str:
    """Return the variable that an expression is assigned to, "return" if it is returned, and otherwise ""."""
    match site.parent:
        case ast.Assign([*_, target], site.node) | ast.AnnAssign(target, _, site.node):
            return ast.unparse(target)
        case ast.Return():
            return "return"
    return ""


def is_missed(survey: Survey, mention: Mention, *machines: str) -> bool:
    """Whether one of these machines would be asked for a device that it lacks."""
    asked = ((survey.reached_on(part), kind_of(name)) for part, name in mention.named.items())
    return any(reached.intersection(machines) - {kind} for reached, kind in asked)
