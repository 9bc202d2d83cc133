"""Decides which of the loops, blocks and calls around a failure a re-run can enter half-way."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from ..flow.analysis import Analysis
from ..libraries import sharing
from ..model.evidence import LoopProgress, UserFrame
from ..source import syntax
from ..source.site import Site
from .first_batch import FirstBatch
from .progress import Block, Progress, ReachedStatement, is_under, slots_of

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.If)
_TIED_TO_ITS_FRAME = (ast.Yield, ast.YieldFrom, ast.Nonlocal)
_NEEDS_ITS_CLASS = re.compile(r"super|__\w*[^_\W]")


class EntryPoints:
    """The open statements at which a run can start, and what it needs to get there."""

    def __init__(self, analysis: Analysis, progress: Progress) -> None:
        assert analysis.evidence.failure
        self._analysis, self._flow, self._progress = analysis, analysis.flow, progress
        self._frames = analysis.evidence.failure.frames

    @cached_property
    def reachable(self) -> list[int]:
        """The indices of the open statements at which a run can start, outermost first."""
        statements = self._progress.statements
        outermost, *inner = (index for index, statement in enumerate(statements) if statement.is_open)
        chain = [outermost]
        while inner and not self._has_a_new_batch(chain) and self._can_enter(chain[-1], statements[inner[0]]):
            chain.append(inner.pop(0))
        return chain

    @cached_property
    def redone_lines(self) -> list[Site]:
        """The finished lines that run again, with the new first batch of a loader that starts afresh."""
        return [line for index in filter(self._starts_afresh, self.reachable[:-1]) for line in self._batch(index).lines]

    def loop_at(self, index: int) -> LoopProgress:
        """How the `for` loop at this index goes on, from its variables and from what the trace has proven."""
        site, level, _ = self._progress.statements[index]
        loop, is_first = self._frames[level].loops.get(site.node, LoopProgress()), index not in self._progress.iterated
        if is_first and loop.rest == "lost" and not loop.iterators and self._batch(index).is_replaceable():
            return LoopProgress(1, "afresh")
        needs_no_count = loop.rest == "as-left" and loop.begun is None
        return replace(loop, begun=1) if is_first or needs_no_count else loop

    def finished_parts(self) -> dict[Site, int | str | None]:
        """The parts of the failing call whose values are still known.

        They are the arguments that the callee holds, each with its position or name; and, with None, the in-place calls
        that it is chained to, as `x.mul_(2)` is in `x.mul_(2).add_(y)`.
        """
        frame = self._frames[-1]
        site, is_reachable = frame.site, self.reachable[-1] == len(self._progress.statements) - 1
        if not site.call or not _runs_once(site) or not is_reachable or self._has_a_new_batch(self.reachable):
            return {}
        held = ((key, frame.arguments[key]) for key in frame.intact_arguments)
        keys = (key for key, seen in held if seen.sort == "tensor" or not seen.devices())  # only a tensor can be moved
        arguments = {site.at(given): key for key in keys if (given := syntax.passed_as(site.call, key))}
        chain, owner = [], syntax.receiver(site.node)
        while owner and sharing.is_named_in_place(syntax.called_name(owner)):
            chain.append(site.at(owner))
            owner = syntax.receiver(owner)
        return {**arguments, **dict.fromkeys(chain[::-1] if owner and syntax.is_path(owner) else ())}

    def _can_enter(self, index: int, inner: ReachedStatement) -> bool:
        """Whether a run can start at `inner`, which is inside the statement at `index` or in a call that it makes."""
        site, level, _ = self._progress.statements[index]
        node, is_in_body = site.node, inner.site.node in getattr(site.node, "body", ())
        if inner.level == level and isinstance(node, Block):
            return is_in_body or isinstance(node, ast.If)
        if self._flow.cut_short or self._flow.arrival is None or node.lineno in site.document.masked.timed:
            return False
        if inner.level > level:
            call, is_next = self._frames[level].site, inner.level == level + 1
            can_replace = is_first_call(call) and self._keeps_its_operands(call)
            return is_next and can_replace and _can_go_on(self._frames[inner.level])
        if isinstance(node, ast.For) and is_in_body:
            loop = self.loop_at(index)
            return loop.rest != "lost" and loop.begun is not None and self._keeps_its_source(site, node.iter)
        return isinstance(node, ast.While) and is_in_body

    def _has_a_new_batch(self, chain: list[int]) -> bool:
        """Whether the last of these statements uses the batch of a loader that starts afresh, and so runs whole."""
        *outer, last = chain
        statement = self._progress.statements[last].site
        return any(self._starts_afresh(loop) and self._batch(loop).is_used_by(statement) for loop in outer[-1:])

    def _starts_afresh(self, index: int) -> bool:
        return isinstance(self._progress.statements[index].site.node, ast.For) and self.loop_at(index).rest == "afresh"

    def _batch(self, index: int) -> FirstBatch:
        return FirstBatch(self._analysis, self._progress, index)

    def _keeps_its_source(self, loop: Site, source: ast.expr) -> bool:
        """Whether nothing in a loop changes what its header reads."""
        assigned = filter(syntax.is_stored, syntax.own_nodes([loop.node]))
        changed = (syntax.receiver(node) or node for _, node in self._changes_under(loop) if node is not source)
        return _are_apart([*assigned, *changed], ast.walk(source))

    def _keeps_its_operands(self, call: Site) -> bool:
        """Whether a call had not yet changed what its statement read before it, as `total += step()` reads `total`."""
        parts = (part for part in ast.walk(call.statement) if isinstance(part, ast.expr))
        earlier = (part for part in parts if syntax.end(part) <= syntax.start(call.node))
        is_updating = isinstance(call.statement, ast.AugAssign)
        operands = (part for part in earlier if is_updating or not syntax.is_stored(part))
        made = (node for time, node in self._changes_under(call) if self._progress.index_at(time) is not None)
        return _are_apart(filter(syntax.is_stored, map(_target_of, made)), operands)

    def _changes_under(self, code: Site) -> Iterator[tuple[int, ast.AST]]:
        """The stores and calls that change something, and the functions' assignments to globals, with their times."""
        for effect in self._flow.effects:
            if effect.sort == "change" and is_under(effect, code):
                yield effect.time, effect.site.node
        failed = self._flow.failed
        for _, slot in slots_of(self._flow.globals):
            site = slot.site if failed and failed.start < slot.time < failed.end else None
            if site and site.document.function_of(site.node) and syntax.is_stored(site.node):
                yield slot.time, site.node


