"""VS Code, with our extension. scripts/test-vscode installs what these need."""

import pytest

from tests.support.machine import DEVICE

from . import vscode
from .cells import BUSY, CALL, CROWDED, FIXED, MODEL, RESULT, SETUP, TRAIN_BRIEFLY
from .lab import expect

if not vscode.CODE_SERVER:
    pytest.skip("needs code-server on PATH", allow_module_level=True)

BRIEF = f"%xmode Minimal\n{SETUP}"  # VS Code draws only what is in sight
LINES = "cell => { const text = new Range(); text.selectNodeContents(cell); return text.getClientRects().length }"


@pytest.fixture(scope="module")
def window(context, server, tmp_path_factory):
    with vscode.serve(tmp_path_factory.mktemp("vscode"), server) as address, context.new_page() as page:
        yield vscode.VSCode(page, address, server)


@pytest.fixture
def code(window, request):
    window.reset()
    yield window
    window.screenshots(request.node.name)
    assert not (log := window.root / "failures.log").exists(), log.read_text()[-3000:]


def test_a_click_edits_the_cells_reruns_in_place_and_can_be_undone(code):
    code.open(BRIEF, MODEL, CALL, "later = ")
    code.type_at_end(3, "model(torch.ones(1, 5, 3))")  # neither saved nor run
    code.run_all()
    expect(code.button()).to_be_visible()
    expect(code.outputs).not_to_contain_text("install-vscode")
    code.screenshots("vscode-card")
    code.button().dblclick()
    expect(code.outputs).to_contain_text(RESULT)
    expect(code.outputs).not_to_contain_text("RuntimeError")
    expect(code.cell(2).locator(".codicon-notebook-state-success")).to_be_visible()
    code.expect_sources({1: FIXED, 2: CALL, 3: "later = model(torch.ones(1, 5, 3, device=device))"})
    code.button("Undo").press("Enter")
    expect(code.outputs).to_contain_text("Undone")
    code.expect_sources({1: MODEL, 3: "later = model(torch.ones(1, 5, 3))"})

    code.run(2)
    expect(code.button()).to_be_visible()
    code.command("Jupyter: Restart Kernel")
    expect(code.outputs).to_contain_text("This card is no longer live")
    expect(code.indicator).to_have_count(0)


def test_a_click_waits_spares_what_was_typed_and_its_rerun_can_be_interrupted(code):
    endless = "torch.ones(2) + torch.ones(2, device=device)\nprint('endless' * 2)\nwhile True: time.sleep(0.05)"
    code.open(f"{BRIEF}\nimport time", endless, f"print('busy' * 2)\n{BUSY}")
    code.run_all()
    expect(code.button()).to_be_visible()
    code.run(2)
    expect(code.outputs).to_contain_text("busybusy")
    code.button().click()
    expect(code.outputs).to_contain_text("Waiting for the kernel")
    code.type_at_end(1, " # mine")
    code.expect_sources({1: f"{endless} # mine"})
    (code.root / "go").touch()
    expect(code.outputs).to_contain_text("Nothing was changed")
    code.expect_sources({1: f"{endless} # mine"})

    code.button("Run the cell as it now is").click()
    expect(code.outputs).not_to_contain_text("Nothing was changed")
    code.button().click()
    expect(code.outputs).to_contain_text("endlessendless")
    code.notebook.get_by_role("button", name="Interrupt", exact=True).click()
    expect(code.outputs).to_contain_text("KeyboardInterrupt")
    expect(code.button("Undo")).to_be_visible()


def test_the_status_bar_opens_the_map_and_the_magic_edits_cells_too(code):
    code.open(BRIEF, MODEL, CALL, "%torchdevice fix")
    code.run_all()
    expect(code.indicator).to_contain_text(f"{DEVICE}:0 · ")
    code.run(3)
    expect(code.outputs).to_contain_text(RESULT)
    code.expect_sources({1: FIXED})
    code.indicator.click()
    shown = code.webview("torchdevice").get_by_role("group", name="Device map")
    expect(shown).to_contain_text("Forecaster")
    for theme, is_light_text in (("dark", True), ("light", False)):
        code.page.emulate_media(color_scheme=theme)
        for target in (shown, code.outputs.get_by_role("group", name="Applied fix")):
            expect(target).to_have_css("color", vscode.LIGHT if is_light_text else vscode.DARK)


def test_continue_runs_the_cells_that_the_error_kept_from_running(code):
    model, call = "model = nn.Linear(3, 1).to(device)", "model(torch.ones(3))"
    code.open(BRIEF, model, call, "print('fourth' * 2)", "print('fifth' * 2)", "print('sixth' * 2)")
    code.run_all()
    expect(code.button()).to_be_visible()
    code.run(3)
    expect(code.outputs).to_contain_text("fourthfourth")
    code.button().click()
    code.button("Continue with the 2 waiting cells").click()
    expect(code.outputs).to_contain_text("fifthfifth")
    expect(code.outputs).to_contain_text("sixthsixth")


def test_the_cpu_warning_can_be_read_and_dismissed_and_leads_to_the_gpu(code):
    code.open(BRIEF, CROWDED, TRAIN_BRIEFLY)
    code.run_all()
    notice = code.page.locator(".notification-toast", has_text="cpu_classifier has been training on the CPU")
    expect(notice.get_by_role("button", name="Dismiss")).to_be_visible()
    expect(code.indicator).to_have_text("Training on the CPU")
    code.screenshots("vscode-warning")
    notice.get_by_role("button", name="Use the GPU").click()
    expect(code.button("Use the GPU")).to_be_visible()

    code.page.set_viewport_size({"width": 1000, "height": 700})
    code.indicator.click()
    shown = code.webview("torchdevice")
    expect(shown.get_by_role("link", name="Use the GPU")).to_be_in_viewport(ratio=1)
    expect(shown.get_by_text("36 B", exact=True).first).to_be_in_viewport(ratio=1)
    for word in ("activations_10", "Sequential"):
        assert shown.get_by_text(word, exact=True).evaluate(LINES) == 1
    code.screenshots("vscode-map")
    shown.get_by_role("link", name="Dismiss").click()
    expect(code.indicator).to_contain_text("cpu · ")
    expect(shown.locator("body")).not_to_contain_text("has been training")
