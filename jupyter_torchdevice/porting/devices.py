"""Send the devices that a program names through one variable, and open their guards to any accelerator."""

import ast

from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from . import guards, tensor_types
from .choices import Choices
from .device_variable import Variable, local_variable
from .gpu_numbers import Numbers, is_a_device
from .mentions import Mention, branches_around, is_written_as_text
from .speller import Speller, replaced


def use_variable(speller: Speller, mentions: list[Mention], others: list[Site]) -> None:
    """`others` are more places that should be reached with any accelerator, if they are with one."""
    numbers = Numbers(speller)
    uses, types = [one for one in mentions if one.form != "type"], [one for one in mentions if one.form == "type"]
    casts = tensor_types.typed_calls(speller.survey) if types else {}
    sites = [*(one.site for one in uses), *casts]
    questions = _open_guards(speller, [*sites, *others])
    for mention in [one for one in uses if one.form == "method" or one.is_argument]:
        if (local := local_variable(speller.survey, mention.site)) and not speller.own_variable([mention.site]):
            speller.changes += _using(speller, local, mention, numbers)
            uses.remove(mention)
            sites.remove(mention.site)
    if len(sites) == 1 and not questions and uses and _is_a_setting(uses[0]) and not speller.own_variable(sites):
        speller.changes += Choices(speller, mentions).in_place(uses[0])
        return
    # A new variable comes early enough for the flags too. They do without one of the program's own that comes later.
    unserved = {speller.scope_of(one) for one in sites if not speller.own_variable([one])}
    flags = [one for one in questions if guards.needs_variable(one) and speller.scope_of(one) in unserved]
    everywhere = [*sites, *flags]
    for mention in uses:
        speller.changes += _using(speller, speller.variable(mention.site, everywhere), mention, numbers)
    for site, dtype in casts.items():
        speller.changes += tensor_types.with_device(site, dtype, speller.variable(site, everywhere))
    speller.changes += [change for mention in types for change in tensor_types.without_device(mention)]
    for question in questions:
        variable = speller.variable(question, everywhere) if question in flags else speller.own_variable([question])
        speller.changes += guards.widened(speller, question, variable)


def _is_a_setting(mention: Mention) -> bool:
    """As in a configuration, which is then the program's own variable."""
    return mention.form == "value" and not mention.is_argument


def _open_guards(speller: Speller, sites: list[Site]) -> list[Site]:
    """Drop those that can go, and return the questions that the rest ask."""
    survey, dropped, inside = speller.survey, set(), {one.node for one in sites}
    for site in sites:
        for branch in list(branches_around(site))[:1]:
            test = site.at(branch.test)
            if test in guards.questions_in(survey, test) and (edit := guards.unwrapped(site.at(branch), inside)):
                speller.changes += edit
                dropped.add(test)
    questions = (one for site in sites for one in guards.narrow_tests(survey, site))
    return [one for one in dict.fromkeys(questions) if one not in dropped]


def _using(speller: Speller, variable: Variable, mention: Mention, numbers: Numbers) -> list[Change]:
    document, node = mention.site
    if mention.form == "method":
        assert isinstance(node, ast.Call)
        given = syntax.argument(node, 0, "device")
        is_named = given and not isinstance(given, ast.Constant) and is_a_device(speller.survey, Site(document, given))
        device = document.text_of(given) if given and is_named else numbers.kept(mention, variable.name)
        options = [f"{one.arg}={document.text_of(one.value)}" for one in node.keywords if one.arg != "device"]
        return changes.replace_method(document, node, f"to({', '.join([device, *options])})")
    is_text = is_written_as_text(speller.survey, mention)
    text = variable.name if mention.is_argument else variable.as_text if is_text else variable.as_device
    return replaced(mention.site, numbers.kept(mention, text))
