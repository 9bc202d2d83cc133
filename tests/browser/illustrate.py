"""Retake the pictures in docs/images: `python -m tests.browser.illustrate`."""

import tempfile
from pathlib import Path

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


def photograph(lab, cell, name, theme):
    if lab.page.locator("body").get_attribute("data-jp-theme-name") != f"JupyterLab {theme}":
        lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
    lab.select(cell - 1)
    lab.page.wait_for_timeout(1500)  # for the fades
    lab.cell(cell).screenshot(path=IMAGES / name)


def main():
    with (
        tempfile.TemporaryDirectory(prefix="demo") as home,
        serve(Path(home)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        lab = Lab(browser.new_page(viewport={"width": 1160, "height": 1300}, device_scale_factor=1.5), server)
        server.configure({})
        lab.open(f"{SETUP}\n%xmode Minimal", MODEL, CALL, OBJECTS, "%torchdevice", app="notebook")
        lab.run(0, 1, 2)
        expect(lab.button()).to_be_visible()
        photograph(lab, 2, "card.png", "Light")
        photograph(lab, 2, "card-dark.png", "Dark")
        lab.run(3, 4)
        photograph(lab, 4, "map.png", "Light")


if __name__ == "__main__":
    main()
