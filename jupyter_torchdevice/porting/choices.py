"""Complete a choice of device where the program makes it, so that its own variable serves every machine.

Only the question about the hardware and its answer change. A flag or a guard beside them stays as it is.
"""

import ast
from itertools import dropwhile

from ..libraries.backends import ACCELERATOR_SINCE
from ..model.machine import kind_of
from ..model.program import Program
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from . import guards
from .gpu_numbers import Numbers
from .mentions import (
    Mention,
    asks_a_tensor,
    asks_only_the_hardware,
    choice_around,
    destination_of,
    is_written_as_text,
)
from .speller import Speller, replaced


class Choices:
    def __init__(self, speller: Speller, mentions: list[Mention]) -> None:
        self._speller, self._survey, self._numbers = speller, speller.survey, Numbers(speller)
        self._values = [one for one in mentions if one.form == "value"]

    def complete(self) -> None:
        for mention in self._values:
            self._speller.changes += self._borrowed(mention) or self._assigned(mention)

    def _borrowed(self, mention: Mention) -> list[Change]:
        """`"cuda" if x.is_cuda else "cpu"` is `x.device.type`."""
        choice = _conditional(mention.site)
        if not choice or not asks_a_tensor(choice.test):
            return []
        owner = mention.site.at(syntax.subexpressions(choice.test)[0]).text
        return changes.replace(*mention.site, f"{owner}.device{'.type' * is_written_as_text(self._survey, mention)}")

    def _assigned(self, mention: Mention) -> list[Change]:
        site, whole = mention.site, choice_around(mention.site)
        if not (destination := destination_of(whole)):
            return []
        branch = site.document.parent(site.statement)
        if isinstance(branch, ast.If) and whole == site and (edit := self._under_an_if(mention, branch)):
            return edit
        is_global = not any(isinstance(one, syntax.Function | ast.ClassDef) for one in site.document.lineage(site.node))
        is_a_choice = _conditional(whole) or any(guards.narrow_tests(self._survey, site))
        return self.in_place(mention) if is_a_choice or (is_global and destination.isidentifier()) else []

    # ---- An expression

    def in_place(self, mention: Mention) -> list[Change]:
        """Name the best device there, and have the tests around it ask for any accelerator."""
        questions = list(guards.narrow_tests(self._survey, mention.site))
        has_one = bool(questions) and "cpu" not in self._survey.reached_on(mention.site.node)
        widening = [change for one in questions for change in guards.widened(self._speller, one, None)]
        return replaced(mention.site, self._spelled(mention, has_one)) + widening

    def _spelled(self, mention: Mention, has_one: bool = False) -> str:
        torch, as_text = self._speller.torch(mention.site), is_written_as_text(self._survey, mention)
        return self._numbers.kept(mention, self._speller.best(torch, as_text, has_one))

    # ---- An `if`

    def _under_an_if(self, mention: Mention, branch: ast.If) -> list[Change]:
        if not asks_only_the_hardware(self._survey, branch.test):
            return []
        return self._collapsed(mention, mention.site.at(branch)) or self._with_another_branch(mention, branch)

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
            case ast.If(test, [first], [second]) if asks_only_the_hardware(self._survey, test):
                return all(self._only_chooses(statement.at(one), destination) for one in (first, second))
            case ast.Assign(value=value) | ast.Return(ast.expr() as value):
                is_cpu = "'cpu'" in ast.unparse(value) and not _conditional(statement.at(value))
                is_device = is_cpu or any(one.site.node is value for one in self._values)
                return is_device and destination_of(statement.at(value)) == destination
        return False

    def _with_another_branch(self, mention: Mention, branch: ast.If) -> list[Change]:
        """An `elif` for any other accelerator, after a branch that is taken for just one."""
        site, kind = mention.site, kind_of(mention.device)
        rivals = [one for one in self._values if destination_of(one.site) and site.at(branch).covers(one.site)]
        if site.statement not in branch.body or self._survey.reached_on(site.node) != {kind} or len(rivals) > 1:
            return []
        document, torch = site.document, self._speller.torch(site)
        outer, inner = (_new_line(site.at(one)) for one in (branch, branch.body[0]))
        value = self._speller.best(torch, is_written_as_text(self._survey, mention), has_one=True)
        text = f"{outer}elif {self._speller.any_accelerator(torch)}:{inner if inner != outer else ' '}"
        end = document.line_span(syntax.end(branch.body[-1])[0])[1]
        return [Change(document, end, end, text + _with_value(site, value))]


def may_repeat(speller: Speller, program: Program) -> bool:
    """Whether the edits have left the line that picks the device in more than one place."""
    question = "check_available=True" if speller.has(ACCELERATOR_SINCE) else "mps.is_available()"
    return bool(program.edited()) and sum(cell.text.count(question) for cell in program.cells) > 1


def without_repeats(speller: Speller) -> list[Change]:
    """Keep the first line that picks the device. A later one goes, or takes its device from that one's variable."""
    edit: list[Change] = []
    picking = _picking(speller)
    in_order = dropwhile(lambda site: site.document.function_of(site.node), speller.in_order([*picking]))
    for site in list(in_order)[1:]:
        earlier, is_text = speller.own_variable([site]), picking[site]
        if earlier and destination_of(site) == earlier.name and site.statement in site.document.statements:
            edit += changes.remove(site.document, site.statement) if earlier.is_text == is_text else []
        elif earlier and destination_of(site) != earlier.name:
            edit += changes.replace(*site, earlier.as_text if is_text else earlier.as_device)
    return edit


def _picking(speller: Speller) -> dict[Site, bool]:
    """The assigned values that are our own expression for the best device, each with whether it gives a text."""
    program = speller.survey.program
    cells = [cell for cell in program.edited().values() if cell in program.cells]
    nodes = ((cell, node) for cell in cells for node in cell.nodes_mentioning("accelerator", "mps"))
    values = [Site(cell, node.value) for cell, node in nodes if isinstance(node, ast.Assign)]
    return {one: as_text for one in values for as_text in (False, True) if one.text == speller.best("torch", as_text)}


def _conditional(site: Site) -> ast.IfExp | None:
    return next((one for one in ast.walk(site.node) if isinstance(one, ast.IfExp)), None)


def _with_value(value: Site, text: str) -> str:
    """The statement that assigns or returns `value`, with `text` in its place."""
    document, statement = value.document, value.statement
    return document.text[document.span(statement)[0] : document.span(value.node)[0]].rstrip("(") + text


def _new_line(statement: Site) -> str:
    """A line end, and the indent of the line that the statement is on."""
    document = statement.document
    line = document.text[slice(*document.line_span(statement.node.lineno))]
    return ("\r\n" if "\r\n" in document.text else "\n") + line[: len(line) - len(line.lstrip())]
