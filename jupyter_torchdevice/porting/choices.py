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
from .gpu_numbers import GpuNumbers
from .mentions import (
    Mention,
    asks_a_tensor,
    asks_only_the_hardware,
    choice_around,
    conditional_in,
    destination_of,
    is_written_as_text,
)
from .writer import PortWriter, replaced


class DeviceChoices:
    """Rewrites each place where a program picks its device, so that it picks the best of any machine."""

    def __init__(self, writer: PortWriter, mentions: list[Mention]) -> None:
        self._writer, self._survey, self._numbers = writer, writer.survey, GpuNumbers(writer)
        self._values = [mention for mention in mentions if mention.form == "value"]

    def complete(self) -> None:
        """Write the changes for every choice among the mentions."""
        for mention in self._values:
            self._writer.changes += self._borrowed(mention) or self._assigned(mention)

    def _borrowed(self, mention: Mention) -> list[Change]:
        """Replace `"cuda" if x.is_cuda else "cpu"` with `x.device.type`."""
        choice = conditional_in(mention.site)
        if not choice or not asks_a_tensor(choice.test):
            return []
        owner = mention.site.at(syntax.subexpressions(choice.test)[0]).text
        return changes.replace(*mention.site, f"{owner}.device{'.type' * is_written_as_text(self._survey, mention)}")

    def _assigned(self, mention: Mention) -> list[Change]:
        """Rewrite a device that is assigned or returned, if it is a choice or a global's value."""
        site, whole = mention.site, choice_around(mention.site)
        if not (destination := destination_of(whole)):
            return []
        branch = site.document.parent(site.statement)
        if isinstance(branch, ast.If) and whole == site and (edit := self._under_an_if(mention, branch)):
            return edit
        is_global = not any(
            isinstance(node, syntax.Function | ast.ClassDef) for node in site.document.lineage(site.node)
        )
        is_a_choice = conditional_in(whole) or any(guards.narrow_tests(self._survey, site))
        return self.in_place(mention) if is_a_choice or (is_global and destination.isidentifier()) else []

    # ---- An expression

    def in_place(self, mention: Mention) -> list[Change]:
        """Replace the mention with the best device, and make the tests around it ask for any accelerator."""
        questions = list(guards.narrow_tests(self._survey, mention.site))
        has_accelerator = bool(questions) and "cpu" not in self._survey.reached_on(mention.site.node)
        widening = [change for question in questions for change in guards.widened(self._writer, question, None)]
        return replaced(mention.site, self._best_device(mention, has_accelerator)) + widening

    def _best_device(self, mention: Mention, has_accelerator: bool = False) -> str:
        """Return the expression for the best device, in the mention's own form and keeping its GPU's number."""
        torch, as_text = self._writer.torch(mention.site), is_written_as_text(self._survey, mention)
        return self._numbers.kept(mention, self._writer.best(torch, as_text, has_accelerator))

    # ---- An `if`

    def _under_an_if(self, mention: Mention, branch: ast.If) -> list[Change]:
        if not asks_only_the_hardware(self._survey, branch.test):
            return []
        return self._collapsed(mention, mention.site.at(branch)) or self._with_another_branch(mention, branch)

    def _collapsed(self, mention: Mention, branch: Site) -> list[Change]:
        """Replace an `if` whose branches do nothing but name a device with one line."""
        while guards.is_elif(branch):
            branch = branch.at(branch.parent)  # type: ignore[arg-type]
        inside = [other for other in self._values if branch.covers(other.site)]
        if "#" in branch.document.text_of(branch.node) or not self._only_chooses(branch, destination_of(mention.site)):
            return []
        leader = next((other for other in inside if kind_of(other.device) == "cuda"), inside[0])
        return changes.replace(*branch, _with_value(leader.site, self._best_device(leader)))

    def _only_chooses(self, statement: Site, destination: str) -> bool:
        """Whether the statement does nothing but give `destination` a device, by the hardware alone."""
        match statement.node:
            case ast.If(test, [first], [second]) if asks_only_the_hardware(self._survey, test):
                return all(self._only_chooses(statement.at(line), destination) for line in (first, second))
            case ast.Assign(value=value) | ast.Return(ast.expr() as value):
                is_cpu = "'cpu'" in ast.unparse(value) and not conditional_in(statement.at(value))
                is_device = is_cpu or any(mention.site.node is value for mention in self._values)
                return is_device and destination_of(statement.at(value)) == destination
        return False

    def _with_another_branch(self, mention: Mention, branch: ast.If) -> list[Change]:
        """Add an `elif` for any other accelerator, after a branch that is taken for just one."""
        site, kind = mention.site, kind_of(mention.device)
        rivals = [other for other in self._values if destination_of(other.site) and site.at(branch).covers(other.site)]
        if site.statement not in branch.body or self._survey.reached_on(site.node) != {kind} or len(rivals) > 1:
            return []
        document, torch = site.document, self._writer.torch(site)
        outer, inner = (_new_line(site.at(line)) for line in (branch, branch.body[0]))
        value = self._writer.best(torch, is_written_as_text(self._survey, mention), has_accelerator=True)
        text = f"{outer}elif {self._writer.any_accelerator(torch)}:{inner if inner != outer else ' '}"
        end = document.line_span(syntax.end(branch.body[-1])[0])[1]
        return [Change(document, end, end, text + _with_value(site, value))]


def may_repeat(writer: PortWriter, program: Program) -> bool:
    """Whether the edits have left the line that picks the device in more than one place."""
    question = "check_available=True" if writer.supports(ACCELERATOR_SINCE) else "mps.is_available()"
    return bool(program.edited()) and sum(cell.text.count(question) for cell in program.cells) > 1


def without_repeats(writer: PortWriter) -> list[Change]:
    """Keep the first line that picks the device. Each later one is deleted, or reads the first one's variable."""
    edit: list[Change] = []
    picking = _picking(writer)
    in_order = dropwhile(lambda site: site.document.function_of(site.node), writer.in_order([*picking]))
    for site in list(in_order)[1:]:
        earlier, is_text = writer.own_variable([site]), picking[site]
        if earlier and destination_of(site) == earlier.name and site.statement in site.document.statements:
            edit += changes.remove(site.document, site.statement) if earlier.is_text == is_text else []
        elif earlier and destination_of(site) != earlier.name:
            edit += changes.replace(*site, earlier.as_text if is_text else earlier.as_device)
    return edit


def _picking(writer: PortWriter) -> dict[Site, bool]:
    """Find where our expression for the best device is assigned, each with whether it gives a string."""
    program = writer.survey.program
    cells = [cell for cell in program.edited().values() if cell in program.cells]
    nodes = ((cell, node) for cell in cells for node in cell.nodes_mentioning("accelerator", "mps"))
    values = [Site(cell, node.value) for cell, node in nodes if isinstance(node, ast.Assign)]
    return {
        value: as_text for value in values for as_text in (False, True) if value.text == writer.best("torch", as_text)
    }


def _with_value(value: Site, text: str) -> str:
    """Return the statement that assigns or returns `value`, with `text` in its place."""
    document, statement = value.document, value.statement
    return document.text[document.span(statement)[0] : document.span(value.node)[0]].rstrip("(") + text


def _new_line(statement: Site) -> str:
    """Return a line end, followed by the statement's indent."""
    document = statement.document
    line = document.text[slice(*document.line_span(statement.node.lineno))]
    return ("\r\n" if "\r\n" in document.text else "\n") + line[: len(line) - len(line.lstrip())]
