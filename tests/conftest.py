import textwrap
from itertools import count, cycle

import pytest

from tests.support.casebook import IMPORTS, run_all
from tests.support.kernel import fresh_kernel
from tests.support.machine import DEVICE
from tests.support.sampling import SEED, draw

# These build wheels, start an editor, train whole models, or run hundreds of generated programs.
SLOW_FILES = """test_any_sequence test_course test_install test_lessons test_oracle test_real_models test_small_programs
    test_tables test_vscode""".split()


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
    """Mark the slow tests and the sample. Keep on one worker a notebook's cells, and the browser tests."""
    turns = cycle(draw([(True, False), (False, True)]))
    for item in items:
        is_a_lesson = item.path.suffix == ".ipynb" and item.path.stem != "tour"
        if item.path.stem in SLOW_FILES or is_a_lesson:
            item.add_marker(pytest.mark.slow)
        is_in_jupyterlab = "lab" in getattr(item, "fixturenames", ())
        if (is_in_jupyterlab or item.get_closest_marker("alternating")) and not next(turns):
            item.add_marker(pytest.mark.unsampled)
        if item.path.suffix == ".ipynb" or item.path.parent.name == "browser":
            item.add_marker(pytest.mark.xdist_group(item.path.stem if item.path.suffix == ".ipynb" else "browser"))
