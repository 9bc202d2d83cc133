"""The tour and lesson 6 as they are shipped, clicked through as a new user would."""

import shutil
from pathlib import Path

import pytest

from tests.support.machine import DEVICE

from .lab import PANEL, expect

ROOT = Path(__file__).parents[2]
HOME = "next({}.parameters()).device.type"


@pytest.fixture(autouse=True)
def lessons(lab):
    """A copy of the folder, with the simulated device where `practice` looks for it. No click may edit that module."""
    folder = lab.server.root / "nbs"
    shutil.copytree(ROOT / "nbs", folder, dirs_exist_ok=True)
    if not (lab.server.root / "tests").exists():
        (lab.server.root / "tests").symlink_to(ROOT / "tests")
    yield
    assert (folder / "practice.py").read_bytes() == (ROOT / "nbs/practice.py").read_bytes()


def code_cells(lab):
    cells = lab.page.evaluate(f"{PANEL}.model.sharedModel.cells.map(cell => [cell.cell_type, cell.getSource()])")
    return {index: source for index, (sort, source) in enumerate(cells) if sort == "code"}


def has_failed(lab, index):
    outputs = lab.page.evaluate(f"{PANEL}.model.cells.get({index}).sharedModel.getOutputs()")
    return any(output["output_type"] == "error" for output in outputs)


def click_through(lab, name):
    """Run each cell, and click the first button under each error and on the GPU card. Return the number of clicks."""
    lab.visit(f"nbs/{name}.ipynb")
    clicks = 0
    for index, source in code_cells(lab).items():
        lab.run(index)
        if (is_asked := source == "%torchdevice gpu") or has_failed(lab, index):
            button = lab.cell(index).get_by_role("button", name="Use the GPU" if is_asked else "re-run").first
            button.scroll_into_view_if_needed()
            lab.screenshot(f"{name}-{index}")
            button.click()
            expect(lab.output(index)).to_contain_text("Applied")
            lab.wait_for_kernel()
            assert not has_failed(lab, index), source
            clicks += 1
    return clicks


def restart_and_run_all(lab):
    lab.restart()
    lab.wait_for_kernel()
    lab.run_all()
    assert not [source for index, source in code_cells(lab).items() if has_failed(lab, index)]


def test_the_tour(lab):
    assert click_through(lab, "tour") == 4
    cells = code_cells(lab)
    assert "theirs = Forecaster().to(device)\ntheirs.load_state_dict(weights)" in cells.values()
    undo = next(index for index, source in cells.items() if source == "%torchdevice undo")
    lab.page.evaluate(f"{PANEL}.model.sharedModel.deleteCell({undo})")
    restart_and_run_all(lab)
    assert lab.value(f"{HOME.format('model')}, {HOME.format('theirs')}") == repr((DEVICE, DEVICE))


def test_using_the_gpu(lab):
    assert click_through(lab, "6_use_the_gpu") == 1
    assert "practice._" not in "".join(code_cells(lab).values())
    restart_and_run_all(lab)
    assert lab.value(HOME.format("model")) == repr(DEVICE)
