"""Memory that autograd holds for a backward pass which never comes."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ...flow.gradients import Gradients
from ...flow.graph import Call, Operation
from ...flow.values import Argument, Frame, Tensor, is_module, is_trainer, tensors_in
from ...model.actions import Action, DropGraphs
from ...model.diagnosis import Fix
from ...model.evidence import Observed, Path
from ...model.wording import listing
from ...placement import names
from ...rerun.progress import is_under
from ...source import changes, syntax
from ...source.changes import CannotEdit
from ...source.site import Site
from ..shared.arguments import items_written_out
from ..shared.context import calls_to, is_in_a_loop
from ..shared.failure import paths_to
from .shortage import Shortage

# These run a model in ways that the flow does not show, with a backward pass or a `no_grad` of their own.


class _KeptResult(NamedTuple):
    """A result that a loop keeps, as with `losses.append(loss)` or `total += loss`."""

    event: Call | Operation
    keeper: str
    paths: list[Path]
    tensor: Tensor


class UnneededGraphs:
    """Finds the graphs that no backward pass needs."""

    def __init__(self, shortage: Shortage) -> None:
        self._shortage, self._flow = shortage, shortage.flow
        self._gradients = Gradients(shortage.flow)
        self._in_charge = [call.site for call in self._flow.calls if call.is_method and is_trainer(call.value(0))]

    def detach(self) -> Fix | None:
        """Offer to detach the results that a loop keeps."""
        if not self._kept:
            return None
        edit = [change for site in self._kept for change in changes.append(*site, ".detach()")]
        label = f"Keep only the values in {listing(kept.keeper for kept in self._kept.values())}, without their graphs"
        program = self._shortage.analysis.program.revised(edit)
        return Fix("detach", label, program, self._drops, irreversible="the graphs")

    def no_grad(self) -> Fix | None:
        """Offer `torch.no_grad()` for inference that records a graph."""
        for site, frame in self._around_the_failure() if self._is_recording() else ():
            if self._needs_no_gradients(site):
                with suppress(CannotEdit):
                    context, edit = names.qualified(site, frame, self._flow.arrival or 0, "torch.no_grad")
                    edit += changes.put_under(site.document, site.statement, f"with {context}():")
                    label = "Run this without recording gradients, since nothing here trains"
                    note = "You cannot call backward() on its results afterwards."
                    return Fix("no-grad", label, self._shortage.analysis.program.revised(edit), self._drops, note=note)
        return None

    # ---- Results that are kept

    @cached_property
    def _kept(self) -> dict[Site, _KeptResult]:
        """The results that pile up and that no backward pass ever needs, by the expression that gives each."""
        by_site = defaultdict(list)
        for site, kept in self._kept_results():
            by_site[site].append(kept)
        backwards = self._flow.calls_that("backward")
        freed = {tensor.storage for call in backwards for given in call.all[:1] for tensor in tensors_in(given.value)}
        return {
            site: piling[0]
            for site, every in by_site.items()
            if (piling := [kept for kept in every if self._piles_up(kept) and kept.tensor.storage not in freed])
            if not self._gradients.go_through(kept.tensor for kept in every)
            if not any(is_module(kept.event.frame.owner) or self._is_run_by_a_library(kept.event) for kept in every)
        }

    @property
    def _drops(self) -> list[Action]:
        return [*dict.fromkeys(DropGraphs(path) for kept in self._kept.values() for path in kept.paths)]

    def _kept_results(self) -> Iterator[tuple[Site, _KeptResult]]:
        for call in self._flow.calls:
            if call.behaviour == "append" and call.arguments[1:] and (keeper := call.arguments[0].site):
                paths = paths_to(self._flow, call.value(0))
                for site, tensor in _written_out(call.arguments[-1]):
                    yield site, _KeptResult(call, keeper.text, paths, tensor)
        for operation in self._flow.operations:
            if isinstance(node := operation.site.node, ast.AugAssign) and isinstance(node.op, ast.Add):
                name = operation.site.at(node.target).text
                is_global = not operation.frame.function and name in self._shortage.analysis.evidence.variables
                for operand in operation.operands:
                    if (given := operand.argument.site) and given.node is node.value:
                        yield given, _KeptResult(operation, name, [(name,)] if is_global else [], operand.tensor)

    def _piles_up(self, kept: _KeptResult) -> bool:
        is_looped = is_in_a_loop(kept.event.site, kept.event.frame)
        return kept.tensor.has_grad and is_looped and self._shortage.is_during(kept.event)

    def _is_run_by_a_library(self, event: Call | Operation) -> bool:
        return any(site in self._in_charge for site in calls_to(event.site, event.frame))

    # ---- Inference

    def _is_recording(self) -> bool:
        failure = self._shortage.failure
        seen = [*self._shortage.in_use, *(local for frame in failure.beneath for local in frame.variables.values())]
        failed = (operation.result for operation in self._flow.operations if operation.is_failed and operation.result)
        return any(map(_has_graph, seen)) and any(result.has_grad for result in failed)

    def _around_the_failure(self) -> Iterator[tuple[Site, Frame]]:
        """Yield the statements on the traceback, from the outside in, short of a model's own code."""
        for site, frame in zip(self._shortage.analysis.observations.path, self._flow.failing_frames, strict=False):
            if is_module(frame.owner) or site.document.path:
                return
            function = site.document.function_of(site.node)
            for part in reversed(list(site.document.lineage(site.node))):
                if isinstance(part, ast.stmt) and site.document.function_of(part) is function:
                    yield site.at(part), frame

    def _needs_no_gradients(self, code: Site) -> bool:
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in syntax.own_nodes([code.node])):
            return False  # the mode would leak to the generator's caller
        operations = [operation for operation in self._flow.operations if is_under(operation, code)]
        calls = [call for call in self._flow.calls if is_under(call, code)]
        if any(call.last_name in ("backward", "grad") or self._is_run_by_a_library(call) for call in calls):
            return False
        if any(call.behaviour == "unknown" and any(is_module(given.value) for given in call.all) for call in calls):
            return False
        return not self._gradients.go_through(
            operation.result for operation in operations if operation.result and operation.result.has_grad
        )


def _has_graph(seen: Observed) -> bool:
    return seen.sort == "tensor" and not seen.is_leaf


def _written_out(given: Argument) -> Iterator[tuple[Site, Tensor]]:
    """Yield a tensor, or those of a record such as `(step, loss)`."""
    value, site = given
    if site and type(value) is Tensor:
        yield site, value
    else:
        for item in items_written_out(given):
            yield from _written_out(item)
