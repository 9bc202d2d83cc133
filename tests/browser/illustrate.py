"""Retake the pictures in docs/images: `python -m tests.browser.illustrate [SCENE...]`."""

import re
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from tests.support.manual import ROOT, steps_of

from .cells import CALL, MODEL, SETUP
from .conftest import CHROMIUM, OFFLINE
from .lab import TIMEOUT, Lab, expect
from .server import serve

IMAGES = ROOT / "docs/images"
OBJECTS = """\
from collections import OrderedDict
model = nn.Sequential(OrderedDict(body=nn.Linear(4096, 8192).to(device), fc=nn.Linear(8192, 1000)))
features = torch.zeros(20_000, 4096, device=device)
batch = {"x": features[:64], "y": torch.zeros(64)}
images = torch.zeros(600, 3, 224, 224)
host_device.leave_free(3 * 2**29)"""
POINTER = [(0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12)]


def settle(lab):
    lab.page.wait_for_timeout(1500)  # for the fades


def photograph(lab, cell, name):
    lab.select(0)
    settle(lab)
    lab.cell(cell).screenshot(path=IMAGES / name)


def open_page(lab, name):
    """Open a notebook with the cells of a page of the manual, and with short tracebacks."""
    lab.open(*(step.text for step in steps_of(ROOT / f"docs/{name}.md") if step.kind == "python"))
    lab.command("application:toggle-left-area")
    lab.value("get_ipython().InteractiveTB.set_mode('Minimal')")


def film(lab, name):
    """The click, as screenshots with a pointer drawn on them."""
    top, bottom = (lab.cell(index).bounding_box() for index in (1, 3))
    clip = top | {"height": bottom["y"] + bottom["height"] - top["y"]}
    frames = []

    def shoot():
        settle(lab)
        return Image.open(BytesIO(lab.page.screenshot(clip=clip, scale="css"))).convert("RGB")

    def hold(picture, at, milliseconds):
        frame = picture.copy()
        ImageDraw.Draw(frame).polygon([(at[0] + x, at[1] + y) for x, y in POINTER], fill="black", outline="white")
        frames.append((frame, milliseconds))

    at = clip["width"] * 0.7, clip["height"] * 0.6
    for caption, result in (("Fix and re-run", lab.button("Undo")), ("Continue", lab.output(3))):
        box, picture = lab.button(caption).bounding_box(), shoot()
        start, at = at, (box["x"] + box["width"] * 0.7 - clip["x"], box["y"] + box["height"] / 2 - clip["y"])
        hold(picture, start, 2500)
        for step in range(1, 13):
            eased = 1 - (1 - step / 12) ** 2
            hold(picture, [a + (b - a) * eased for a, b in zip(start, at, strict=True)], 50 if step < 12 else 500)
        lab.button(caption).click()
        expect(result).to_contain_text(re.compile("."))
    hold(shoot(), at, 3000)
    pictures, durations = zip(*frames, strict=True)
    pictures[0].save(IMAGES / name, save_all=True, append_images=pictures[1:], duration=durations, loop=0)


def first_steps(lab):
    open_page(lab, "first-steps")
    lab.run(0, 1, 2)
    expect(lab.button()).to_be_visible()
    photograph(lab, 2, "card.png")
    lab.button().click()
    expect(lab.button("Undo")).to_be_visible()
    photograph(lab, 2, "fixed.png")
    lab.button("Undo").click()
    expect(lab.output(2)).to_contain_text("Undone")
    photograph(lab, 2, "undone.png")
    lab.run(3, 2)
    lab.button().click()
    expect(lab.button("Undo")).to_be_visible()
    lab.run(4, 5)
    expect(lab.button("Use the GPU")).to_be_visible()
    photograph(lab, 5, "use-the-gpu.png")
    lab.button("Use the GPU").click()
    expect(lab.output(5)).to_contain_text("Applied")
    lab.run(6)
    expect(lab.output(6)).to_contain_text("False")
    lab.command("notebook:clear-all-cell-outputs")  # for a calm background
    lab.indicator.click()
    settle(lab)
    top, size = lab.popup.bounding_box()["y"] - 12, lab.page.viewport_size
    lab.page.screenshot(path=IMAGES / "status-bar.png", clip=size | {"x": 0, "y": top, "height": size["height"] - top})


def check_card(lab):
    open_page(lab, "check")
    lab.run(0, 2)
    expect(lab.button("Fix")).to_be_visible()
    photograph(lab, 2, "check.png")


def click_and_map(lab):
    lab.open(f"{SETUP}\n%xmode Minimal", MODEL, CALL, "model(x).device", app="notebook")
    lab.page.add_style_tag(content=".jp-WindowedPanel-viewport { min-height: 100vh }")
    lab.run_all()
    expect(lab.button()).to_be_visible()
    lab.select(0)
    film(lab, "click.gif")
    for source in (OBJECTS, "%torchdevice"):
        lab.add_cell(source)
    lab.run(4, 5)
    photograph(lab, 5, "map.png")


def main():
    scenes = {scene.__name__: scene for scene in (first_steps, check_card, click_and_map)}
    with (
        tempfile.TemporaryDirectory(prefix="demo") as home,
        serve(Path(home)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        context = browser.new_context(viewport={"width": 1060, "height": 1300}, device_scale_factor=1.5)
        context.set_default_timeout(TIMEOUT)
        server.configure({})
        for name in sys.argv[1:] or scenes:
            with context.new_page() as page:
                scenes[name](Lab(page, server))


if __name__ == "__main__":
    main()
