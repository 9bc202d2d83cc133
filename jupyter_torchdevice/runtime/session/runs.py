"""A record of one run of a cell, for the checks of what has happened since a card or a fix."""

from dataclasses import dataclass

from ...source.document import Document
from ..notebook import has_text


@dataclass(frozen=True)
class CellRun:
    """One run of a cell. It keeps the text, and not the Document with its syntax tree."""

    text: str
    cell_id: str | None
    count: int | None
    missing: str = ""  # the name or attribute that it failed to find

    @classmethod
    def of(cls, cell: Document, error: BaseException | None = None) -> "CellRun":
        missing = error.name if type(error) is NameError or type(error) is AttributeError else None
        return cls(cell.text, cell.cell_id, cell.count, missing or "")

    @property
    def cell(self) -> Document:
        """What the kernel ran, which is nothing of a `%%writefile` cell's text."""
        cell = Document(self.text, self.cell_id, self.count)
        return cell.with_text("") if cell.writes else cell

    def is_of(self, cell: Document) -> bool:
        """Whether this was a run of a cell, going by their ids or else by their texts."""
        if self.cell_id and cell.cell_id:
            return self.cell_id == cell.cell_id
        return not cell.path and has_text(cell, self.text)
