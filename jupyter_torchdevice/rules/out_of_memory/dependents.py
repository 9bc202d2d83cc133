"""What depends on a batch size: the slices that use it, the counts that are made from it, and the schedules."""

import ast
from collections.abc import Iterator

from ...flow.graph import Call, Interval
from ...libraries import batches, effects
from ...model.actions import MakeAgain
from ...model.evidence import Path
from ...rerun.progress import is_under
from ...source import syntax
from ...source.site import Site
from .shortage import Shortage


class Dependents:
    """The variables that are worked out from a size, or from the length of a loader that has it."""

    def __init__(self, shortage: Shortage, sizes: tuple[Path, ...], loaders: tuple[Path, ...]) -> None:
        self._shortage, self._flow = shortage, shortage.flow
        self._names = {str(getattr(path[-1], "name", path[-1])) for path in sizes}
        self._loaders, self._renumbered = ({str(path[0]) for path in paths} for paths in (loaders, sizes + loaders))
        self._started = shortage.interval.start if shortage.interval else 0
        self.remade: list[MakeAgain] = []
        self.are_known = True  # each of them is right after the fix
        for interval in (interval for interval in self._flow.intervals if interval.end <= self._started):
            self._follow(interval)
        for site in shortage.analysis.observations.path:  # the re-run makes these again
            code = site.document.function_of(site.node) or site.document.top_statement_of(site.node)
            for line in (node for node in ast.walk(code) if isinstance(node, ast.Assign) and self.depend(node.value)):
                self._names |= syntax.names_in(line.targets[0])
        self.are_known &= all(self._keeps_its_rows(loop) and self._keeps_its_pace(loop) for loop in self._loops())

    def depend(self, code: ast.AST) -> bool:
        """Whether some code uses a size, or anything that is computed from one."""
        for node in ast.walk(code):
            match node:
                case ast.Name(name) | ast.Attribute(attr=name) | ast.Constant(str(name)) if name in self._names:
                    return True
                case ast.Call(ast.Name("len"), [of]) | ast.Attribute(of, "batch_size") if self._is_a_loader(of):
                    return True
        return False

    def _is_a_loader(self, node: ast.expr) -> bool:
        return syntax.root_name(node) in self._loaders and getattr(node, "attr", "") != "dataset"

    def _follow(self, interval: Interval) -> None:
        """Note a statement that assigns from a size, and whether it can run again."""
        site = interval.site
        if not isinstance(line := site.node, ast.Assign) or not self.depend(line.value):
            return
        slots = {name: self._flow.globals.find(name, self._started) for name in syntax.names_in(line)}
        own = syntax.stored_names(ast.walk(line.targets[0]))
        current = {name for name in own if (slot := slots[name]) and slot.site and site.covers(slot.site)}
        if not (current := current - self._renumbered):
            return
        self._names |= current
        is_as_it_was = all(not slot or slot.time < interval.start for name, slot in slots.items() if name not in own)
        is_alone = isinstance(line.targets[0], ast.Name) and own.isdisjoint(syntax.names_in(line.value))
        if is_alone and is_as_it_was and self._can_run_again(interval, name := min(current)):
            self.remade.append(MakeAgain(name, ast.unparse(line.value)))
            return
        seen = filter(None, map(self._shortage.analysis.evidence.variables.get, current))
        self.are_known &= not any(observed.sort == "constant" or observed in self._shortage.in_use for observed in seen)

    def _can_run_again(self, interval: Interval, name: str) -> bool:
        calls = [call for call in self._flow.calls if interval.start < call.time < interval.end]
        if any(map(_is_a_schedule, calls)):
            seen = self._shortage.analysis.evidence.variables.get(name)
            return bool(seen and (steps := seen.members.get("last_epoch")) and steps.value == 0)
        has_effects = any(interval.start < effect.time < interval.end for effect in self._flow.effects)
        return not has_effects and not any(call.behaviour in effects.MAKES_WEIGHTS for call in calls)

    def _loops(self) -> Iterator[Site]:
        path = self._shortage.analysis.observations.path
        around = ((site, part) for site in path for part in site.document.lineage_in_scope(site.node))
        return (site.at(part) for site, part in around if isinstance(part, ast.For))

    def _iterations_change(self, loop: Site) -> bool:
        source = getattr(loop.node, "iter", loop.node)
        loaders = (node for node in ast.walk(source) if isinstance(node, ast.Name) and node.id in self._loaders)
        return self.depend(source) or any(loaders) or len(getattr(source, "args", ())) == 3

    def _keeps_its_rows(self, loop: Site) -> bool:
        """Whether a loop still covers its data. With `X[i * size : ...]`, half the size needs twice the iterations."""
        counters = syntax.names_in(getattr(loop.node, "target", loop.node))
        products = (
            node for node in ast.walk(loop.node) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        )
        picks = any(counters & syntax.names_in(product) and self.depend(product) for product in products)
        is_innermost = not any(loop != other and loop.covers(other) for other in self._loops())
        return self._iterations_change(loop) or not (picks and is_innermost)

    def _keeps_its_pace(self, loop: Site) -> bool:
        """Whether each schedule that steps with every batch of a loop is sized by their number."""
        steps = [call.value(0) for call in self._flow.calls if call.last_name == "step" and is_under(call, loop)]
        made = (call for call in self._flow.calls if _is_a_schedule(call) and call.result in steps)
        return not self._iterations_change(loop) or all(self.depend(call.site.node) for call in made)


def _is_a_schedule(call: Call) -> bool:
    return call.facts.is_a_schedule or call.name.startswith(batches.SCHEDULES)
