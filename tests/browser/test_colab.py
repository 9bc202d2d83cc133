"""Our outputs in a page that offers what Colab's does: a frame for each cell, and `invokeFunction`."""

import pytest

from tests.support.colab import RIG, Colab
from tests.support.kernel import fresh_kernel

from .cells import CALL, FIXED, MODEL, RESULT, SETUP
from .lab import Lab, expect

PAGE = """\
<body style="color-scheme: light dark; background: Canvas; color: CanvasText; font-family: sans-serif"></body>
<script>
  const draw = outputs => outputs.forEach((html, index) => {
    const node = document.body.children[index + 1] ?? document.body.appendChild(document.createElement('div'));
    if (node.drawn !== html) node.innerHTML = node.drawn = html;
  });
  const invokeFunction = async (name, args) => {
    const [answer, outputs] = await invoke(name, args);
    draw(outputs);
    if (answer.status !== 'ok') throw answer;
    return answer;
  };
  const google = { colab: { kernel: { invokeFunction } } };
</script>"""


@pytest.fixture
def colab(browser):
    with fresh_kernel(rig=RIG) as kernel:
        yield Colab(kernel)


def test_a_click_reruns_and_copy_gives_the_cell(colab, context):
    def outputs():
        return [output["html"] for output in colab.outputs["call"]]

    def show():
        page.goto("about:blank")
        page.set_content(PAGE)
        page.evaluate("outputs => draw(outputs)", outputs())

    for key, text in {"setup": SETUP, "model": MODEL, "call": CALL}.items():
        colab.run(key, text)
    with context.new_page() as page:
        page.expose_function("invoke", lambda name, arguments: [colab.invoke("call", name, arguments), outputs()])
        show()
        page.get_by_role("button", name="Fix and re-run").dblclick()
        expect(page.get_by_text(RESULT)).to_have_count(1)
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_text("Copied")).to_be_visible()
        for theme in ("dark", "light"):
            page.emulate_media(color_scheme=theme)
            Lab(page, None).screenshot(f"colab-{theme}")
        page.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
        page.keyboard.press("ControlOrMeta+v")
        expect(page.locator("body > textarea")).to_have_value(FIXED)

        colab.run("unload", "%unload_ext jupyter_torchdevice")
        show()
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_text("This fix can no longer be undone")).to_be_visible()
