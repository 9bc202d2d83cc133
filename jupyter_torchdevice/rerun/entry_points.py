"""Which of the statements that a failure is inside can be entered half-way."""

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
from .progress import Progress, Step, history, is_under

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.If)
_TIED_TO_ITS_FRAME = (ast.Yield, ast.YieldFrom, ast.Nonlocal)
_NEEDS_ITS_CLASS = re.compile(r"super|__\w*[^_\W]")


class EntryPoints:
    def __init__(self, analysis: Analysis, progress: Progress) -> None:
        assert analysis.evidence.failure
        self._flow, self._frames, self._progress = analysis.flow, analysis.evidence.failure.frames, progress

    @cached_property
    def reachable(self) -> list[int]:
        """The open steps that a run can start at, outermost first."""
        steps = self._progress.steps
        found, *inner = (index for index, step in enumerate(steps) if step.is_open)
        chain = [found]
        while inner and self._can_enter(chain[-1], steps[inner[0]]):
            chain.append(inner.pop(0))
            if self.laps_of(chain[-2]).rest == "afresh":  # what is further in has the old batch
                break
        return chain

    def laps_of(self, index: int) -> LoopProgress:
        site, level, _ = self._progress.steps[index]
        laps = self._frames[level].loops.get(site.node, LoopProgress())
        if laps.rest == "lost" and index not in self._progress.lapped and self._can_start_afresh(site, level):
            return LoopProgress(1, "afresh")
        return replace(laps, begun=1) if index not in self._progress.lapped or _needs_no_count(laps) else laps

    def finished_parts(self) -> dict[Site, int | str | None]:
        """The parts of the failing call whose values are known: a module's arguments, by their keys; and the calls
        that it is chained to, if each has given back the tensor that it changed."""
        frame = self._frames[-1]
        site, found = frame.site, dict[Site, int | str | None]()
        *outer, deepest = self.reachable
        has_another_batch = any(self.laps_of(one).rest == "afresh" for one in outer)
        if not site.call or not runs_once(site) or deepest != len(self._progress.steps) - 1 or has_another_batch:
            return found
        for key, seen in frame.arguments.items() if "" in frame.arguments else ():
            if seen.sort == "tensor" and (given := syntax.passed_as(site.call, key)):
                found[site.at(given)] = key
        chain, owner = [], syntax.receiver(site.node)
        while owner and sharing.is_named_in_place(syntax.called_name(owner)):
            chain.append(site.at(owner))
            owner = syntax.receiver(owner)
        return found | dict.fromkeys(chain[::-1] if owner and syntax.is_path(owner) else ())

    def _can_enter(self, index: int, inner: Step) -> bool:
        site, level, _ = self._progress.steps[index]
        node, is_in_body = site.node, inner.site.node in getattr(site.node, "body", ())
        if inner.level == level and isinstance(node, ast.If | ast.With | ast.Try):
            return is_in_body or isinstance(node, ast.If)
        if self._flow.cut_short or self._flow.arrival is None or node.lineno in site.document.masked.timed:
            return False
        if inner.level > level:
            call, is_next = self._frames[level].site, inner.level == level + 1
            can_replace = is_first_call(call) and self._keeps_its_operands(call)
            return is_next and can_replace and _can_go_on(self._frames[inner.level])
        if isinstance(node, ast.For) and is_in_body:
            laps = self.laps_of(index)
            return laps.rest != "lost" and laps.begun is not None and self._is_steady(site, node.iter)
        return isinstance(node, ast.While) and is_in_body

    def _can_start_afresh(self, loop: Site, level: int) -> bool:
        """Whether the work of a loader's first lap, such as `step += 1`, has nothing to do with its batch."""
        if not isinstance(node := loop.node, ast.For) or self._frames[level].loops.get(node, LoopProgress()).iterators:
            return False
        if not any(one.sort == "loading" and loop.at(node.iter).covers(one.site) for one in self._flow.effects):
            return False
        done = [one for one in node.body if syntax.end(one) <= syntax.start(self._frames[level].site.node)]
        again, own = using_the_item(node.target, done), syntax.names_in(node.target)
        kept = syntax.stored_names(syntax.own_nodes(one for one in done if one not in again))
        for line in again:
            stored = syntax.stored_names(ast.walk(line))
            read = {one.id for one in ast.walk(line) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load)}
            effects = (one for one in self._flow.effects if is_under(one, loop.at(line)))
            if not isinstance(line, ast.Assign) or (stored & read) - own - _inner_names(line) or read & kept:
                return False
            if any(one.sort != "random" for one in effects):
                return False
            own |= stored
        return True

    def _is_steady(self, loop: Site, source: ast.expr) -> bool:
        """Whether nothing in a loop changes what its header reads."""
        own = (node for node in syntax.own_nodes([loop.node]) if syntax.is_stored(node))
        changed = (syntax.receiver(node) or node for node in self._changes_under(loop) if node is not source)
        return _are_apart([*own, *changed], ast.walk(source))

    def _keeps_its_operands(self, call: Site) -> bool:
        """`total += step()` had read `total` before the call, and will read it again."""
        parts = (one for one in ast.walk(call.statement) if isinstance(one, ast.expr))
        earlier = (one for one in parts if syntax.end(one) <= syntax.start(call.node))
        is_updating = isinstance(call.statement, ast.AugAssign)
        operands = (one for one in earlier if is_updating or not syntax.is_stored(one))
        return _are_apart(filter(syntax.is_stored, map(_target_of, self._changes_under(call))), operands)

    def _changes_under(self, code: Site) -> Iterator[ast.AST]:
        """The stores and the calls that change something, and the functions' assignments to global variables."""
        effects = (one for one in self._flow.effects if one.sort == "change" and is_under(one, code))
        yield from (one.site.node for one in effects)
        stretch, slots = self._flow.failed, (slot for _, slot in history(self._flow.globals))
        during = (one.site for one in slots if one.site and stretch and stretch.start < one.time < stretch.end)
        yield from (one.node for one in during if one.document.function_of(one.node) and syntax.is_stored(one.node))


