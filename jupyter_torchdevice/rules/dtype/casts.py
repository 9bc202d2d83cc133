"""Keep a type of number off a device that lacks it, by a cast ahead of each transfer."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, ExistingTransfer, Flow, LiveValue
from ...flow.library.results import dtype_named
from ...flow.library.tensors import tensor_type
from ...flow.values import (
    UNKNOWN,
    Argument,
    Array,
    Container,
    Symbol,
    Tensor,
    Value,
    constant,
    is_module,
    leaves,
    placed,
    tensors_in,
)
from ...libraries import pytorch
from ...model.actions import Action, Narrow, SetValue, UseDtype
from ...model.finding import Rewrite
from ...model.machine import lacks_float64
from ...model.wording import listing
from ...placement import names
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from .narrow_type import NarrowType, casts_its_floats

_FACTORIES = ("factory", "copying-factory", "like-factory", "sampler")
_MOVES, _CASTS = ("move", "move-like"), ("cast", "cast-module")


class Narrowed(NamedTuple):
    """One value that gets a narrower type, with the changes that give it."""

    site: Site  # what has the wide type
    value: Value
    changes: list[Change]
    actions: tuple[Action, ...] = ()
    is_failed: bool = False


def rewrites(analysis: Analysis) -> list[Rewrite]:
    """Narrow every 64-bit float that would reach a device without them."""
    if not any(map(lacks_float64, analysis.machine.accelerators)):
        return []
    narrowings = [Narrowing(analysis.flow, wide, narrow, lacks_float64) for wide, narrow in pytorch.NARROWER.items()]
    found = [(narrowing, casts) for narrowing in narrowings if (casts := narrowing.casts())]
    if found and (default := single_by_default(analysis.flow)):
        return [default]
    return [narrowing.rewrite(casts) for narrowing, casts in found]


def single_by_default(flow: Flow) -> Rewrite | None:
    """Change a default type of float64 to float32, which spares each later tensor and layer its own cast."""
    edit: list[Change] = []
    for call in flow.calls_of("torch.set_default_dtype", "torch.set_default_tensor_type"):
        given = call.argument(0)
        kind = given and tensor_type(given.value.name if type(given.value) is Symbol else constant(given.value))
        if given and given.site and (kind[1] if kind else dtype_named(given.value)) == "float64":
            narrow = NarrowType(flow, call.site, call.frame, call.time, "float64", "float32")
            text = (
                narrow.choice(names.at_call(call, "torch.FloatTensor")[0], given.site.text) if kind else narrow.dtype()
            )
            edit += changes.replace(*given.site, text) + narrow.changes
    untyped = {call.site for call in flow.calls if call.behaviour == "factory" and "dtype" not in call.keywords}
    wide = (live for live in flow.seen_globals if live.observed.dtype == "float64")
    by_default = (
        live for live in wide if is_module(live.slot.value) or getattr(live.slot.value, "origin", 0) in untyped
    )
    casts = (Narrow(live.path, "float64", "float32") for live in by_default)
    actions = (UseDtype("float32"), *dict.fromkeys(casts))
    return Rewrite("default-float32", "Make float32 the default", edit, actions) if edit else None


class Narrowing:
    """Finds the casts from one wide type to a narrow one, for the devices of which `lacks` is true."""

    def __init__(self, flow: Flow, wide: str, narrow: str, lacks: Callable[[str | None], bool]) -> None:
        self.flow, self.wide, self.narrow, self.lacks = flow, wide, narrow, lacks
        self._method = pytorch.CAST_METHODS[narrow]

    def _type(self, call: Call, data: Value = UNKNOWN) -> NarrowType:
        return NarrowType(self.flow, call.site, call.frame, call.time, self.wide, self.narrow, tensors_in(data))

    def rewrite(self, casts: list[Narrowed]) -> Rewrite:
        note = f"{self.narrow} cannot hold every value that {self.wide} can."
        if self.wide in pytorch.NARROWER:
            note = f"{self.narrow} keeps about 7 significant digits, where {self.wide} keeps 16."
        label = f"Use {self.narrow} for {listing(cast.site.text for cast in casts)}"
        actions = tuple(dict.fromkeys(action for cast in casts for action in cast.actions))
        return Rewrite("cast-before-move", label, [change for cast in casts for change in cast.changes], actions, note)

    def casts(self, trusts_the_error: bool = False) -> list[Narrowed]:
        """Return the casts, the failed one first. With `trusts_the_error`, the failed move is taken to be wide."""
        found: dict[Site, list[Narrowed]] = {}
        for call in filter(_is_pending, self.flow.calls):
            if call.site not in found and self._asks_for_it(call) and self._lands_there(call):
                with suppress(CannotEdit):
                    found |= {call.site: [cast]} if (cast := self._as_asked(call)) else {}
        arrivals: defaultdict[Site, list[ExistingTransfer]] = defaultdict(list)
        for transfer in self.flow.transfers:
            if self.lacks(transfer.device):
                arrivals[transfer.site].append(transfer)
        for site, transfers in arrivals.items():
            wide = [transfer for transfer in transfers if self._brings_it(transfer, trusts_the_error)]
            if wide and site not in found and not _tests_the_type(site):
                with suppress(CannotEdit):
                    found[site] = self._ahead_of(wide, transfers)
        return sorted((cast for casts in found.values() for cast in casts), key=lambda cast: not cast.is_failed)

    # ---- A call that asks for the wide type

    def _asks_for_it(self, call: Call) -> bool:
        names_it = any(self._is_named(argument.value) for argument in call.all)
        return (names_it or self._is_widening(call)) and not _borrows(call)

    def _lands_there(self, call: Call) -> bool:
        return any(self.lacks(tensor.device) for tensor in placed(call.result or UNKNOWN))

    def _is_named(self, value: Value) -> bool:
        return type(value) is Symbol and (dtype_named(value) == self.wide or f"torch.{self.wide}_" in value.name)

    def _is_widening(self, call: Call) -> bool:
        return call.behaviour in _CASTS and pytorch.DTYPES.get(call.last_name) == self.wide

    def _as_asked(self, call: Call) -> Narrowed | None:
        """Narrow a call that names the wide type, or casts to it."""
        subject = call.arguments[0] if call.is_method else Argument(call.result or UNKNOWN)
        cast = Narrowed(subject.site or call.site, subject.value, [], is_failed=call.is_failed)
        if self._is_widening(call) and call.site.call:
            return cast._replace(changes=_recast(call.site, self._type(call)))
        if not (given := next((argument.site for argument in call.all if self._is_named(argument.value)), None)):
            return None
        if edit := self._in_its_setting(call, given):
            return cast._replace(changes=edit, actions=(SetValue((given.text,), "library", f"torch.{self.narrow}"),))
        narrow = self._type(call)
        return cast._replace(changes=changes.replace(*given, narrow.dtype()) + narrow.changes)

    def _in_its_setting(self, call: Call, given: Site) -> list[Change]:
        """Edit the `torch.float64` of a notebook's `dtype = torch.float64`."""
        slot = call.frame.find(given.text, call.time)
        if not slot or not slot.site or slot is not self.flow.globals.variables.get(given.text):
            return []
        match slot.site.statement:
            case ast.Assign([ast.Name()], ast.Attribute() as value):
                narrow = NarrowType(self.flow, slot.site, self.flow.globals, slot.time, self.wide, self.narrow)
                text = narrow.choice(names.at_call(call, f"torch.{self.narrow}")[0], slot.site.at(value).text)
                return changes.replace(slot.site.document, value, text) + narrow.changes
        return []

    # ---- A transfer of what has the wide type

    def _brings_it(self, transfer: ExistingTransfer, trusts_the_error: bool) -> bool:
        """Whether a move is the one that takes the wide type to the device."""
        if transfer.is_failed and trusts_the_error and transfer.dtype in (None, self.wide):
            return True
        given = tensors_in(transfer.source.value) if transfer.source else []
        # If the data is there already, an earlier move is to blame.
        is_there = given and all(self.lacks(tensor.device) for tensor in given)
        return transfer.dtype == self.wide and not transfer.has_run and not is_there

    def _ahead_of(self, wide: list[ExistingTransfer], all_there: list[ExistingTransfer]) -> list[Narrowed]:
        """Narrow the data of one line's moves. `wide` are those of `all_there` that carry the wide type."""
        first = wide[0]
        call = next((call for call in self.flow.calls if call.site == first.site and call.frame is first.frame), None)
        way = call.behaviour if call else ""
        if call and _borrows(call):
            return []
        if not call or not call.site.call or way not in (*_FACTORIES, *_MOVES) or _moves_a_batch(call, way):
            return [cast for transfer in wide for cast in self._at_origins(transfer)]
        subject = call.argument(0) if way != "factory" else None
        site = (subject and subject.site) or call.site
        narrow = self._type(call, UNKNOWN if casts_its_floats(call.result) else call.result or UNKNOWN)
        is_whole = subject and (is_module(subject.value) or casts_its_floats(subject.value))
        if subject and not is_whole and not self._late_cast(call) and self._varies(wide, all_there):
            edit = self._if_wide(call, site, narrow, is_move=way in _MOVES)
        elif way in _FACTORIES:
            edit = changes.set_keyword(site.document, call.site.call, "dtype", narrow.dtype())
        else:
            edit = self._before_the_move(call, site, narrow)
        is_failed = any(move.is_failed for move in wide)
        return [Narrowed(site, subject.value if subject else UNKNOWN, edit + narrow.changes, (), is_failed)]

    def _before_the_move(self, move: Call, subject: Site, narrow: NarrowType) -> list[Change]:
        if subject is move.site or (is_module(move.value(0)) and self.wide.startswith("complex")):
            raise CannotEdit("no method casts just those")
        if any(call.site == subject and self._is_widening(call) for call in self.flow.calls):
            return _recast(subject, narrow)
        if casts_its_floats(move.value(0)):
            return changes.append(*subject, f".to({narrow.dtype()})")
        late = self._late_cast(move)
        return changes.append(*subject, f".{self._method}()" if late else narrow.cast()) + late

    def _late_cast(self, move: Call) -> list[Change]:
        """Return the removal of the cast in `x.to(device).float()`, which only came too late."""
        document, method = move.site.document, move.site.parent
        call = document.parent(method) if isinstance(method, ast.Attribute) else None
        text = f".{self._method}()"
        if not move.is_method or not isinstance(call, ast.Call) or not document.text_of(call).endswith(text):
            return []
        end = document.span(call)[1]
        return [Change(document, end - len(text), end, "")]

    def _varies(self, wide: list[ExistingTransfer], all_there: list[ExistingTransfer]) -> bool:
        """Whether integers may pass through the same line, as in `{k: v.to(device) for k, v in batch.items()}`."""
        if any(move.dtype not in (self.wide, self.narrow) for move in all_there if move not in wide):
            return True
        # What is seen at the failure is one iteration's, and the trace takes it for all of them.
        site, given = wide[0].site, [move.source.value for move in wide if move.source]
        is_generic = any(
            isinstance(node, syntax.Comprehension | ast.Lambda) for node in site.document.lineage(site.node)
        )
        fills_a_container = isinstance(site.parent, ast.Assign) and isinstance(site.parent.targets[0], ast.Subscript)
        has_several_sources = len({getattr(value, "origin", None) for value in given}) > 1
        is_in_doubt = any(move.is_failed for move in wide)
        return is_in_doubt and (is_generic or fills_a_container or has_several_sources)

    def _if_wide(self, call: Call, subject: Site, narrow: NarrowType, is_move: bool) -> list[Change]:
        """Write a cast that first tests the type, for a line that integers pass through too."""
        wide, importing = names.at_call(call, f"torch.{self.wide}")
        if is_move and syntax.is_path(subject.node):
            choice = f"{narrow.cast()} if {subject.text}.dtype == {wide} else {subject.text})"
            return importing + changes.surround(*subject, "(", choice)
        data: ast.expr | ast.stmt | None = subject.node
        while isinstance(data, ast.Call):
            is_function = any(call.site.node is data and not call.is_method for call in self.flow.calls)
            data = syntax.argument(data, 0) if is_function else syntax.receiver(data)
        if not data or not syntax.is_path(data) or not call.site.call or (is_move and call.last_name != "to"):
            raise CannotEdit("its type cannot be asked for without computing it twice")
        test = f"{names.at_call(call, 'torch.as_tensor')[0]}({subject.at(data).text}).dtype == {wide}"
        dtype = f"({text})" if " if " in (text := narrow.dtype()) else text
        return importing + changes.set_keyword(
            subject.document, call.site.call, "dtype", f"{dtype} if {test} else None"
        )

    # ---- A transfer that a library makes

    def _at_origins(self, transfer: ExistingTransfer) -> Iterator[Narrowed]:
        """Narrow the data of a library's move where it becomes a tensor, or else where it is made."""
        moved = placed(transfer.source.value) if transfer.source else []
        data = [tensor for tensor in moved if tensor.dtype == self.wide]
        for origin in dict.fromkeys(tensor.origin for tensor in data if tensor.origin):
            calls = [call for call in self.flow.calls if getattr(call.result, "origin", None) == origin]
            makers = [call for call in calls if call.behaviour in ("copying-factory", "from-array")]
            arrays = [call for call in calls if call.site == origin and self._gives_a_wide_array(call)]
            live = self._live(origin, (Tensor,) if makers else (Tensor, Array))
            actions = tuple(Narrow(holder.path, self.wide, self.narrow) for holder in live)
            made = {call.site: call.result or UNKNOWN for call in makers or arrays} or dict(_columns_among(live))
            for site, value in made.items():
                first = next(iter(makers or arrays), None)
                when = (first.frame, first.time) if first else (self.flow.globals, live[0].slot.time)
                narrow = NarrowType(self.flow, site, *when, self.wide, self.narrow, data)
                suffix = narrow.cast() if makers else narrow.array_cast()
                # The live object, which the trace believes, is still wide after this very edit.
                if not site.text.endswith(suffix) and not suffix.startswith(f".{getattr(site.parent, 'attr', '')}("):
                    edit = changes.append(*site, suffix) + narrow.changes
                    yield Narrowed(_target_of(site), value, edit, actions, transfer.is_failed)

    def _gives_a_wide_array(self, call: Call) -> bool:
        """Whether a call gives an array of the wide type. A whole table does not count, since it has labels too."""
        return type(call.result) is Array and call.result.dtype == self.wide and not call.name.startswith("pandas.")

    def _live(self, origin: Site, sorts: tuple[type, ...]) -> list[LiveValue]:
        return [
            live
            for live in self.flow.live_values
            if live.frame is self.flow.globals and live.observed.dtype == self.wide
            if not any(name.startswith("pandas.") for name in live.observed.types)
            if any(type(part) in sorts and getattr(part, "origin", None) == origin for part in leaves(live.slot.value))
        ]


