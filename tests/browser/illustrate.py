"""Retake the pictures in docs/images: `python -m tests.browser.illustrate`."""

import re
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from .cells import CALL, MODEL, SETUP
from .conftest import CHROMIUM, OFFLINE
from .lab import Lab, expect
from .server import serve

IMAGES = Path(__file__).parents[2] / "docs/images"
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


def photograph(lab, cell, name, theme):
    lab.use_theme(theme)
    lab.select(cell - 1)
    settle(lab)
    lab.cell(cell).screenshot(path=IMAGES / name)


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


def main():
    with (
        tempfile.TemporaryDirectory(prefix="demo") as home,
        serve(Path(home)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        lab = Lab(browser.new_page(viewport={"width": 1060, "height": 1300}, device_scale_factor=1.5), server)
        server.configure({})
        lab.open(f"{SETUP}\n%xmode Minimal", MODEL, CALL, "model(x).device", app="notebook")
        lab.page.add_style_tag(content=".jp-WindowedPanel-viewport { min-height: 100vh }")
        lab.run_all()
        expect(lab.button()).to_be_visible()
        photograph(lab, 2, "card-dark.png", "Dark")
        photograph(lab, 2, "card.png", "Light")
        lab.select(0)
        film(lab, "click.gif")
        for source in (OBJECTS, "%torchdevice"):
            lab.add_cell(source)
        lab.run(4, 5)
        photograph(lab, 5, "map.png", "Light")


if __name__ == "__main__":
    main()
