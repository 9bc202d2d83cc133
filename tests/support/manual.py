"""Read the steps that a page of the manual tells its reader to take, and take them in a kernel.

A step is a block of Python, a block of diff, or a comment that the reader does not see:

    <!-- fails -->          the next block raises, and gets a card
    <!-- gives: TEXT -->    the next block's result is this
    <!-- not run yet -->    the next block is in the notebook, and the reader does not run it
    <!-- click: CAPTION --> the reader clicks the card's first button, or Undo
    <!-- run again -->      the reader runs the failed cell again
"""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIRST_STEPS = ROOT / "docs/first-steps.md"
_STEP = re.compile(
    r"(?:<!-- (?P<note>[^\n]*) -->\n)?```(?P<language>\w+)\n(?P<block>.*?)\n```"
    r"|<!-- (?P<action>click|run again):? ?(?P<caption>[^\n]*) -->",
    re.DOTALL,
)


class Step(NamedTuple):
    kind: str  # a block's language, or else `click` or `run again`
    text: str
    note: str = ""


def steps_of(page):
    return [
        Step(found["language"] or found["action"], found["block"] or found["caption"], found["note"] or "")
        for found in _STEP.finditer(page.read_text("utf-8"))
    ]


class Reader:
    """Follows a page in a kernel, and takes each fix's edits as a front end would. A magic stands in for a click."""

    def __init__(self, kernel):
        self.kernel, self.cells = kernel, {}
        self._before_the_fix, self._failed = {}, None

    def follow(self, steps):
        for step in steps:
            if step.kind == "python":
                self._add_cell(step.text, step.note)
            elif step.kind == "click":
                self._click(step.text)
            elif step.kind == "run again":
                assert self.kernel.run(self.cells[self._failed], self._failed).error
            elif step.kind == "diff":
                self._expect(step.text)

    def _add_cell(self, source, note):
        self.cells[cell_id := f"cell-{len(self.cells)}"] = source
        self.kernel.save(self.cells.values())
        if note == "not run yet":
            return
        run = self.kernel.run(source, cell_id)
        if note == "fails":
            assert run.error and self.kernel.diagnosis(), source
            self._failed = cell_id
        else:
            assert not run.error, f"{source}\n{run.error}"
        if note.startswith("gives: "):
            assert run.text == note.removeprefix("gives: ")

    def _click(self, caption):
        if caption == "Undo":
            command, self.cells = "undo", self._before_the_fix
        else:
            fix = self.kernel.diagnosis()["fixes"][0]
            assert fix["button"] == caption
            command, self._before_the_fix = "fix", self.cells
            # The kernel knows no id for the cell that loaded the extension.
            self.cells = self.cells | {edit["cell_id"] or "cell-0": edit["source"] for edit in fix["edits"]}
        run = self.kernel.run(f"%torchdevice {command}", "click")
        assert not run.error and "There is nothing" not in run.text, run.error + run.text

    def _expect(self, diff):
        """Assert that the notebook has the added lines, and none of the removed ones."""
        text = "\n".join(self.cells.values())
        lines = {line.strip() for line in text.splitlines()}
        for line in diff.splitlines():
            assert (line[1:].strip() in lines) == line.startswith("+"), f"{line}\n\n{text}"