def _recast(widening: Site, narrow: NarrowType) -> list[Change]:
    assert widening.call
    return changes.replace_method(widening.document, widening.call, narrow.cast()[1:]) + narrow.changes


def _is_pending(call: Call) -> bool:
    return not call.has_run and not call.is_dormant


def _borrows(call: Call) -> bool:
    """Whether a call takes another tensor's type, which has a cast of its own if it needs one."""
    is_like = call.behaviour in _MOVES and type(call.value(1)) is Tensor
    by_attribute = any(getattr(argument.site and argument.site.node, "attr", "") == "dtype" for argument in call.all)
    return (is_like or by_attribute) and not call.is_failed


def _moves_a_batch(call: Call, way: str) -> bool:
    """Whether a call moves a container, such as a tokenizer's result, which has `.to()` and no cast."""
    return way in _MOVES and type(call.value(0)) is Container and not casts_its_floats(call.value(0))


def _tests_the_type(site: Site) -> bool:
    """Whether the code looks at the type, and so has a way of its own for the wide one."""
    around = (*ast.walk(site.node), *site.document.lineage(site.node))
    tests = (node for part in around if isinstance(part, ast.IfExp | ast.If) for node in ast.walk(part.test))
    return any(getattr(node, "attr", "") in ("dtype", "is_floating_point") for node in tests)


def _columns_among(live: list[LiveValue]) -> Iterator[tuple[Site, Value]]:
    """Yield the expressions with which these arrays were taken from a table."""
    for slot in (holder.slot for holder in live if holder.observed.sort == "array"):
        if slot.site and isinstance(binding := slot.site.parent, ast.Assign):
            yield slot.site.at(binding.value), slot.value


def _target_of(site: Site) -> Site:
    statement = site.statement
    return site.at(statement.targets[0]) if isinstance(statement, ast.Assign) else site
