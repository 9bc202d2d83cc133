"""Translate the calls that belong to one backend, such as `torch.cuda.synchronize()`."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial

from ...flow.graph import Call
from ...flow.survey import Survey
from ...flow.values import constant
from ...knowledge import backends
from ...model.machine import ACCELERATORS, kind_of
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from . import timers
from .mentions import branches_around
from .speller import Speller, is_loose
from .variable import Variable

Translation = Callable[[Variable], list[Change]]  # one that needs the device


def backend_of(call: Call) -> str:
    """`cuda` for `torch.cuda.synchronize`."""
    library, kind, *_ = *call.name.split("."), "", ""
    return kind if library == "torch" and kind in ACCELERATORS else ""


def calls_in(survey: Survey) -> list[Call]:
    """One for each place, in the order of the program."""
    order = {document: position for position, document in enumerate(survey.documents)}
    found = {call.site: call for call in survey.calls() if call.site.call}
    return sorted(found.values(), key=lambda one: (order[one.site.document], syntax.start(one.site.node)))


def for_any_accelerator(survey: Survey) -> Iterator[Site]:
    """Besides transfers, what should run with any accelerator if it runs with one: waits, demands and fetches."""
    calls = calls_in(survey)
    for call in calls:
        is_wait = call.last_name == "synchronize" and backend_of(call)
        if is_wait or call.name == "<tensor>.cpu" or call.name in backends.CUDA_PRECISION:
            around = [call.site.at(one) for one in branches_around(call.site)][-1:]
            rivals = (
                one for one in calls if backend_of(one) not in ("", "cuda") and around and around[0].covers(one.site)
            )
            yield from [] if any(rivals) else [call.site]
    for document in survey.documents:
        for node in document.nodes_mentioning("assert", "raise"):
            if isinstance(node, ast.Assert):
                yield Site(document, node.test)
            elif isinstance(node, ast.Raise) and survey.reached_on(node.exc or node) >= {"mps", "cpu"}:
                yield Site(document, node.exc or node)


class BackendPort:
    def __init__(self, speller: Speller) -> None:
        self.speller, self.survey = speller, speller.survey
        self.obstacles: dict[Site, str] = {}  # what cannot be ported
        self._calls = calls_in(self.survey)
        self._waiting: dict[Site, Translation] = {}

    def carry_out(self) -> None:
        for call in self._calls:
            try:
                self._translate(call)
            except CannotEdit:
                self.obstacles[call.site] = f"`{call.name}`"
        for site, translation in self._waiting.items():
            with suppress(CannotEdit):
                self.speller.changes += translation(self.speller.variable(site, list(self._waiting)))

    def _translate(self, call: Call) -> None:
        site, kind, reached = call.site, backend_of(call), self.survey.reached_on(call.site.node)
        if reached == {kind or "cuda"}:
            return
        if obstacle := _obstacle(call):
            self.obstacles[site] = obstacle
        elif call.name in (*backends.AUTOCASTS, *backends.SCALERS, *backends.CUDA_PRECISION):
            self._mixed_precision(call)
        elif kind:
            self._backend_call(call, kind)
        elif call.name == "<tensor>.pin_memory" and "cpu" in reached:
            self.speller.changes += self._pinned(site)
        elif call.name in backends.ACCELERATOR_KEYWORDS:
            self.speller.changes += _any_accelerator(call)
        elif call.name == "torch.load":
            self._load(call)
        else:
            self._switches(call)

    def _test(self, site: Site, kind: str) -> str:
        return backends.IS_AVAILABLE[kind].format(torch=self.speller.torch(site))

    # ---- `torch.cuda` and its like

    def _backend_call(self, call: Call, kind: str) -> None:
        site, name, speller = call.site, call.last_name, self.speller
        whole = site.at(site.parent) if isinstance(site.parent, ast.Attribute) else site
        query = backends.QUERIES.get(f"{kind}.{name}.{getattr(whole.node, 'attr', '')}")
        if not query:
            whole, query = site, backends.QUERIES.get(f"{kind}.{name}")
        if name in backends.HARMLESS:
            speller.changes += self._seeded(call)
        elif name == "synchronize" and speller.is_recent:
            self._waiting[site] = lambda variable: changes.replace(*site, _wait(speller.torch(site), variable))
        elif name == "Event" and speller.is_recent:
            self._waiting[site] = timers.translation(speller, site, _wait)
        elif query:
            speller.changes += self._asked(whole, kind, query)
        elif name == "device" and isinstance(site.parent, ast.withitem) and site.call and site.call.args:
            if not isinstance(index := site.call.args[0], ast.IfExp):  # a negative index selects nothing
                speller.changes += changes.surround(site.document, index, "", f" if {self._test(site, kind)} else -1")
        else:
            speller.changes += self._guarded(site, kind)

    def _asked(self, site: Site, kind: str, query: backends.Query) -> list[Change]:
        torch, reached = self.speller.torch(site), self.survey.reached_on(site.node)
        on_mps = f"{query.on_mps} if {self._test(site, 'mps')} else " if query.on_mps and "mps" in reached else ""
        before, after = (
            (on_mps, "")
            if not query.elsewhere
            else ("", f" if {self._test(site, kind)} else {on_mps}{query.elsewhere}")
        )
        if not before and not after:
            return []
        if isinstance(site.parent, ast.FormattedValue):  # before Python 3.12 it cannot use the string's own quotes
            quote = site.document.text_of(_string_around(site))[-1]
            before, after = (one.replace('"', "'" if quote == '"' else '"') for one in (before, after))
        before, after = (before, after) if is_loose(site) else (f"({before}", f"{after})")
        assert isinstance(site.node, ast.expr)
        return changes.surround(site.document, site.node, before.format(torch=torch), after.format(torch=torch))

    def _guarded(self, site: Site, kind: str) -> list[Change]:
        """Only a line that gives nothing can be skipped."""
        statement, test = site.statement, self._test(site, kind)
        if not isinstance(statement, ast.Expr) or not (
            statement.value is site.node or syntax.called_name(statement.value) == "print"
        ):
            raise CannotEdit("its result is needed")
        try:
            return changes.put_under(site.document, statement, f"if {test}:")
        except CannotEdit:
            return changes.surround(site.document, statement.value, f"{test} and ", "")

    def _seeded(self, call: Call) -> list[Change]:
        """`torch.manual_seed` seeds every device. Without it, mps needs a line of its own."""
        is_done = any(one.name in ("torch.manual_seed", "torch.mps.manual_seed") for one in self._calls)
        site, seed = call.site, call.argument(0, "seed")
        if is_done or "manual_seed" not in call.name or not seed or not seed.site or not self.speller.is_recent:
            return []
        line = f"{self.speller.torch(site)}.mps.manual_seed({seed.site.text})"
        return changes.insert_after(site.document, site.statement, line) if isinstance(site.parent, ast.Expr) else []

    # ---- Arguments

    def _mixed_precision(self, call: Call) -> None:
        """It stays on with any accelerator. On the CPU, where CUDA's is off, it would change the results."""
        site, node = call.site, call.site.call
        assert node
        function, positional = backends.CUDA_PRECISION.get(call.name, ("", ()))
        first = None if function else syntax.argument(node, 0, "device_type", "device")
        is_for_cuda = getattr(first, "value", None) in ACCELERATORS or (
            not first and call.name not in backends.AUTOCASTS
        )
        if not is_for_cuda or call.is_open or not self.speller.is_recent:
            return
        rest = [one for one in node.args if one is not first]
        names = positional or (("dtype", "enabled") if call.name in backends.AUTOCASTS else ("init_scale",))
        options = dict(zip(names, rest, strict=False)) | {str(one.arg): one.value for one in node.keywords}
        if len(rest) > len(names):
            raise CannotEdit("it has too many arguments")

        def translation(variable: Variable) -> list[Change]:
            texts = {name: site.at(one).text for name, one in options.items() if one is not first}
            wish = options.get("enabled")
            texts["enabled"] = _both(site.at(wish), variable.is_accelerator()) if wish else variable.is_accelerator()
            callee = f"{self.speller.torch(site)}.{function}" if function else site.at(node.func).text
            arguments = [variable.kind, *(f"{name}={text}" for name, text in texts.items())]
            return changes.replace(*site, f"{callee}({', '.join(arguments)})")

        self._waiting[site] = translation

    def _switches(self, call: Call) -> None:
        for (pattern, keyword), where in backends.SWITCHES.items():
            given = call.keywords.get(keyword)
            if (
                given
                and (site := given.site)
                and getattr(site.node, "value", None) is True
                and fnmatchcase(call.name, pattern)
            ):
                if where == "cuda":
                    self.speller.changes += changes.replace(*site, self._test(site, where))
                else:
                    self._waiting[site] = partial(_switched_by, site)

    def _pinned(self, site: Site) -> list[Change]:
        owner = syntax.receiver(site.node)
        assert owner and isinstance(site.node, ast.expr)
        if not syntax.is_path(owner):
            return [
                Change(
                    site.document,
                    site.document.text.rindex(".", 0, site.document.span(site.node)[1]),
                    site.document.span(site.node)[1],
                    "",
                )
            ]
        return changes.surround(*site, "(", f" if {self._test(site, 'cuda')} else {site.at(owner).text})")

    def _load(self, call: Call) -> None:
        """A checkpoint that the program has not saved itself may come from another kind of machine."""
        site, parent = call.site, call.site.parent
        is_placed = syntax.called_name(parent) == "load_state_dict" or getattr(parent, "attr", "") == "to"
        is_foreign = not any(one.name == "torch.save" for one in self._calls)
        if is_placed and is_foreign and site.call and not call.argument(1, "map_location") and not call.is_open:
            self.speller.changes += changes.set_keyword(site.document, site.call, "map_location", '"cpu"')


