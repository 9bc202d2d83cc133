"""Finding a fix's cells, and going on after it, in a notebook that Run All did not finish."""

import re

from .cells import CALL, FIXED, MODEL, RESULT, SETUP
from .lab import PANEL, expect

TRAINS = "trainings = globals().get('trainings', 0) + 1"


def test_run_all_goes_on_after_each_fix(lab):
    # Behind eval, so that the first fix cannot see this fault coming.
    second = "(torch.ones(2, device=device) + eval('torch.ones(2)')).shape"
    lab.open(SETUP, MODEL, TRAINS, CALL, "print('fourth')", second, "print('sixth')", "print('seventh')")
    lab.run_all()
    lab.button("Move to CPU").wait_for()
    lab.run(3)  # people try again before they click
    lab.button().click()
    expect(lab.button("Continue with the 4 waiting cells")).to_be_visible()
    lab.button("Continue").scroll_into_view_if_needed()
    lab.screenshot("continue")
    lab.button("Continue").click()
    expect(lab.output(4)).to_contain_text("fourth")
    expect(lab.output(5)).to_contain_text("RuntimeError")

    lab.run(6)
    lab.add_cell("%torchdevice fix 2")  # the first fix would not call `eval` again
    lab.run(8)
    lab.button("Continue with the waiting cell").click()
    expect(lab.output(7)).to_contain_text("seventh")
    assert lab.value("trainings") == "1"
    expect(lab.button("Undo")).to_have_count(2)


def test_an_edited_cell_can_run_as_it_now_is(lab):
    def edit_and_click(index, text, notice):
        lab.button().wait_for()
        lab.page.evaluate(f"text => {PANEL}.model.cells.get({index}).sharedModel.setSource(text)", text)
        lab.button().click()
        expect(lab.output(2)).to_contain_text(notice)

    lab.open(SETUP, MODEL, CALL, "print('last')")
    lab.run_all()
    edit_and_click(2, f"{CALL}  # mine", "This cell has been edited")
    lab.button("Run the cell as it now is").click()
    expect(lab.cell(2).locator(".jp-InputPrompt")).to_have_text("[4]:")

    edit_and_click(1, f"{MODEL}\nbuilt = model", "run cell [2], then this cell")
    lab.button("Run the 2 cells as they now are").click()
    expect(lab.cell(2).locator(".jp-InputPrompt")).to_have_text("[6]:")

    edit_and_click(1, f"{FIXED}\nbuilt = model", "you edited in cell [5] take effect without running it")
    lab.button("as it now is").scroll_into_view_if_needed()
    lab.screenshot("edited")
    model = lab.value("id(built)")
    lab.button("Run the cell as it now is").click()
    expect(lab.output(2)).to_contain_text(RESULT)
    assert lab.value("id(model)") == model
    lab.button("Continue with the waiting cell").click()
    expect(lab.output(3)).to_contain_text("last")


def test_a_model_from_another_cell_follows_its_edited_class_and_can_still_be_fixed(lab):
    def edit_the_class(text, notice, caption, prompt):
        lab.button().wait_for()
        lab.page.evaluate(f"text => {PANEL}.model.cells.get(1).sharedModel.setSource(text)", text)
        lab.button().click()
        expect(lab.output(3)).to_contain_text(notice)
        lab.button(caption).click()
        expect(lab.cell(3).locator(".jp-InputPrompt")).to_have_text(prompt)

    definition, building = MODEL.rsplit("\n\n", 1)
    lab.open(SETUP, definition, building, CALL)
    lab.run_all()
    wider = definition.replace("nn.Linear(8, 1)", "nn.Linear(8, 2)")
    edit_the_class(wider, "makes model anew, so the weights trained so far are lost", "Run the 3 cells", "[7]:")
    model = lab.value("id(model)")
    edit_the_class(f"{wider}\nEPOCHS = 3", "run cell [5], then this cell", "Run the 2 cells", "[9]:")
    lab.button().click()
    expect(lab.output(3)).to_contain_text("torch.Size([4, 2])")
    assert lab.value("id(model)") == model


def test_a_link_opens_a_collapsed_heading_and_marks_the_lines(lab):
    from nbformat.v4 import new_markdown_cell

    lab.server.configure({"@jupyterlab/notebook-extension:tracker": {"windowingMode": "full"}})
    folded = new_markdown_cell("# Model", metadata={"jp-MarkdownHeadingCollapsed": True})
    filler = [f"step = {number}" + "\n" * 5 for number in range(30)]
    lab.open(SETUP, folded, MODEL, new_markdown_cell("# Use"), *filler, CALL)
    lab.run_all()
    lab.page.evaluate(f"{PANEL}.content.scrollToItem(34, 'end')")
    marked = lab.notebook.locator(".torchdevice-marked")
    lab.notebook.get_by_role("link", name="cell [2]").first.click()
    expect(marked).to_have_text([re.compile(rf"{name} = .*, 8\)$") for name in ("h0", "c0")])
    expect(marked.first).to_be_in_viewport()
    lab.screenshot("revealed")

    lab.page.evaluate(f"{PANEL}.content.scrollToItem(34, 'end')")
    lab.button().click()
    lab.notebook.locator(".torchdevice-receipt").get_by_role("link").click()
    expect(marked).to_have_text([re.compile(rf"{name} = .*x.device\)$") for name in ("h0", "c0")])
    expect(marked.first).to_be_in_viewport()


CARD = """\
from jupyter_torchdevice.hosts.ipython.extension import TorchDevice
from jupyter_torchdevice.model.program import Edit, Program
from jupyter_torchdevice.model.diagnosis import Diagnosis, Fix
extension = TorchDevice.active
cells = [cell for cell in extension.notebook.cells() if cell.text.startswith("x")]
def fix(name, call):
    edits = {cell: Edit(cell, cell.with_text(cell.text + call)) for cell in cells}
    return Fix(name, f"Call {call}", Program(cells, revisions=edits), button=name, rerun=None)
fixes = fix("Use the GPU", ".to(device)"), fix("Stay", ".cpu()")
diagnosis = Diagnosis("on-cpu", "The notebook runs on the CPU.", fixes=fixes, remarks=("Checked all 12 cells",))
extension.ledger.offer(diagnosis)
extension.frontend.show_card(diagnosis)"""


def test_a_card_with_no_error_shows_every_line_and_edits_cells_that_have_not_run(lab):
    below = [f"x{number} = torch.ones({number})" for number in range(10)]
    lab.open(SETUP, CARD, *below)
    # In one go, so that the kernel knows the cells only if they were left for it before it loaded.
    lab.select(2)
    lab.command("notebook:run-all-above")
    card = lab.notebook.get_by_role("group", name="Device report")
    expect(card).to_contain_text("Checked all 12 cells")
    lab.screenshot("report")
    for summary, line in (("another 6 lines in 3 cells", ".to(device)"), ("20 lines in 10 cells", ".cpu()")):
        expect(last := card.get_by_text(f"{below[-1]}{line}")).to_be_hidden()
        card.get_by_text(summary).click()
        expect(last).to_be_visible()
    lab.button("Use the GPU").click()
    lab.expect_source(11, f"{below[-1]}.to(device)")
    expect(lab.output(1)).to_contain_text("Applied")
    lab.button("Undo").click()
    lab.expect_source(11, below[-1])
    expect(lab.output(1)).not_to_contain_text("Applied")
