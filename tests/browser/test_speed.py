"""The cards of `compare` and `profile`, in both themes."""

from .cells import SETUP
from .lab import expect

OBJECTS = """\
import time

class Faulty(nn.Module):
    def forward(self, x):
        return x if x.is_cpu else x * 1.5

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        time.sleep(0.02)
        return torch.ones(256)

model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 2)).to(device)
faulty, x = nn.Sequential(model, Faulty()), torch.ones(64, 256)"""
TRAINING = """\
%%torchdevice profile
if simulator := __import__("sys").modules.get("host_device"):
    simulator.delay(copies=0.015, reads=0.03)
for batch in torch.utils.data.DataLoader(Slow(), batch_size=4):
    loss = model(batch.to(device)).sum()
    value = loss.item()
    time.sleep(0.01)"""


def test_the_bars_are_drawn_and_a_line_leads_to_its_cell(lab):
    lab.open(SETUP, OBJECTS, "%torchdevice compare model(x)", "%torchdevice compare faulty(x)", TRAINING)
    lab.run_all()
    expect(lab.output(2)).to_contain_text("gives the same numbers")
    expect(lab.output(2)).not_to_contain_text("Timing")
    expect(lab.output(3)).to_contain_text("gives other numbers in faulty.1")
    expect(lab.output(4)).to_contain_text("of it waiting for data")
    assert lab.output(4).locator(".torchdevice-bar").bounding_box()["width"] > 300
    for theme in ("Dark", "Light"):
        lab.use_theme(theme)
        for index, name in enumerate(("compare", "compare-differs", "profile"), 2):
            lab.screenshot(f"{name}-{theme.lower()}", lab.cell(index))
    lab.output(4).locator("a.torchdevice-link").first.click()
    expect(lab.marked(4)).to_contain_text("for batch in")
