"""Write the transfers of a placement as changes to the source, in the user's own style."""

import ast
from collections import defaultdict
from functools import cached_property

from ..flow.graph import Flow, Operation
from ..flow.library.training import models_of
from ..flow.values import OPTIMIZER_STATE, Crossing, Node, Object, Tensor, is_module, submodules
from ..libraries import pytorch
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.site import Site
from . import draws, names
from .cause import Causes
from .conversion import Conversion
from .destination import Occasion, device_text
from .place import Placement, Spot
from .transfer import Transfer


class Writer:
    """Writes each transfer of one placement."""

    def __init__(self, flow: Flow, placement: Placement, causes: Causes) -> None:
        self.flow, self.placement, self._causes = flow, placement, causes
        self.refused: list[Spot] = []  # the transfers that cannot be written
        self._rebindings: defaultdict[tuple[Site, bool], list[tuple[Transfer, str]]] = defaultdict(list)

    def transfers(self) -> list[Transfer]:
        """Return the transfers that can be written, and add the others to `refused`."""
        made = []
        for spot, crossings in self.placement.transfers.items():
            crossing = next(filter(self.placement.cuts, crossings))
            device = "cpu" if spot in self.placement.to_cpu else self.placement.device
            try:
                if substitute := self._causes.substitutes.get(crossing.way):
                    transfer = substitute.write(self.flow, crossing, device)
                else:
                    self._write(transfer := Transfer(crossing, device), crossings)
                made.append(transfer)
            except CannotEdit:
                self.refused.append(spot)
        for (site, is_after), rebindings in self._rebindings.items():
            self._add_line(site, is_after, rebindings)
        return made

    def _write(self, transfer: Transfer, crossings: list[Crossing]) -> None:
        crossing = transfer.crossing
        (document, node), call = crossing.site, crossing.site.call
        match crossing.way:
            case "factory" if call:
                self._create(transfer, crossings, call)
            case "default" if call:
                transfer.changes = changes.set_keyword(document, call, crossing.name, self._device(transfer, crossings))
            case "retarget" if call:
                transfer.changes = _retargeted(crossing.site, call, self._device(transfer, crossings))
            case "discarded":
                transfer.changes = changes.surround(document, node, f"{crossing.name} = ", "")
            case "cast" if call and (method := pytorch.CAST_METHODS.get(crossing.source.dtype or "")):
                transfer.changes = changes.replace_method(document, call, f"{method}()")
            case "optimizer" if isinstance(node, ast.stmt):
                transfer.changes = changes.insert_before(document, node, reloading(crossing.name))
            case "rebind" | "before":
                self._rebind(transfer, crossings)
            case "expression" | "each" | "construction":
                self._append(transfer, crossings)
            case _:
                raise CannotEdit("there is no way to write it")

    # ---- The device

    def _device(self, transfer: Transfer, crossings: list[Crossing]) -> str:
        """Return the expression for a transfer's device that is right every time that its line runs."""
        locate = self.placement.device_of
        occasions = [
            Occasion(crossing.frame, _start_of(crossing), locate(crossing.target, crossing.source.device))
            for crossing in crossings
        ]
        site, is_new = transfer.crossing.site, transfer.crossing.way == "factory"
        site = site.at(_line_for(site)[0]) if transfer.crossing.way == "rebind" else site
        known = [occasion for occasion in occasions if occasion.device]
        if not (text := device_text(self.flow, known, locate, site, is_new)):
            raise CannotEdit("nothing there names the device")
        transfer.device_text = text
        return text

    def _conversion(self, transfer: Transfer, crossings: list[Crossing]) -> Conversion:
        crossing = transfer.crossing
        is_always = all(
            self.placement.device_of(crossing.target, crossing.source.device) in ("cpu", None) for crossing in crossings
        )
        suffix = (self._to_host if transfer.device == "cpu" and is_always else self._move)(transfer, crossings)
        is_guarded = crossing.site.node in self.flow.plain
        return Conversion(
            suffix,
            lambda: names.library_name(crossing.frame, crossing.time, "torch"),
            is_guarded,
            crossing.kept_by is not None,
        )

    def _move(self, transfer: Transfer, crossings: list[Crossing]) -> str:
        """Return `.to(device)`, after any cast that the data needs."""
        return f"{self._cast(transfer)}.to({self._device(transfer, crossings)})"

    def _cast(self, transfer: Transfer, as_keyword: bool = False) -> str:
        """Return the text of the cast that a transfer needs, if any, and add to the transfer what that text needs."""
        for caster in self._causes.casters:
            if cast := caster.write(self.flow, transfer, as_keyword):
                transfer.changes += cast.changes
                transfer.note = cast.note
                return cast.text
        return ""

    # ---- Copies for the host

    @cached_property
    def _onward(self) -> dict[Node, list[Crossing | Operation]]:
        onward: defaultdict[Node, list[Crossing | Operation]] = defaultdict(list)
        for crossing in self.flow.crossings:
            onward[crossing.source.node].append(crossing)
        for operation in self.flow.operations:
            for operand in operation.operands:
                onward[operand.tensor.node].append(operation)
        return onward

    def _host_reads(self, crossings: list[Crossing]) -> tuple[list[Tensor], bool]:
        """Return the tensors that reach the host from these crossings, and whether nothing else uses what crosses."""
        reads, is_all = [], True
        nodes = list(dict.fromkeys(crossing.target for crossing in crossings))
        seen = set(nodes)
        for node in nodes:
            for use in self._onward.get(node, ()):
                after = use.target if isinstance(use, Crossing) else use.result and use.result.node
                if isinstance(use, Operation):
                    is_read = use.is_failed or not use.is_unread  # unread code still has to get what it has taken
                    own = [tensor for tensor, _, need, _ in use.operands if tensor.node == node and need == "host"]
                    reads += own if is_read else []
                    is_all &= bool(own) and is_read and not use.name.startswith("<tensor>")
                if after and after not in seen:
                    seen.add(after)
                    nodes.append(after)
        edit_serves_training = not seen.isdisjoint(self.flow.losses)
        return [] if edit_serves_training else reads, is_all

    def _to_host(self, transfer: Transfer, crossings: list[Crossing]) -> str:
        """Return the suffix that makes a CPU copy, such as `.detach().cpu()` or `.item()`."""
        reads, is_all = self._host_reads(crossings)
        transfer.for_host, crossing = bool(reads), transfer.crossing
        is_collected = type(crossing.subject) is not Tensor or crossing.kept_by is not None
        is_listed = crossing.way == "each" or syntax.called_name(crossing.site.parent) == "append"
        if reads and is_all and is_collected and is_listed and all(crossing.source.is_scalar for crossing in crossings):
            return ".item()"
        suffix = ".detach().cpu()" if any(tensor.has_grad for tensor in reads) else ".cpu()"
        return suffix + (".float()" if any(tensor.dtype == "bfloat16" for tensor in reads) else "")

    # ---- The ways

    def _create(self, transfer: Transfer, crossings: list[Crossing], factory: ast.Call) -> None:
        site = transfer.crossing.site
        if draws.is_drawn_on_cpu(self.flow, transfer.crossing):
            move = self._move(transfer, crossings)
            transfer.changes += draws.then_moved(site, move)
            return
        transfer.changes = changes.set_keyword(site.document, factory, "device", self._device(transfer, crossings))
        if dtype := self._cast(transfer, as_keyword=True):
            transfer.changes += changes.set_keyword(site.document, factory, "dtype", dtype)

    def _append(self, transfer: Transfer, crossings: list[Crossing]) -> None:
        site, conversion = transfer.crossing.site, self._conversion(transfer, crossings)
        if (
            site.call
            and transfer.crossing.way == "expression"
            and _is_plain_move(site.call)
            and conversion.suffix.startswith(".to(")
        ):
            transfer.changes += changes.replace_method(site.document, site.call, conversion.suffix[1:])
        else:
            transfer.changes += conversion.of(site, transfer.crossing.subject)

    def _rebind(self, transfer: Transfer, crossings: list[Crossing]) -> None:
        crossing, conversion = transfer.crossing, self._conversion(transfer, crossings)
        before, after = conversion.around(crossing.subject)
        statement, is_after = _line_for(crossing.site)
        self._rebindings[crossing.site.at(statement), is_after].append((transfer, f"{before}{crossing.name}{after}"))
        (changes.insert_after if is_after else changes.insert_before)(crossing.site.document, statement, "pass")

    def _add_line(self, site: Site, is_after: bool, rebindings: list[tuple[Transfer, str]]) -> None:
        """Write the moves at one place. Tensors share a line, as in `x, y = x.to(device), y.to(device)`."""
        rebindings.sort(key=lambda pair: pair[0].crossing.time)
        lines = [
            line
            for transfer, text in rebindings
            if is_module(transfer.crossing.subject)
            for line in [text, *self._following(transfer)]
        ]
        tensors = [
            (transfer.crossing.name, text) for transfer, text in rebindings if not is_module(transfer.crossing.subject)
        ]
        joined = f"{', '.join(name for name, _ in tensors)} = {', '.join(text for _, text in tensors)}"
        lines += [joined] if tensors and len(joined) <= 88 else [f"{name} = {text}" for name, text in tensors]
        assert isinstance(site.node, ast.stmt)
        rebindings[0][0].changes += (changes.insert_after if is_after else changes.insert_before)(
            site.document, site.node, *lines
        )

    def _following(self, transfer: Transfer) -> list[str]:
        """Return the lines that take along the state of a model's optimizers, which `model.to()` leaves behind."""
        crossing, lines = transfer.crossing, []
        assert type(crossing.subject) is Object
        parts = submodules(crossing.subject)
        for name, slot, _ in names.visible(crossing.frame, crossing.time) if self.flow.optimizers else ():
            if type(optimizer := slot.value) is Object and optimizer in self.flow.optimizers:
                state = names.member(optimizer, OPTIMIZER_STATE, crossing.time)
                is_left = type(state) is Tensor and self.placement.device_of(state.node, state.device) == "cpu"
                is_planned = any(way == "optimizer" and other == name for way, _, other in self.placement.transfers)
                if is_left and not is_planned and any(model in parts for model in models_of(optimizer)):
                    lines.append(reloading(name))
        return lines


