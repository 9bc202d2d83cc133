"""Make a notebook from another machine run here, and still run there."""

import ast
import re
from collections.abc import Iterator

import torch

from ..apply.move import Move
from ..apply.places import Place
from ..apply.steps import Assign
from ..apply.transaction import Step
from ..diagnosis import Culprit
from ..live import devices, read
from ..live.walk import Sort, Walk
from ..locate.scopes import Site
from ..source import changes, syntax
from ..source.changes import Change
from ..source.document import Document
from . import hardware, spelling
from .hardware import Mention
from .plan import Inquiry, Remedy

# They fail without their backend, and nothing depends on them.
_HOUSEKEEPING = (
    "set_device",
    "synchronize",
    "reset_peak_memory_stats",
    "get_device_name",
    "memory_summary",
    "current_device",
    "get_device_properties",
    "empty_cache",
)


def port(inquiry: Inquiry) -> Remedy | None:
    """Make the whole notebook run here, and still run where it came from."""
    documents = list(dict.fromkeys([*inquiry.trail.cells, *(site.document for site in inquiry.failure.sites)]))
    words = ("cuda", "mps", "xpu", "gpu", ".to(", "device(")
    everywhere = [
        one
        for document in documents
        for statement in document.mentioning(*words)
        for one in hardware.mentions(document, statement)
    ]
    missing = [one for one in everywhere if _is_missing(inquiry, one)]
    edit, steps = [change for document in documents for change in _housekeeping(inquiry, document)], list[Step]()
    if (
        missing
        and all(device.startswith("cuda") for one in missing for device in one.devices)
        and devices.count("cuda")
    ):
        edit += _renumber(missing, steps, inquiry)
        label = "Use a GPU that exists"
    else:
        for group in _by_namespace(missing):
            edit += _through_a_variable(inquiry, group, everywhere, steps)
        label = "Pick the best device on any machine, and use it throughout"
    if not edit:
        return None
    namespace, walk = inquiry.failure.namespace, Walk(0)
    written = {name for one in inquiry.dependencies.statements for name in one.writes}
    holders = tuple(
        Place(namespace, name)
        for name in sorted(written)
        if walk.sort(namespace.get(name)) in (Sort.OBJECT, Sort.CONTAINER)
    )
    # Objects that remember the missing device, such as a configuration.
    steps += [
        Move(holders, devices.best(), deep=True, only_from=device)
        for device in {devices.device_named(name) for one in missing for name in one.devices}
        if device and not devices.exists(device)
    ]
    names = [(hardware.bound_name(one) or one.text, one) for one in missing]
    culprits = [
        Culprit(name, one.devices[0].replace("gpu", "cuda"), "device", one.document.where(one.node))
        for name, one in names
    ]
    return Remedy("portable-device", label, edit, steps, culprits=culprits)


def _is_missing(inquiry: Inquiry, mention: Mention) -> bool:
    if mention.guarded:
        name = hardware.bound_name(mention)
        value = devices.device_named(inquiry.failure.namespace.get(name)) if name else None
        return bool(value and not devices.exists(value) and any(value.startswith(device) for device in mention.devices))
    return any(device.startswith("gpu") or not devices.exists(device) for device in mention.devices)


def _renumber(missing: list[Mention], steps: list[Step], inquiry: Inquiry) -> list[Change]:
    edit = []
    for mention in missing:
        for node in ast.walk(mention.node) if mention.form == "value" else mention.node.args[:1]:  # type: ignore[attr-defined]
            if isinstance(node, ast.Constant) and (type(node.value) is int or str(node.value).startswith("cuda:")):
                is_test = any(isinstance(part, ast.Compare) for part in mention.document.lineage(node))
                edit += (
                    []
                    if is_test
                    else changes.replace(mention.document, node, re.sub(r"\d+", "0", mention.document.text_of(node)))
                )
        if (name := hardware.bound_name(mention)) and name in inquiry.failure.namespace:
            steps.append(_assign(inquiry.failure.namespace, name, "cuda:0"))
    return edit


def _assign(namespace: dict[str, object], name: str, device: str) -> Step:
    return Assign(Place(namespace, name), device if type(namespace.get(name)) is str else torch.device(device))


def _by_namespace(mentions: list[Mention]) -> list[list[Mention]]:
    """The cells share their globals, and each file has its own."""
    groups: dict[object, list[Mention]] = {}
    for mention in mentions:
        groups.setdefault(mention.document.path, []).append(mention)
    return list(groups.values())


def _best_device(torch_name: str, mention: Mention) -> str:
    cuda = next((name for name in mention.devices if name.startswith("cuda:") and name != "cuda:0"), "cuda")
    choices = [f'"{cuda}" if {torch_name}.cuda.is_available()']
    choices += (
        [f'"xpu" if {torch_name}.xpu.is_available()'] if devices.count("xpu") or "xpu" in mention.devices[0] else []
    )
    choices += [f'"mps" if {torch_name}.backends.mps.is_available()'] if hasattr(torch.backends, "mps") else []
    return " else ".join([*choices, '"cpu"'])


