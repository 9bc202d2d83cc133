"""Cells that several tests share."""

from tests.support.machine import DEVICE

LOAD = "%load_ext jupyter_torchdevice"
SETUP = f'{LOAD}\nimport torch\nfrom torch import nn\n\ndevice = torch.device("{DEVICE}")'
MODEL = """\
class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 8, batch_first=True)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        h0 = torch.zeros(1, x.size(0), 8)
        c0 = torch.zeros(1, x.size(0), 8)
        out, _ = self.lstm(x, (h0, c0))
        return self.head(out[:, -1])

model = Forecaster().to(device)"""
FIXED = MODEL.replace("x.size(0), 8)", "x.size(0), 8, device=x.device)")
CALL = "x = torch.randn(4, 5, 3, device=device)\nmodel(x).shape"
RESULT = "torch.Size([4, 1])"
# A model on the CPU, and a map with 20 rows for each device.
CROWDED = """\
cpu_classifier = nn.Sequential(nn.Linear(500, 500))
for number in range(20):
    globals()[f"activations_{number}"] = torch.ones(9, device=device)
    globals()[f"labels_{number}"] = torch.ones(9)"""
TRAIN_BRIEFLY = """\
%config TorchDevice.cpu_warning_seconds = 0.01
import time
end = time.monotonic() + 4
while time.monotonic() < end:
    cpu_classifier(cpu_classifier(torch.ones(500, 500))).sum().backward()"""
# Runs until `Lab.let_go`.
BUSY = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nos.remove('go')"


# Notes the thread of each run that gets past the error.
COUNTED = """\
x = torch.randn(4, 5, 3, device=device)
shape = model(x).shape
runs = [*globals().get("runs", []), __import__("threading").current_thread().name]
shape"""
