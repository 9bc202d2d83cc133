"""Send the devices that a program names through one variable, and open their guards to any accelerator."""

import ast

from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from . import guards, tensor_types
from .choices import DeviceChoices
from .device_variable import DeviceVariable, local_variable
from .gpu_numbers import GpuNumbers, is_a_device
from .mentions import Mention, branches_around, is_written_as_text
from .writer import PortWriter, replaced


def use_variable(writer: PortWriter, mentions: list[Mention], others: list[Site]) -> None:
    """Replace each mention with the device variable, and widen the guards around it.

    `others` are further sites whose guards are widened in the same way.
    """
    numbers = GpuNumbers(writer)
    uses, types = (
        [mention for mention in mentions if mention.form != "type"],
        [mention for mention in mentions if mention.form == "type"],
    )
    casts = tensor_types.typed_calls(writer.survey) if types else {}
    sites = [*(mention.site for mention in uses), *casts]
    questions = _open_guards(writer, [*sites, *others])
    for mention in [mention for mention in uses if mention.form == "method" or mention.is_argument]:
        if (local := local_variable(writer.survey, mention.site)) and not writer.own_variable([mention.site]):
            writer.changes += _using(writer, local, mention, numbers)
            uses.remove(mention)
            sites.remove(mention.site)
    if len(sites) == 1 and not questions and uses and _is_a_setting(uses[0]) and not writer.own_variable(sites):
        writer.changes += DeviceChoices(writer, mentions).in_place(uses[0])
        return
    # A new variable comes early enough for the flags too. They do without one of the program's own that comes later.
    unserved = {writer.scope_of(site) for site in sites if not writer.own_variable([site])}
    flags = [
        question for question in questions if guards.needs_variable(question) and writer.scope_of(question) in unserved
    ]
    everywhere = [*sites, *flags]
    for mention in uses:
        writer.changes += _using(writer, writer.variable(mention.site, everywhere), mention, numbers)
    for site, dtype in casts.items():
        writer.changes += tensor_types.with_device(site, dtype, writer.variable(site, everywhere))
    writer.changes += [change for mention in types for change in tensor_types.without_device(mention)]
    for question in questions:
        variable = writer.variable(question, everywhere) if question in flags else writer.own_variable([question])
        writer.changes += guards.widened(writer, question, variable)


def _is_a_setting(mention: Mention) -> bool:
    """Whether the device is stored, as in a configuration, which then serves as the program's own variable."""
    return mention.form == "value" and not mention.is_argument


def _open_guards(writer: PortWriter, sites: list[Site]) -> list[Site]:
    """Delete the guards around these sites that can go, and return the questions that the rest ask."""
    survey, dropped, inside = writer.survey, set(), {site.node for site in sites}
    for site in sites:
        if branch := next(branches_around(site), None):
            test = site.at(branch.test)
            if test in guards.questions_in(survey, test) and (edit := guards.unwrapped(site.at(branch), inside)):
                writer.changes += edit
                dropped.add(test)
    questions = (question for site in sites for question in guards.narrow_tests(survey, site))
    return [question for question in dict.fromkeys(questions) if question not in dropped]


def _using(writer: PortWriter, variable: DeviceVariable, mention: Mention, numbers: GpuNumbers) -> list[Change]:
    """Return the changes that make one mention use the variable."""
    document, node = mention.site
    if mention.form == "method":
        assert isinstance(node, ast.Call)
        given = syntax.argument(node, 0, "device")
        is_named = given and not isinstance(given, ast.Constant) and is_a_device(writer.survey, Site(document, given))
        device = document.text_of(given) if given and is_named else numbers.kept(mention, variable.name)
        options = [
            f"{keyword.arg}={document.text_of(keyword.value)}" for keyword in node.keywords if keyword.arg != "device"
        ]
        return changes.replace_method(document, node, f"to({', '.join([device, *options])})")
    is_text = is_written_as_text(writer.survey, mention)
    text = variable.name if mention.is_argument else variable.as_text if is_text else variable.as_device
    return replaced(mention.site, numbers.kept(mention, text))