def _wait(torch: str, variable: Variable) -> str:
    return f"{torch}.get_device_module({variable.name}).synchronize()"


def _switched_by(site: Site, variable: Variable) -> list[Change]:
    return changes.replace(*site, variable.is_accelerator())


def _both(wish: Site, test: str) -> str:
    match wish.node:
        case ast.Constant(is_on):
            return test if is_on else wish.text
        case ast.BoolOp() | ast.IfExp():
            return f"({wish.text}) and {test}"
    return f"{wish.text} and {test}"


def _string_around(site: Site) -> ast.JoinedStr:
    return next(one for one in site.document.lineage(site.node) if isinstance(one, ast.JoinedStr))


def _any_accelerator(call: Call) -> list[Change]:
    given, count = call.keywords.get(backends.ACCELERATOR_KEYWORDS[call.name]), call.keywords.get("devices")
    if not given or not given.site or kind_of(str(constant(given.value))) not in ("gpu", *ACCELERATORS):
        return []
    if not isinstance(given.site.node, ast.Constant):
        return []
    is_plural = count and count.site and constant(count.value) not in (1, "auto")
    return [
        one
        for site in (given.site, count.site if count and is_plural else None)
        if site
        for one in changes.replace(*site, '"auto"')
    ]


def _obstacle(call: Call) -> str:
    for start, what in backends.CUDA_ONLY.items():
        if f"{call.name}.".startswith(f"{start}."):
            return what
    given = [*((None, one) for one in call.arguments), *call.keywords.items()]
    found = (backends.CUDA_ONLY_ARGUMENTS.get((name, constant(one.value))) for name, one in given)
    return "" if call.name.startswith("builtins.") else next(filter(None, found), "")
