"""How to write a library's names in the user's own words, such as their name for `torch.nn`."""

import sys
from typing import Any

from ..locate.scopes import Site
from ..source import changes
from ..source.changes import Change


def module_name(namespace: dict[str, Any], dotted: str) -> str | None:
    """How the user's code can refer to a module such as `torch.nn`."""
    parts = dotted.split(".")
    for depth in range(len(parts), 0, -1):
        module = sys.modules.get(".".join(parts[:depth]))
        aliases = (name for name, value in namespace.items() if value is module and not name.startswith("_"))
        name = parts[depth - 1] if namespace.get(parts[depth - 1]) is module else next(aliases, None)
        if module and name:
            return ".".join([name, *parts[depth:]])
    return None


def qualified(site: Site, dotted: str) -> tuple[str, list[Change]]:
    """How to write a name such as `torch.nn.ModuleList` at `site`, and the import that it needs, if any."""
    module, _, name = dotted.rpartition(".")
    if prefix := module_name(site.scope.namespace, module):
        return f"{prefix}.{name}", []
    return dotted, changes.insert_before(site.document, site.statement, f"import {module.partition('.')[0]}")
