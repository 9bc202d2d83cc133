"""Keep a type of number off a device that lacks it, by a cast ahead of each transfer."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, Flow, LiveValue, Transfer
from ...flow.library.tensors import dtype_named, tensor_type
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
from .narrow_type import NarrowType

_FACTORIES = ("factory", "copying-factory", "like-factory", "sampler")
_MOVES, _CASTS = ("move", "move-like"), ("cast", "cast-module")


class Narrowed(NamedTuple):
    site: Site  # what has the wide type
    value: Value
    changes: list[Change]
    actions: tuple[Action, ...] = ()
    is_failed: bool = False


def rewrites(analysis: Analysis) -> list[Rewrite]:
    """For every 64-bit float that would reach a device without them."""
    if not any(map(lacks_float64, analysis.machine.accelerators)):
        return []
    narrowings = [Narrowing(analysis.flow, wide, narrow, lacks_float64) for wide, narrow in pytorch.NARROWER.items()]
    found = [(one, casts) for one in narrowings if (casts := one.casts())]
    if found and (default := single_by_default(analysis.flow)):
        return [default]
    return [narrowing.rewrite(casts) for narrowing, casts in found]


def single_by_default(flow: Flow) -> Rewrite | None:
    """Otherwise every later tensor and layer would need a cast of its own."""
    edit: list[Change] = []
    for call in flow.calls_of("torch.set_default_dtype", "torch.set_default_tensor_type"):
        given = call.argument(0)
        kind = given and tensor_type(given.value.name if type(given.value) is Symbol else constant(given.value))
        if given and given.site and (kind[1] if kind else dtype_named(given.value)) == "float64":
            narrow = NarrowType(flow, call.site, call.frame, call.time, "float64", "float32")
            text = narrow.choice(_written(call, "torch.FloatTensor")[0], given.site.text) if kind else narrow.dtype()
            edit += changes.replace(*given.site, text) + narrow.changes
    untyped = {one.site for one in flow.calls if one.behaviour == "factory" and "dtype" not in one.keywords}
    wide = (one for one in flow.seen_globals if one.observed.dtype == "float64")
    by_default = (one for one in wide if is_module(one.slot.value) or getattr(one.slot.value, "origin", 0) in untyped)
    casts = (Narrow(one.path, "float64", "float32") for one in by_default)
    actions = (UseDtype("float32"), *dict.fromkeys(casts))
    return Rewrite("default-float32", "Make float32 the default", edit, actions) if edit else None


class Narrowing:
    def __init__(self, flow: Flow, wide: str, narrow: str, lacks: Callable[[str | None], bool]) -> None:
        self.flow, self.wide, self.narrow, self.lacks = flow, wide, narrow, lacks
        self._method = pytorch.CAST_METHODS[narrow]

    def _type(self, call: Call, data: Value = UNKNOWN) -> NarrowType:
        return NarrowType(self.flow, call.site, call.frame, call.time, self.wide, self.narrow, tensors_in(data))

    def rewrite(self, casts: list[Narrowed]) -> Rewrite:
        note = f"{self.narrow} cannot hold every value that {self.wide} can."
        if self.wide in pytorch.NARROWER:
            note = f"{self.narrow} keeps about 7 significant digits, where {self.wide} keeps 16."
        label = f"Use {self.narrow} for {listing(one.site.text for one in casts)}"
        actions = tuple(dict.fromkeys(action for one in casts for action in one.actions))
        return Rewrite("cast-before-move", label, [change for one in casts for change in one.changes], actions, note)

    def casts(self, trusts_the_error: bool = False) -> list[Narrowed]:
        """With `trusts_the_error`, the transfer that has failed is taken to be of the wide type, known or not."""
        found: dict[Site, list[Narrowed]] = {}
        for call in filter(_is_pending, self.flow.calls):
            if call.site not in found and self._asks_for_it(call) and self._lands_there(call):
                with suppress(CannotEdit):
                    found |= {call.site: [cast]} if (cast := self._as_asked(call)) else {}
        arrivals: defaultdict[Site, list[Transfer]] = defaultdict(list)
        for transfer in self.flow.transfers:
            if self.lacks(transfer.device):
                arrivals[transfer.site].append(transfer)
        for site, transfers in arrivals.items():
            wide = [one for one in transfers if self._brings_it(one, trusts_the_error)]
            if wide and site not in found and not _tests_the_type(site):
                with suppress(CannotEdit):
                    found[site] = self._ahead_of(wide, transfers)
        return sorted((cast for casts in found.values() for cast in casts), key=lambda one: not one.is_failed)

    # ---- A call that asks for the wide type

    def _asks_for_it(self, call: Call) -> bool:
        return (self._is_widening(call) or any(self._is_named(one.value) for one in call.all)) and not _borrows(call)

    def _lands_there(self, call: Call) -> bool:
        return any(self.lacks(one.device) for one in placed(call.result or UNKNOWN))

    def _is_named(self, value: Value) -> bool:
        return type(value) is Symbol and (dtype_named(value) == self.wide or f"torch.{self.wide}_" in value.name)

    def _is_widening(self, call: Call) -> bool:
        return call.behaviour in _CASTS and pytorch.DTYPES.get(call.last_name) == self.wide

    def _as_asked(self, call: Call) -> Narrowed | None:
        subject = call.arguments[0] if call.is_method else Argument(call.result or UNKNOWN)
        cast = Narrowed(subject.site or call.site, subject.value, [], is_failed=call.is_failed)
        if self._is_widening(call) and call.site.call:
            return cast._replace(changes=_recast(call.site, self._type(call)))
        if not (given := next((one.site for one in call.all if self._is_named(one.value)), None)):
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
                text = narrow.choice(_written(call, f"torch.{self.narrow}")[0], slot.site.at(value).text)
                return changes.replace(slot.site.document, value, text) + narrow.changes
        return []

    # ---- A transfer of what has the wide type

    def _brings_it(self, transfer: Transfer, trusts_the_error: bool) -> bool:
        if transfer.is_failed and trusts_the_error and transfer.dtype in (None, self.wide):
            return True
        given = tensors_in(transfer.source.value) if transfer.source else []
        is_there = given and all(self.lacks(one.device) for one in given)  # by an earlier transfer, which is to blame
        return transfer.dtype == self.wide and not transfer.has_run and not is_there

    def _ahead_of(self, wide: list[Transfer], all_there: list[Transfer]) -> list[Narrowed]:
        first = wide[0]
        call = next((one for one in self.flow.calls if one.site == first.site and one.frame is first.frame), None)
        way = call.behaviour if call else ""
        if call and _borrows(call):
            return []
        if not call or not call.site.call or way not in (*_FACTORIES, *_MOVES) or _moves_a_batch(call, way):
            return [cast for transfer in wide for cast in self._at_origins(transfer)]
        subject = call.argument(0) if way != "factory" else None
        site = (subject and subject.site) or call.site
        narrow = self._type(call, call.result or UNKNOWN)
        if subject and not is_module(subject.value) and not self._late_cast(call) and self._varies(wide, all_there):
            edit = self._if_wide(call, site, narrow, is_move=way in _MOVES)
        elif way in _FACTORIES:
            edit = changes.set_keyword(site.document, call.site.call, "dtype", narrow.dtype())
        else:
            edit = self._before_the_move(call, site, narrow)
        is_failed = any(one.is_failed for one in wide)
        return [Narrowed(site, subject.value if subject else UNKNOWN, edit + narrow.changes, (), is_failed)]

    def _before_the_move(self, move: Call, subject: Site, narrow: NarrowType) -> list[Change]:
        if subject is move.site or (is_module(move.value(0)) and self.wide.startswith("complex")):
            raise CannotEdit("no method casts just those")
        if any(one.site == subject and self._is_widening(one) for one in self.flow.calls):
            return _recast(subject, narrow)
        late = self._late_cast(move)
        return self._appended(subject, f".{self._method}()" if late else narrow.cast()) + late

    def _late_cast(self, move: Call) -> list[Change]:
        """The removal of the cast in `x.to(device).float()`, which only came too late."""
        document, method = move.site.document, move.site.parent
        call = document.parent(method) if isinstance(method, ast.Attribute) else None
        text = f".{self._method}()"
        if not move.is_method or not isinstance(call, ast.Call) or not document.text_of(call).endswith(text):
            return []
        end = document.span(call)[1]
        return [Change(document, end - len(text), end, "")]

    def _varies(self, wide: list[Transfer], all_there: list[Transfer]) -> bool:
        """Whether integers may pass through the same line, as in `{k: v.to(device) for k, v in batch.items()}`."""
        if any(one.dtype not in (self.wide, self.narrow) for one in all_there if one not in wide):
            return True
        # What is seen at the failure is one lap's, and the trace takes it for every lap's.
        site, given = wide[0].site, [one.source.value for one in wide if one.source]
        is_generic = any(isinstance(one, syntax.Comprehension | ast.Lambda) for one in site.document.lineage(site.node))
        fills_a_container = isinstance(site.parent, ast.Assign) and isinstance(site.parent.targets[0], ast.Subscript)
        has_several_sources = len({getattr(one, "origin", None) for one in given}) > 1
        is_in_doubt = any(one.is_failed for one in wide)
        return is_in_doubt and (is_generic or fills_a_container or has_several_sources)

    def _if_wide(self, call: Call, subject: Site, narrow: NarrowType, is_move: bool) -> list[Change]:
        wide, importing = _written(call, f"torch.{self.wide}")
        if is_move and syntax.is_path(subject.node):
            choice = f"{narrow.cast()} if {subject.text}.dtype == {wide} else {subject.text})"
            return importing + changes.surround(*subject, "(", choice)
        data: ast.expr | ast.stmt | None = subject.node
        while isinstance(data, ast.Call):
            is_function = any(one.site.node is data and not one.is_method for one in self.flow.calls)
            data = syntax.argument(data, 0) if is_function else syntax.receiver(data)
        if not data or not syntax.is_path(data) or not call.site.call or (is_move and call.last_name != "to"):
            raise CannotEdit("its type cannot be asked for without computing it twice")
        test = f"{_written(call, 'torch.as_tensor')[0]}({subject.at(data).text}).dtype == {wide}"
        dtype = f"({text})" if " if " in (text := narrow.dtype()) else text
        return importing + changes.set_keyword(
            subject.document, call.site.call, "dtype", f"{dtype} if {test} else None"
        )

    # ---- A transfer that a library makes

    def _at_origins(self, transfer: Transfer) -> Iterator[Narrowed]:
        """No cast can go ahead of that, so it goes where the data becomes a tensor, or else where it is made."""
        data = [one for one in placed(transfer.source.value) if one.dtype == self.wide] if transfer.source else []
        for origin in dict.fromkeys(one.origin for one in data if one.origin):
            calls = [one for one in self.flow.calls if getattr(one.result, "origin", None) == origin]
            makers = [one for one in calls if one.behaviour in ("copying-factory", "from-array")]
            arrays = [one for one in calls if one.site == origin and self._gives_a_wide_array(one)]
            live = self._live(origin, (Tensor,) if makers else (Tensor, Array))
            actions = tuple(Narrow(one.path, self.wide, self.narrow) for one in live)
            made = {one.site: one.result or UNKNOWN for one in makers or arrays} or dict(_columns_among(live))
            for site, value in made.items():
                first = next(iter(makers or arrays), None)
                when = (first.frame, first.time) if first else (self.flow.globals, live[0].slot.time)
                narrow = NarrowType(self.flow, site, *when, self.wide, self.narrow, data)
                suffix = narrow.cast() if makers else narrow.array_cast()
                # The live object, which the trace believes, is still wide after this very edit.
                if not site.text.endswith(suffix) and not suffix.startswith(f".{getattr(site.parent, 'attr', '')}("):
                    edit = self._appended(site, suffix) + narrow.changes
                    yield Narrowed(_target_of(site), value, edit, actions, transfer.is_failed)

    def _gives_a_wide_array(self, call: Call) -> bool:
        """A whole table is never cast, since it has labels too."""
        return type(call.result) is Array and call.result.dtype == self.wide and not call.name.startswith("pandas.")

    def _live(self, origin: Site, sorts: tuple[type, ...]) -> list[LiveValue]:
        return [
            one
            for one in self.flow.live_values
            if one.frame is self.flow.globals and one.observed.dtype == self.wide
            if not any(name.startswith("pandas.") for name in one.observed.types)
            if any(type(part) in sorts and getattr(part, "origin", None) == origin for part in leaves(one.slot.value))
        ]

    @staticmethod
    def _appended(site: Site, suffix: str) -> list[Change]:
        assert isinstance(site.node, ast.expr)
        return changes.append(site.document, site.node, suffix)


def _recast(widening: Site, narrow: NarrowType) -> list[Change]:
    assert widening.call
    return changes.replace_method(widening.document, widening.call, narrow.cast()[1:]) + narrow.changes


def _is_pending(call: Call) -> bool:
    return not call.has_run and not call.is_dormant


def _borrows(call: Call) -> bool:
    """Whether it takes another tensor's type, which has a cast of its own if it needs one."""
    is_like = call.behaviour in _MOVES and type(call.value(1)) is Tensor
    by_attribute = any(getattr(one.site and one.site.node, "attr", "") == "dtype" for one in call.all)
    return (is_like or by_attribute) and not call.is_failed


def _moves_a_batch(call: Call, way: str) -> bool:
    """As a tokenizer's result does, which has `.to()` and no cast."""
    return way in _MOVES and type(call.value(0)) is Container


def _written(call: Call, dotted: str) -> tuple[str, list[Change]]:
    return names.qualified(call.site, call.frame, call.time, dotted)


def _tests_the_type(site: Site) -> bool:
    """Whether the code looks at the type, and so has a way of its own for the wide one."""
    around = (*ast.walk(site.node), *site.document.lineage(site.node))
    tests = (node for one in around if isinstance(one, ast.IfExp | ast.If) for node in ast.walk(one.test))
    return any(getattr(node, "attr", "") in ("dtype", "is_floating_point") for node in tests)


def _columns_among(live: list[LiveValue]) -> Iterator[tuple[Site, Value]]:
    """The expressions with which these arrays were taken from a table."""
    for slot in (one.slot for one in live if one.observed.sort == "array"):
        if slot.site and isinstance(binding := slot.site.parent, ast.Assign):
            yield slot.site.at(binding.value), slot.value


def _target_of(site: Site) -> Site:
    statement = site.statement
    return site.at(statement.targets[0]) if isinstance(statement, ast.Assign) else site
