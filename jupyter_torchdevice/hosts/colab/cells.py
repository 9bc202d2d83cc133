"""Ask Colab what the cells say. It lets nothing edit them."""

from typing import Any

from google.colab import _message

from ...runtime.session.ledger import AppliedFix
from ..hand_edits import HandEdits
from ..session import Session

_ANSWER_SECONDS = 5  # no answer comes while the notebook's tab is closed


class ColabCells:
    """Identifies, reads and re-runs the cells of a Colab notebook."""

    def __init__(self, session: Session, hand_edits: HandEdits) -> None:
        self.are_known = False  # whether Colab answered the last `read`
        self._session, self._hand_edits = session, hand_edits
        self._is_rerunning = False

    def is_cell(self, info: Any) -> bool:
        return info.store_history or self._is_rerunning

    def running_id(self) -> str | None:
        cell_id: str | None = self._session.shell.parent_header.get("metadata", {}).get("colab", {}).get("cell_id")
        return cell_id

    def read(self) -> None:
        self.are_known, notebook = False, self._session.notebook
        try:
            answer = _message.blocking_request("get_ipynb", timeout_sec=_ANSWER_SECONDS)
        except _message.MessageError:
            answer = None
        cells = (answer or {}).get("ipynb", {}).get("cells", ())
        shown = {cell["metadata"]["id"]: "".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"}
        if not shown:
            return
        for edit in self._hand_edits.pending:  # a cell that only awaits our edit has not been changed by the user
            key, current = edit.before.cell_id, notebook.current(edit.after)
            if key and shown.get(key) == edit.before.text and current and current.text == edit.after.text:
                shown[key] = edit.after.text
        notebook.set_outline(shown)
        self.are_known = True

    def rerun(self, applied: AppliedFix) -> None:
        self._is_rerunning = True
        try:
            self._session.reruns.run(applied)
        finally:
            self._is_rerunning = False
