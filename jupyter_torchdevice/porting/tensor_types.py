"""Port types such as `torch.cuda.FloatTensor`: the CPU's type replaces each, and its uses name the device."""

import ast
from collections import defaultdict

from ..flow.library.tensors import tensor_type
from ..flow.survey import Survey
from ..flow.values import constant
from ..model.machine import is_accelerator
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .device_variable import DeviceVariable
from .mentions import TAKE_A_TYPE, Mention


def typed_calls(survey: Survey) -> dict[Site, str | None]:
    """Find the calls that use an accelerator's tensor type, each with its dtype if that is always the same."""
    found: defaultdict[Site, set[str | None]] = defaultdict(set)
    for call in survey.calls():
        takes_one = call.last_name in TAKE_A_TYPE and call.name != "builtins.type"
        given = call.value(int(call.is_method)) if takes_one else None
        kind = tensor_type(getattr(given, "name", None) or constant(given) or call.name)
        if kind and is_accelerator(kind[0]) and call.site.call:
            found[call.site].add(kind[1])
    return {site: dtypes.pop() if len(dtypes) == 1 else None for site, dtypes in found.items()}


def with_device(site: Site, dtype: str | None, variable: DeviceVariable) -> list[Change]:
    """Make a call that used such a type name the device variable."""
    document, call = site.document, site.call
    assert call
    if syntax.called_name(call) == "set_default_tensor_type" and syntax.receiver(call):
        edit = changes.replace_method(document, call, f"set_default_device({variable.name})")
        typing = f"{variable.torch}.set_default_dtype({variable.torch}.{dtype})"
        return edit + (changes.insert_after(document, site.statement, typing) if dtype not in (None, "float32") else [])
    if syntax.called_name(call) == "type" and dtype:
        return changes.replace_method(document, call, f"to({variable.name}, {variable.torch}.{dtype})")
    return changes.append(document, call, f".to({variable.name})")


def without_device(mention: Mention) -> list[Change]:
    """Replace the mention of an accelerator's type with the CPU's."""
    site = mention.site
    if syntax.called_name(site.parent) in TAKE_A_TYPE:
        return []  # the whole call is replaced
    plain = site.text.replace(f".{mention.device}.", ".")
    if isinstance(choice := site.parent, ast.IfExp) and plain in (
        site.at(choice.body).text,
        site.at(choice.orelse).text,
    ):
        site = site.at(choice)
    return changes.replace(*site, plain)