def using_the_item(target: ast.expr, lines: list[ast.stmt]) -> list[ast.stmt]:
    """Those of a lap's statements that read its item, or something made from that."""
    names, found = syntax.names_in(target), []
    for line in lines:
        if names & syntax.names_in(line):
            names |= syntax.stored_names(ast.walk(line))
            found.append(line)
    return found


def _inner_names(line: ast.stmt) -> set[str]:
    clauses = (one for one in ast.walk(line) if isinstance(one, ast.comprehension))
    return {name for one in clauses for name in syntax.names_in(one.target)}


def _are_apart(changed: Iterable[ast.AST], read: Iterable[ast.AST]) -> bool:
    return {_last_part(_target_of(one)) for one in changed}.isdisjoint(map(_last_part, filter(syntax.is_path, read)))


def _target_of(node: ast.AST) -> ast.AST:
    return node.target if isinstance(node, ast.AugAssign) else node


def _needs_no_count(laps: LoopProgress) -> bool:
    return laps.rest == "as-left" and laps.begun is None


def _last_part(path: ast.AST) -> str:
    """An object may have another name in another function, but its attributes do not."""
    return f".{path.attr}" if isinstance(path, ast.Attribute) else ast.unparse(path)


def runs_once(site: Site) -> bool:
    """Whether it is evaluated just once whenever its statement runs."""
    is_inner = any(
        isinstance(one, syntax.Comprehension | ast.Lambda | ast.IfExp)
        for one in site.document.lineage_in_scope(site.node)
    )
    return isinstance(site.statement, _SIMPLE) and not is_inner


def is_first_call(site: Site) -> bool:
    """Whether the rest of its statement can run with the call's result in its place, and repeat nothing."""
    if not site.call or not runs_once(site):
        return False
    parts = (part for one in syntax.subexpressions(site.statement) for part in ast.walk(one))
    others = [one for one in parts if isinstance(one, ast.Call) and one is not site.call]
    has_namesake = any(ast.dump(one.func) == ast.dump(site.call.func) for one in others)
    return not has_namesake and all(syntax.end(one) > syntax.start(site.call) for one in others)


def _can_go_on(frame: UserFrame) -> bool:
    """Whether the rest of a function does the same as a new one, which is given its variables."""
    site = frame.site
    function = site.document.function_of(site.node)
    if not frame.is_direct or not isinstance(function, ast.FunctionDef):
        return False
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    words = (getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes)
    if any(isinstance(node, _TIED_TO_ITS_FRAME) for node in nodes) or any(map(_NEEDS_ITS_CLASS.fullmatch, words)):
        return False
    # A closure that exists would not see what is assigned from here on.
    outermost = site.document.lineage_in_scope(site.node)[-1]
    closures = (
        one for one in nodes if isinstance(one, syntax.Function) and syntax.start(one) < syntax.start(site.node)
    )
    shared = {name for one in closures for name in syntax.names_in(one) - {*syntax.all_parameters(one)}}
    rest = function.body[function.body.index(outermost) :]  # type: ignore[arg-type]
    return shared.isdisjoint(syntax.stored_names(syntax.own_nodes(rest)))
