"""All the user's code that the analysis reads, and what edits make of it."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..source import changes, syntax
from ..source.changes import Change
from ..source.document import Document
from ..source.site import Site


def _no_module(name: str) -> None:
    return None


@dataclass(frozen=True)
class Edit:
    """A cell or a file, before and after some changes."""

    before: Document
    after: Document
    changes: tuple[Change, ...] = ()

    def counterpart(self, site: Site) -> Site:
        """Return the smallest node of the same sort that covers what has become of this one."""
        start, end = self.before.span(site.node)
        start, end = changes.shifted(start + 1, self.changes) - 1, changes.shifted(end, self.changes)
        spans = {node: self.after.span(node) for node in self._nodes_around(start)}
        sort = ast.stmt if isinstance(site.node, ast.stmt) else type(site.node)

        def misfit(node: syntax.Node) -> tuple[bool, bool, int]:
            left, right = spans[node]
            return not isinstance(node, sort), left > start or right < end, abs(left - start) + abs(right - end)

        return Site(self.after, min(spans, key=misfit, default=site.node))  # the document may now be empty

    def origin(self, site: Site) -> Site:
        """Return the node that has become this one, or else the nearest."""
        start = self.after.span(site.node)[0]
        nodes = (node for line in self.before.statements for node in ast.walk(line) if isinstance(node, syntax.Node))

        def misfit(node: syntax.Node) -> tuple[int, bool, int]:
            left, right = (changes.shifted(offset, self.changes) for offset in self.before.span(node))
            return abs(left - start), type(node) is not type(site.node), abs(right - self.after.span(site.node)[1])

        return Site(self.before, min(nodes, key=misfit))

    def _nodes_around(self, offset: int) -> list[syntax.Node]:
        line = self.after.text.count("\n", 0, offset) + 1
        statements = self.after.statements_at(line) or self.after.statements
        return [node for statement in statements for node in ast.walk(statement) if isinstance(node, syntax.Node)]


@dataclass(frozen=True)
class Program:
    """The cells and modules of one version, with the edits that have led to it."""

    cells: Sequence[Document]  # in the order of Restart & Run All; or else one script
    find_module: Callable[[str], Document | None] = _no_module  # the user's own, by its dotted name
    revisions: dict[Document, Edit] = field(default_factory=dict)  # by the document that each replaces

    def module(self, name: str) -> Document | None:
        """Return the latest version of one of the user's modules."""
        found = self.find_module(name)
        return found and self.latest(found)

    def revised(self, edit: Iterable[Change]) -> "Program":
        """Return the program with these changes made. It raises `CannotEdit` if they do not fit together."""
        by_document = defaultdict(list)
        for change in edit:
            by_document[change.document].append(change)
        new = {old: Edit(old, changes.edited(old, own), tuple(own)) for old, own in by_document.items()}
        cells = [new[cell].after if cell in new else cell for cell in self.cells]
        return Program(cells, self.find_module, self.revisions | new)

    def led_by(self, site: Site) -> "Program":
        """Return the same program, with the edit of this site's cell or file first among its edits."""
        first = self.original(site).document
        return self.with_edits_sorted(lambda document: document is not first)

    def with_edits_sorted(self, key: Callable[[Document], Any]) -> "Program":
        """Return the same program, with its edits sorted by a key of the cell or file that each one changes."""
        return replace(self, revisions={old: self.revisions[old] for old in sorted(self.revisions, key=key)})

    def latest(self, document: Document) -> Document:
        while document in self.revisions:
            document = self.revisions[document].after
        return document

    def counterpart(self, site: Site) -> Site:
        """Return where a site of an earlier version is now."""
        while site.document in self.revisions:
            site = self.revisions[site.document].counterpart(site)
        return site

    def original(self, site: Site) -> Site:
        """Return where a site was in the first version, which is the one that the user has."""
        made_by = {revision.after: revision for revision in self.revisions.values()}
        while site.document in made_by:
            site = made_by[site.document].origin(site)
        return site

    def edited(self) -> dict[Document, Document]:
        """Map each document of the first version that has changed to what it is now, in the order of the edits."""
        made = {revision.after for revision in self.revisions.values()}
        pairs = ((old, self.latest(old)) for old in self.revisions if old not in made)
        return {old: new for old, new in pairs if old.text != new.text}