def _through_a_variable(
    inquiry: Inquiry, missing: list[Mention], everywhere: list[Mention], steps: list[Step]
) -> list[Change]:
    first = missing[0]
    in_file = [
        site.scope.namespace
        for site in inquiry.failure.sites
        if site.document is first.document and first.document.path
    ]
    namespace = in_file[0] if in_file else inquiry.failure.namespace
    torch_name, here = spelling.module_name(namespace, "torch"), devices.kind_of(devices.best())
    edit: list[Change] = []

    def imported(mention: Mention) -> list[Change]:
        """`import torch` may be missing, or further down."""
        top = mention.document.top_statement_of(mention.node)
        return (
            []
            if torch_name and _imports_torch_before(inquiry, mention)
            else changes.insert_before(mention.document, top, "import torch")
        )

    bindings = [one for one in missing if hardware.bound_name(one)]
    for mention in bindings:
        choice = _best_device(torch_name or "torch", mention)
        as_string = "device(" not in mention.text
        edit += imported(mention) + changes.replace(
            mention.document, mention.node, choice if as_string else f"{torch_name or 'torch'}.device({choice})"
        )
        if (name := hardware.bound_name(mention)) and name in namespace:
            steps.append(Assign(Place(namespace, name), here if as_string else torch.device(here)))
    if not (uses := [one for one in missing if one not in bindings]):
        return edit

    # A variable that the notebook has, if it is set before the first use; or else a new one.
    earlier = everywhere[: everywhere.index(uses[0])]
    variable = next(
        (name for one in earlier if one.document.path == first.document.path and (name := hardware.bound_name(one))),
        None,
    )
    variable = variable or _own_variable(inquiry, uses[0])
    if not variable or _is_shadowed(variable, uses):
        taken = {
            name
            for one in inquiry.trail.cells
            if one.parsed and "device" in one.text.lower()
            for name in _stored_names(one)
        } | set(namespace)
        variable = next(
            name
            for name in ("device", "DEVICE", "best_device", "portable_device")
            if name not in taken and not _is_shadowed(name, uses)
        )
        line = f"{variable} = {torch_name or 'torch'}.device({_best_device(torch_name or 'torch', uses[0])})"
        edit += imported(uses[0]) + changes.insert_before(
            uses[0].document, uses[0].document.top_statement_of(uses[0].node), line
        )
        steps.append(Assign(Place(namespace, variable), torch.device(here)))
    if not torch_name:
        steps.append(Assign(Place(namespace, "torch"), torch))
    for mention in uses:
        if isinstance(mention.node, ast.Call) and mention.form == "method":
            options = "".join(
                f", {mention.document.text_of(one.value).join((f'{one.arg}=', ''))}"
                for one in mention.node.keywords
                if one.arg != "device"
            )
            edit += changes.replace_method(mention.document, mention.node, f"to({variable}{options})")
        else:
            edit += changes.replace(mention.document, mention.node, variable)
    return edit


def _own_variable(inquiry: Inquiry, use: Mention) -> str | None:
    """One that is set in some other way, such as by a function."""
    site = inquiry.trail.site(use.document, use.node)
    names = (
        name
        for name, value in site.scope.namespace.items()
        if name.lower() in ("device", "dev") and devices.device_named(value)
    )
    usable = (name for name in names if devices.exists(devices.device_named(site.scope.namespace[name]) or "cpu"))
    return next((name for name in usable if spelling.is_bound_before(inquiry, name, site)), None)


def _imports_torch_before(inquiry: Inquiry, mention: Mention) -> bool:
    cells = inquiry.trail.cells
    earlier = cells[: cells.index(mention.document)] if mention.document in cells else []
    before = [*(cell.text for cell in earlier), mention.document.text[: mention.document.span(mention.node)[0]]]
    return any(re.search(r"import (?:[\w., ]*, *)?torch\b|from fast\w+.* import \*", text) for text in before)


def _stored_names(document: Document) -> set[str]:
    return {
        node.id
        for node in syntax.own_nodes(document.statements)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def _is_shadowed(name: str, uses: list[Mention]) -> bool:
    functions = filter(None, (mention.document.function_of(mention.node) for mention in uses))
    nodes = [node for function in functions for node in ast.walk(function)]
    stored = (node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return name in (*stored, *(node.arg for node in nodes if isinstance(node, ast.arg)))


def _housekeeping(inquiry: Inquiry, document: Document) -> Iterator[Change]:
    """What names a backend without naming a device."""
    for node in document.nodes_mentioning("cuda", "mps", "accelerator"):
        if not isinstance(node, ast.Call) or hardware.is_guarded(document, node):
            continue
        owner, name = syntax.receiver(node), syntax.called_name(node)
        backend = owner.attr if isinstance(owner, ast.Attribute) and owner.attr in devices.ACCELERATORS else None
        given = syntax.keyword(node, "accelerator")
        if (
            isinstance(given, ast.Constant)
            and given.value in ("gpu", "cuda", "mps")
            and not devices.count(str(given.value))
        ):
            yield from changes.replace(document, given, '"auto"')
        elif (
            not owner
            or not backend
            or inquiry.forecast.peek(Site(inquiry.trail.top_scope(document), owner)) is read.UNKNOWN
        ):
            continue
        elif devices.count(backend):
            index = node.args[0] if name == "set_device" and node.args else None
            if isinstance(index, ast.Constant) and not devices.exists(f"{backend}:{index.value!r}"):
                yield from changes.replace(document, index, "0")
        elif (
            name in _HOUSEKEEPING
            and isinstance(statement := document.statement_of(node), ast.Expr)
            and (name, backend) != ("empty_cache", "cuda")
        ):
            test = f"{document.text_of(owner).replace('.mps', '.backends.mps')}.is_available()"
            yield from changes.put_under(document, statement, f"if {test}:")
        elif name.endswith("Tensor") and isinstance(owner, ast.Attribute):
            root = document.text_of(owner.value)
            yield from changes.replace(document, owner, root)
            choice = _best_device(root, Mention(document, node, "value", (backend,), False))
            yield from changes.append(document, node, f".to({choice})")
