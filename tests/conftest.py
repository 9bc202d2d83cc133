import textwrap
from itertools import count

import pytest

from tests.support.casebook import IMPORTS, run_all
from tests.support.kernel import fresh_kernel
from tests.support.machine import DEVICE
from tests.support.sampling import SEED

# These build wheels, start an editor, or train whole models with fastai and transformers.
SLOW_FILES = {"test_course.py", "test_install.py", "test_lessons.py", "test_real_models.py", "test_vscode.py"}


class Notebook:
    """Cells with ids, in a kernel that has the extension. It takes each fix's edits, as a front end would."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.cells = {}
        self._numbers = count()
        self.check, self.value = kernel.check, kernel.value

    def run(self, code, cell_id=None):
        cell_id = cell_id or f"cell-{next(self._numbers)}"
        self.cells[cell_id] = textwrap.dedent(code).strip("\n").replace("DEVICE", DEVICE)
        return self.kernel.run(self.cells[cell_id], cell_id)

    def ok(self, code, cell_id=None):
        run = self.run(code, cell_id)
        assert not run.error, run.error
        return run

    def fail(self, code, cell_id=None):
        assert self.run(code, cell_id).error, "the cell did not fail"
        return self.kernel.diagnosis()

    def try_fix(self, choice=""):
        fixes = self.kernel.diagnosis()["fixes"]
        run = self.kernel.run(f"%torchdevice fix {choice}", "click")
        if "Nothing was changed" not in run.error:
            self.take_edits(fixes, choice)
        return run

    def take_edits(self, fixes, choice):
        chosen = next(fix for fix in fixes if choice in ("", fix["id"]))
        self.cells |= {edit["cell_id"]: edit["source"] for edit in chosen["edits"] if edit["cell_id"]}

    def fix(self, choice=""):
        run = self.try_fix(choice)
        assert not run.error, run.error + run.text
        return run

    def undo(self):
        return self.kernel.run("%torchdevice undo", "click")

    @property
    def text(self):
        return "\n".join(self.cells.values())

    def assert_lasting(self, check="", rig=""):
        """Assert that Restart & Run All passes without the extension."""
        with fresh_kernel(rig=rig) as kernel:
            assert not run_all(kernel, [*self.cells.values(), check])


@pytest.fixture
def kernel():
    with fresh_kernel() as kernel:
        yield kernel


@pytest.fixture
def nb(kernel):
    kernel.check("%load_ext jupyter_torchdevice")
    notebook = Notebook(kernel)
    notebook.ok(f"{IMPORTS}device = torch.device('DEVICE')", "imports")
    return notebook


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"To draw the same sample of cases again, set TEST_SEED={SEED}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and keep on one worker a notebook's cells, and the browser tests with their server."""
    for item in items:
        if item.path.name in SLOW_FILES:
            item.add_marker(pytest.mark.slow)
        if item.path.suffix == ".ipynb" or item.path.parent.name == "browser":
            item.add_marker(pytest.mark.xdist_group(item.path.stem if item.path.suffix == ".ipynb" else "browser"))
