"""Send every device that a program names through one portable choice."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ...flow.library.tensors import tensor_type
from ...flow.values import constant
from ...model.machine import ACCELERATORS, kind_of
from ...source import changes, syntax
from ...source.changes import Change
from ...source.document import Document
from ...source.site import Site
from . import guards
from .mentions import Mention, branches_around, destination_of, is_device_call
from .variable import Speller, Variable

_HARDWARE = "is_available", "device_count"


class DevicePort:
    """For the mentions in the cells, or in one file."""

    def __init__(self, speller: Speller, mentions: list[Mention], others: list[Site]) -> None:
        """`others` are more places that should be reached with any accelerator."""
        self.speller, self.survey, self.mentions, self.others = speller, speller.survey, mentions, others

    def carry_out(self) -> None:
        speller, uses = self.speller, []
        for mention in self.mentions:
            if not (mention.form == "value" and self._in_place(mention)):
                uses.append(mention)
        casts = list(self._typed_calls())
        stored = [one for one in uses if one.form == "value" and not one.is_argument]
        sites = self._in_order([*(one.site for one in uses if one.form != "type"), *(site for site, _ in casts)])
        if len(sites) == len(stored) == 1 and not speller.own_variable(sites) and not self._questions(sites):
            self._choose(stored[0])  # as in a configuration, which is the program's own variable
            return
        dropped = self._drop_guards([*sites, *self.others])
        questions = [one for one in self._questions([*sites, *self.others]) if one.node not in dropped]
        variable = None
        if sites:
            flags = [] if speller.own_variable(sites) else list(filter(guards.needs_variable, questions))
            variable = speller.variable(self._in_order([*sites, *flags]))
        for question in questions:
            is_in_reach = variable and not speller.own_variable(sites)
            speller.changes += guards.widened(
                speller, question, variable if is_in_reach else speller.own_variable([question])
            )
        for mention in uses:
            speller.changes += (
                self._untyped(mention) if mention.form == "type" or not variable else self._using(mention, variable)
            )
        for site, dtype in casts:
            assert variable
            speller.changes += self._cast(site, dtype, variable)

    def _in_order(self, sites: list[Site]) -> list[Site]:
        order = {document: position for position, document in enumerate(self.survey.documents)}
        return sorted(sites, key=lambda one: (order[one.document], syntax.start(one.node)))

    def _questions(self, sites: list[Site]) -> list[Site]:
        found = (one for site in sites for one in guards.narrow_tests(self.survey, site))
        demands = (
            one
            for site in self.others
            if isinstance(site.parent, ast.Assert)
            for one in guards.questions_in(self.survey, site)
        )
        return list(dict.fromkeys([*found, *demands]))

    def _drop_guards(self, sites: list[Site]) -> set[ast.AST]:
        dropped: set[ast.AST] = set()
        inside: set[ast.AST] = {one.node for one in sites}
        for site in sites:
            for branch in list(branches_around(site))[:1]:
                is_narrow = site.at(branch.test) in guards.questions_in(self.survey, site.at(branch.test))
                if is_narrow and (edit := guards.unwrapped(self.survey, site.at(branch), inside)):
                    self.speller.changes += edit
                    dropped.add(branch.test)
        return dropped

    # ---- A choice that the program makes already

    def _in_place(self, mention: Mention) -> bool:
        """Complete it where it stands, if that is the place for it."""
        document, node = site = mention.site
        for choice in (one for one in ast.walk(node) if isinstance(one, ast.IfExp)):
            if isinstance(choice.test, ast.Attribute) and choice.test.attr in ("is_cuda", "is_mps"):
                kind = ".type" if self._is_text(mention) else ""
                self.speller.changes += changes.replace(
                    document, node, f"{document.text_of(choice.test.value)}.device{kind}"
                )
                return True
        if not (destination := destination_of(site)):
            return False
        branch = document.parent(site.statement)
        if isinstance(branch, ast.If) and site.statement in branch.body and self._is_for_cuda(branch, mention):
            self.speller.changes += self._collapsed(mention, branch) or self._with_more_branches(mention, branch)
        elif destination.isidentifier() and destination != "return" and not _is_in_a_definition(site):
            self._choose(mention)
            self.others.append(site)
        else:
            return False
        self.speller.settled.add(node)
        return True

    def _is_text(self, mention: Mention) -> bool:
        is_number = any(isinstance(one, ast.Call) and not one.args for one in mention.named)
        return not is_number and not any(is_device_call(self.survey, one) for one in ast.walk(mention.site.node))

    def _choice(self, mention: Mention) -> str:
        document, node = mention.site
        cuda = '"cuda"'
        for part, name in mention.named.items():
            is_spelled = not isinstance(part, ast.Constant | ast.Call) or syntax.called_name(part) == "format"
            if kind_of(name) == "cuda" and (is_spelled or getattr(part, "value", None) == name):
                cuda = document.brief(part)
        if isinstance(node, ast.Call) and is_device_call(self.survey, node) and len(node.args) == 2:
            cuda = f'f"cuda:{{{document.brief(node.args[1])}}}"' if ast.unparse(node.args[1]) != "0" else cuda
        return self.speller.choice(
            self.speller.torch(mention.site), self._is_text(mention), cuda, self._switch(mention)
        )

    def _choose(self, mention: Mention) -> None:
        document, node = mention.site
        text = self._choice(mention)
        is_loose = isinstance(
            mention.site.parent, ast.stmt | ast.keyword | ast.Dict | ast.Call | ast.arguments | ast.List
        )
        self.speller.changes += changes.replace(document, node, text if is_loose or text[-1] == ")" else f"({text})")

    def _switch(self, mention: Mention) -> str:
        """The part of a choice's test that is the user's own wish, as the reason to stay on the CPU."""
        choice = next((one for one in ast.walk(mention.site.node) if isinstance(one, ast.IfExp)), None)
        if not choice:
            return ""
        test, is_for = choice.test, not mention.named.keys().isdisjoint(ast.walk(choice.body))
        joiner = ast.And if is_for else ast.Or
        parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joiner) else [test]
        own = [one for one in parts if not self._is_about_hardware(one)]
        if not own:
            return ""
        wish = ast.BoolOp(joiner(), own) if len(own) > 1 else own[0]
        if is_for:
            wish = wish.operand if isinstance(wish, ast.UnaryOp) else ast.UnaryOp(ast.Not(), wish)
        return ast.unparse(wish)

    def _is_about_hardware(self, test: ast.expr) -> bool:
        """A test that lacks its brackets, or that is never reached, is known by its name."""
        names = (getattr(one, "attr", "") for one in ast.walk(test))
        return self.survey.is_about_hardware(test) or any(name in _HARDWARE for name in names)

    def _is_for_cuda(self, branch: ast.If, mention: Mention) -> bool:
        """Whether this branch is taken for the one accelerator that it names, and the rest for none."""
        kind, others = kind_of(mention.device), [one for one in self.mentions if one is not mention]
        has_rivals = any(
            one.form == "value" and destination_of(one.site) and mention.site.at(branch).covers(one.site)
            for one in others
        )
        is_sure = kind in self.survey.machines and self.survey.verdict(branch.test, kind)
        return bool(is_sure) and self.survey.reached_on(mention.site.node) == {kind} and not has_rivals

    def _collapsed(self, mention: Mention, branch: ast.If) -> list[Change]:
        """One line for an `if` and its `else`."""
        document, whole = mention.site.document, mention.site.at(branch)
        if len(branch.body) != 1 or len(branch.orelse) != 1 or "#" in document.text_of(branch) or guards.is_elif(whole):
            return []
        other = getattr(branch.orelse[0], "value", None)
        if (
            not other
            or destination_of(whole.at(other)) != destination_of(mention.site)
            or "'cpu'" not in ast.unparse(other)
        ):
            return []
        if isinstance(branch.test, ast.BoolOp):
            return []
        return changes.replace(document, branch, _with_value(mention.site, self._choice(mention)))

    def _with_more_branches(self, mention: Mention, branch: ast.If) -> list[Change]:
        document, torch = mention.site.document, self.speller.torch(mention.site)
        outer = _indent_of(document, branch)
        inner = _indent_of(document, branch.body[0])
        lines = []
        for kind, test in self.speller.tests(torch).items():
            value = f'"{kind}"' if self._is_text(mention) else f'{torch}.device("{kind}")'
            gap = f"{_newline(document)}{inner}" if inner != outer else " "
            if kind != kind_of(mention.device):
                lines.append(f"{_newline(document)}{outer}elif {test}:{gap}{_with_value(mention.site, value)}")
        end = document.line_span(syntax.end(branch.body[-1])[0])[1]
        return [Change(document, end, end, "".join(lines))]

    # ---- The uses

    def _using(self, mention: Mention, variable: Variable) -> list[Change]:
        document, node = mention.site
        if mention.form == "method":
            assert isinstance(node, ast.Call)
            options = [f"{one.arg}={document.text_of(one.value)}" for one in node.keywords if one.arg != "device"]
            return changes.replace_method(document, node, f"to({', '.join([variable.name, *options])})")
        text = (
            variable.name if mention.is_argument else variable.as_text if self._is_text(mention) else variable.as_device
        )
        if unless := self._switch(mention):
            cpu = '"cpu"' if mention.is_argument or self._is_text(mention) else f'{variable.torch}.device("cpu")'
            text = f"{cpu} if {unless} else {text}"
        return changes.replace(document, node, text)

    # ---- Types such as `torch.cuda.FloatTensor`

    def _typed_calls(self) -> Iterator[tuple[Site, str]]:
        """The calls that get such a type, by whatever name, each with its dtype."""
        if not any(one.form == "type" for one in self.mentions):
            return
        found: defaultdict[Site, set[str | None]] = defaultdict(set)
        for call in self.survey.calls():
            given = call.value(int(call.is_method)) if call.last_name in ("type", "set_default_tensor_type") else None
            kind = tensor_type(getattr(given, "name", None) or constant(given) or call.name)
            is_ours = self.speller.scope_of(call.site) is self.speller.scope_of(self.mentions[0].site)
            if (
                kind
                and kind_of(kind[0]) in ACCELERATORS
                and call.site.call
                and is_ours
                and call.name != "builtins.type"
            ):
                found[call.site].add(kind[1])
        yield from ((site, (dtypes.pop() or "") if len(dtypes) == 1 else "") for site, dtypes in found.items())

    def _cast(self, site: Site, dtype: str, variable: Variable) -> list[Change]:
        document, call = site.document, site.call
        assert call
        if syntax.called_name(call) == "set_default_tensor_type" and syntax.receiver(call):
            return changes.replace_method(document, call, f"set_default_device({variable.name})")
        if syntax.called_name(call) == "type" and dtype:
            return changes.replace_method(document, call, f"to({variable.name}, {self.speller.torch(site)}.{dtype})")
        return changes.append(document, call, f".to({variable.name})")

    def _untyped(self, mention: Mention) -> list[Change]:
        """The CPU's type takes its place, and each call that gets it names the device."""
        document, node = site = mention.site
        if syntax.called_name(site.parent) in ("type", "set_default_tensor_type"):
            return []
        plain = document.text_of(node).replace(f".{mention.device}.", ".")
        if isinstance(choice := site.parent, ast.IfExp) and plain in map(
            document.text_of, (choice.body, choice.orelse)
        ):
            node = choice
        return changes.replace(document, node, plain)


def _is_in_a_definition(site: Site) -> bool:
    return any(isinstance(one, syntax.Function | ast.ClassDef) for one in site.document.lineage(site.node))


def _with_value(value: Site, text: str) -> str:
    """The statement that assigns or returns `value`, with `text` in its place."""
    document, statement = value.document, value.statement
    return document.text[document.span(statement)[0] : document.span(value.node)[0]].rstrip("(") + text


def _indent_of(document: Document, statement: ast.stmt) -> str:
    line = document.text[slice(*document.line_span(statement.lineno))]
    return line[: len(line) - len(line.lstrip())]


def _newline(document: Document) -> str:
    return "\r\n" if "\r\n" in document.text else "\n"
