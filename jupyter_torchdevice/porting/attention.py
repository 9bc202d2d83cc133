"""Ask transformers for FlashAttention only where there is CUDA, and for PyTorch's own attention elsewhere."""

import ast
from collections.abc import Iterator

from ..flow.survey import Survey
from ..libraries.backends import FLASH_ATTENTION, PORTABLE_ATTENTION
from ..source import syntax
from ..source.changes import Change
from ..source.site import Site
from .mentions import branches_around
from .writer import PortWriter, replaced


def requests(survey: Survey) -> Iterator[Site]:
    """Yield the strings that ask for FlashAttention on a machine with no CUDA."""
    for document in survey.documents:
        for node in document.nodes_mentioning(*FLASH_ATTENTION):
            if isinstance(node, ast.Constant) and node.value in FLASH_ATTENTION and survey.reached_on(node) - {"cuda"}:
                site = Site(document, node)
                is_tested_for = any("available" in ast.unparse(branch.test) for branch in branches_around(site))
                if _is_a_setting(site) and not is_tested_for:
                    yield site


def _is_a_setting(site: Site) -> bool:
    """Whether a string is given to `attn_implementation` or is stored, as opposed to printed, compared or listed."""
    match site.parent:
        case ast.keyword(name):
            return str(name).endswith("attn_implementation")
        case ast.Dict() as options:
            return site.node is syntax.entry(options, "attn_implementation")
        case ast.IfExp() as choice:
            return _is_a_setting(site.at(choice))
    return isinstance(site.parent, ast.Assign | ast.AnnAssign | ast.arguments)


def with_fallback(writer: PortWriter, site: Site) -> list[Change]:
    """Keep the request on CUDA, and ask for the portable attention elsewhere."""
    return replaced(site, f'{site.text} if {writer.test(site, "cuda")} else "{PORTABLE_ATTENTION}"')