def is_first_call(site: Site) -> bool:
    """Whether the rest of a call's statement can run with the call's result in its place, and repeat nothing."""
    if not site.call or not _runs_once(site):
        return False
    parts = (part for expression in syntax.subexpressions(site.statement) for part in ast.walk(expression))
    others = [part for part in parts if isinstance(part, ast.Call) and part is not site.call]
    has_namesake = any(ast.dump(other.func) == ast.dump(site.call.func) for other in others)
    return not has_namesake and all(syntax.end(other) > syntax.start(site.call) for other in others)


def _runs_once(site: Site) -> bool:
    """Whether an expression is evaluated just once whenever its statement runs."""
    around = site.document.lineage_in_scope(site.node)
    is_inner = any(isinstance(part, syntax.Comprehension | ast.Lambda | ast.IfExp) for part in around)
    return isinstance(site.statement, _SIMPLE) and not is_inner


def _can_go_on(frame: UserFrame) -> bool:
    """Whether the rest of a frame's function does the same as a new function that is given its variables."""
    document, failing = frame.site
    function = document.function_of(failing)
    if not frame.is_direct or not isinstance(function, ast.FunctionDef):
        return False
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    words = (getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes)
    if any(isinstance(node, _TIED_TO_ITS_FRAME) for node in nodes) or any(map(_NEEDS_ITS_CLASS.fullmatch, words)):
        return False
    # A closure that exists would not see what is assigned from here on.
    inner = (node for node in nodes if isinstance(node, syntax.Function) and syntax.start(node) < syntax.start(failing))
    shared = {name for closure in inner for name in syntax.names_in(closure) - {*syntax.all_parameters(closure)}}
    rest = (line for line in function.body if syntax.end(line) >= syntax.end(failing))
    return shared.isdisjoint(syntax.stored_names(syntax.own_nodes(rest)))


def _are_apart(changed: Iterable[ast.AST], read: Iterable[ast.AST]) -> bool:
    return {_alias_key(_target_of(node)) for node in changed}.isdisjoint(map(_alias_key, filter(syntax.is_path, read)))


def _alias_key(path: ast.AST) -> str:
    """A key that two paths to one place share: the last attribute, since its owner may have several names."""
    return f".{path.attr}" if isinstance(path, ast.Attribute) else ast.unparse(path)


def _target_of(node: ast.AST) -> ast.AST:
    return node.target if isinstance(node, ast.AugAssign) else node