def reloading(optimizer: str) -> str:
    """Return the line that puts an optimizer's state where its parameters are. It keeps Adam's `step` on the CPU."""
    return f"{optimizer}.load_state_dict({optimizer}.state_dict())"


def _start_of(crossing: Crossing) -> int:
    """Return the time at which to look for the device. Variables that one line binds cannot lend it to each other."""
    if crossing.way != "rebind" or not isinstance(pattern := crossing.site.parent, ast.Tuple | ast.List):
        return crossing.time
    slots = (crossing.frame.find(name, crossing.time) for name in syntax.names_in(pattern))
    together = (slot.time for slot in slots if slot and slot.site and crossing.site.at(pattern).covers(slot.site))
    return min(together, default=crossing.time + 1) - 1


def _line_for(site: Site) -> tuple[ast.stmt, bool]:
    """Return the statement beside which a line about this name goes, and whether it goes after."""
    statement = site.statement
    if statement is site.node:
        return statement, False
    if isinstance(statement, ast.For | ast.AsyncFor | ast.With):
        return statement.body[0], False
    if isinstance(statement, ast.FunctionDef):
        has_docstring = ast.get_docstring(statement) is not None
        return statement.body[0], has_docstring
    return statement, True


def _is_plain_move(call: ast.Call) -> bool:
    return syntax.called_name(call) in ("cpu", "cuda") and not call.keywords and syntax.receiver(call) is not None


def _retargeted(site: Site, call: ast.Call, device: str) -> list[Change]:
    given = syntax.keyword(call, "device") or (call.args[0] if syntax.called_name(call) == "to" and call.args else None)
    if given:
        return changes.replace(site.document, given, device)
    if not syntax.moved_by(call):
        raise CannotEdit("the device is not written here")
    return changes.replace_method(site.document, call, f"to({device})")
