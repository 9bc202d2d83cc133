"""Complete a choice of device where the program makes it, so that its own variable serves every machine."""

import ast

from ...model.machine import kind_of
from ...source import changes, syntax
from ...source.changes import Change
from ...source.site import Site
from . import guards
from .mentions import Mention, destination_of, is_device_call
from .speller import Speller, is_loose

_QUESTIONS = "is_available", "device_count"


class Choices:
    def __init__(self, speller: Speller, mentions: list[Mention]) -> None:
        self._speller, self._survey = speller, speller.survey
        self._values = [one for one in mentions if one.form == "value"]

    def complete(self) -> None:
        for mention in self._values:
            self._speller.changes += self._borrowed(mention) or self._assigned(mention)

    def _borrowed(self, mention: Mention) -> list[Change]:
        """`"cuda" if x.is_cuda else "cpu"` is `x.device.type`."""
        choice = _conditional(mention)
        if not choice or not guards.asks_a_tensor(choice.test):
            return []
        owner = mention.site.at(syntax.subexpressions(choice.test)[0]).text
        return changes.replace(*mention.site, f"{owner}.device{'.type' if self.is_text(mention) else ''}")

    def _assigned(self, mention: Mention) -> list[Change]:
        site = mention.site
        if not (destination := destination_of(site)):
            return []
        branch = site.document.parent(site.statement)
        if isinstance(branch, ast.If) and (
            edit := self._collapsed(mention, site.at(branch)) or self._with_more_branches(mention, branch)
        ):
            return edit
        is_global = not any(isinstance(one, syntax.Function | ast.ClassDef) for one in site.document.lineage(site.node))
        is_a_choice = (is_global and destination.isidentifier()) or _conditional(mention)
        return self.in_place(mention) if is_a_choice and not any(guards.narrow_tests(self._survey, site)) else []

    # ---- An expression

    def in_place(self, mention: Mention) -> list[Change]:
        text = self._spelled(mention)
        edit = changes.replace(*mention.site, text if is_loose(mention.site) or text[-1] == ")" else f"({text})")
        if self.switch(mention) and (choice := _conditional(mention)):
            asked = guards.questions_in(self._survey, mention.site.at(choice.test))
            elsewhere = (one for one in asked if not mention.site.covers(one))
            edit += [change for one in elsewhere for change in guards.widened(self._speller, one, None)]
        return edit

    def is_text(self, mention: Mention) -> bool:
        is_number = any(isinstance(one, ast.Call) and not one.args for one in mention.named)
        return not is_number and not any(is_device_call(self._survey, one) for one in ast.walk(mention.site.node))

    def _spelled(self, mention: Mention) -> str:
        site, cuda = mention.site, '"cuda"'
        for part, name in mention.named.items():
            is_template = isinstance(part, ast.JoinedStr | ast.BinOp) or syntax.called_name(part) == "format"
            if kind_of(name) == "cuda" and (is_template or getattr(part, "value", None) == name):
                cuda = site.at(part).text
        if site.call and is_device_call(self._survey, site.call) and (index := syntax.argument(site.call, 1, "index")):
            cuda = cuda if ast.unparse(index) == "0" else f'f"cuda:{{{ast.unparse(index)}}}"'
        return self._speller.choice(self._speller.torch(site), self.is_text(mention), cuda, self.switch(mention))

    def switch(self, mention: Mention) -> str:
        """The part of a choice's test that is the user's own wish, as the reason to stay on the CPU."""
        if not (choice := _conditional(mention)):
            return ""
        test, is_for = choice.test, not mention.named.keys().isdisjoint(ast.walk(choice.body))
        joiner = ast.And if is_for else ast.Or
        parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joiner) else [test]
        if not (own := [one for one in parts if not self._is_about_hardware(one)]):
            return ""
        wish = ast.BoolOp(joiner(), own) if len(own) > 1 else own[0]
        if is_for:
            wish = wish.operand if isinstance(wish, ast.UnaryOp) else ast.UnaryOp(ast.Not(), wish)
        return ast.unparse(wish)

    def _is_about_hardware(self, test: ast.expr) -> bool:
        """And about nothing else, as a flag may be. It may lack its brackets, and so be true everywhere."""
        slots = (frame.find(ast.unparse(test), time) for _, frame, time in self._survey.readings(test))
        if any(
            slot and slot.site and isinstance(getattr(slot.site.parent, "value", None), ast.BoolOp) for slot in slots
        ):
            return False
        is_named = any(getattr(one, "attr", "") in _QUESTIONS for one in ast.walk(test))
        return is_named or self._survey.is_about_hardware(test)

    # ---- An `if`

    def _collapsed(self, mention: Mention, branch: Site) -> list[Change]:
        """One line, for an `if` whose branches do nothing but name a device."""
        while guards.is_elif(branch):
            branch = branch.at(branch.parent)  # type: ignore[arg-type]
        inside = [one for one in self._values if branch.covers(one.site)]
        if "#" in branch.document.text_of(branch.node) or not self._only_chooses(branch, destination_of(mention.site)):
            return []
        leader = next((one for one in inside if kind_of(one.device) == "cuda"), inside[0])
        return changes.replace(*branch, _with_value(leader.site, self._spelled(leader)))

    def _only_chooses(self, statement: Site, destination: str) -> bool:
        match statement.node:
            case ast.If(test, [first], [second]) if self._is_about_hardware(test) and not isinstance(test, ast.BoolOp):
                return all(self._only_chooses(statement.at(one), destination) for one in (first, second))
            case ast.Assign(value=value) | ast.Return(ast.expr() as value):
                is_device = "'cpu'" in ast.unparse(value) or any(one.site.node is value for one in self._values)
                return is_device and destination_of(statement.at(value)) == destination
        return False

    def _with_more_branches(self, mention: Mention, branch: ast.If) -> list[Change]:
        """An `elif` for each of the other accelerators, after a branch that is taken for just one."""
        site, kind = mention.site, kind_of(mention.device)
        rivals = [one for one in self._values if destination_of(one.site) and site.at(branch).covers(one.site)]
        if site.statement not in branch.body or self._survey.reached_on(site.node) != {kind} or len(rivals) > 1:
            return []
        document, torch = site.document, self._speller.torch(site)
        outer, inner = (_new_line(site.at(one)) for one in (branch, branch.body[0]))
        text = ""
        for other, test in self._speller.tests(torch).items():
            value = f'"{other}"' if self.is_text(mention) else f'{torch}.device("{other}")'
            text += f"{outer}elif {test}:{inner if inner != outer else ' '}{_with_value(site, value)}" * (other != kind)
        end = document.line_span(syntax.end(branch.body[-1])[0])[1]
        return [Change(document, end, end, text)]


def _conditional(mention: Mention) -> ast.IfExp | None:
    return next((one for one in ast.walk(mention.site.node) if isinstance(one, ast.IfExp)), None)


def _with_value(value: Site, text: str) -> str:
    """The statement that assigns or returns `value`, with `text` in its place."""
    document, statement = value.document, value.statement
    return document.text[document.span(statement)[0] : document.span(value.node)[0]].rstrip("(") + text


def _new_line(statement: Site) -> str:
    """A line end, and the indent of the line that the statement is on."""
    document = statement.document
    line = document.text[slice(*document.line_span(statement.node.lineno))]
    return ("\r\n" if "\r\n" in document.text else "\n") + line[: len(line) - len(line.lstrip())]
