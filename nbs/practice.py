"""What the notebooks share: a device to practise on, and small data that needs no download."""

import functools
import importlib.util
import tempfile
from pathlib import Path
from types import ModuleType
from unittest import mock

import numpy as np
import torch

_HOST_DEVICE = Path(__file__).resolve().parents[1] / "tests" / "support" / "host_device.py"
_REAL = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
_scratch = tempfile.TemporaryDirectory(prefix="torchdevice-")


@functools.cache
def _simulator() -> ModuleType | None:
    """The host device, installed as mps; None where there is a real accelerator, or it cannot be built."""
    if _REAL:
        return None
    print("This machine has no accelerator. Looking for a simulated one, which takes a minute to build the first time.")
    try:
        spec = importlib.util.spec_from_file_location("host_device", _HOST_DEVICE)
        spec.loader.exec_module(host_device := importlib.util.module_from_spec(spec))
        host_device.install("mps")
    except Exception as error:  # a missing compiler, ninja or header each raises something else
        print(f"It cannot be built here ({type(error).__name__}): it needs Linux, a C++ compiler and a recent PyTorch.")
        return None
    return host_device


def device() -> torch.device:
    """The real accelerator, else a simulated one, else the CPU. Call it before importing fastai."""
    if _REAL:
        print(f"Using this machine's {_REAL} device.")
    elif _simulator():
        torch.set_num_threads(1)  # the work is too small to share out
        print("Using a simulated mps device. It fails as a Mac's GPU does, and is no faster than the CPU.")
    else:
        print("Using the CPU alone. Cells that need a second device to go wrong will simply run.")
    return torch.device(_REAL or ("mps" if _simulator() else "cpu"))


def cap_memory(megabytes: int) -> None:
    """Let this process have only so much more of the device, so that running out harms nothing else."""
    room = megabytes * 2**20
    if _REAL == "cuda":
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + room) / total)
    elif _REAL == "mps":
        total = torch.mps.recommended_max_memory()
        torch.mps.set_per_process_memory_fraction((torch.mps.driver_allocated_memory() + room) / total)
    elif host_device := _simulator():
        host_device.leave_free(room)


def save_like_old_pytorch() -> None:
    """Make the simulated device unable to save its tensors, as mps was in PyTorch 1.12. A real one is left alone."""
    if host_device := _simulator():
        host_device.forget_how_to_save()


def folder() -> Path:
    """A folder that is deleted when the kernel stops."""
    return Path(_scratch.name)


def file_from_a_server(state: object) -> Path:
    """A file that holds `state` as the eighth GPU of a server would have saved it."""
    path = folder() / "from_a_server.pt"
    with mock.patch("torch.serialization.location_tag", lambda storage: "cuda:7"):
        torch.save(state, path)
    return path


def fruit_photos(each: int, size: int) -> Path:
    """Draw limes and plums, in one folder for each."""
    from PIL import Image, ImageDraw

    random, root = np.random.default_rng(0), folder() / "fruit"
    for name, colour in {"lime": (110, 200, 50), "plum": (120, 40, 130)}.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            photo = Image.fromarray(random.integers(200, 256, (size, size, 3), dtype=np.uint8))
            left, top = random.uniform(0.05, 0.3, 2) * size
            shade = tuple(int(part) for part in colour + random.integers(-30, 30, 3))
            ImageDraw.Draw(photo).ellipse((left, top, left + 0.65 * size, top + 0.65 * size), shade)
            photo.save(root / name / f"{number}.png")
    return root


def commutes(days: int = 400):
    """A table of days: the weather, the distance to go, and whether someone cycled."""
    import pandas as pd

    random = np.random.default_rng(0)
    weather = random.choice(["sun", "cloud", "rain"], days)
    km, celsius = random.uniform(1, 20, days).round(1), random.normal(14, 7, days).round(1)
    keenness = 9 - km - 8 * (weather == "rain") + celsius / 4 + random.normal(0, 0.5, days)
    return pd.DataFrame({"weather": weather, "km": km, "celsius": celsius, "cycled": (keenness > 0).astype(int)})


def ratings(readers: int = 40, books: int = 20):
    """A table of readers' marks for books, from 1 to 5. Each reader likes one of two genres."""
    import pandas as pd

    random = np.random.default_rng(0)
    rows = [
        (f"reader {reader}", f"{('mystery', 'romance')[book % 2]} {book}", 4.5 - 3 * ((reader + book) % 2))
        for reader in range(readers)
        for book in range(books)
    ]
    table = pd.DataFrame(rows, columns=["reader", "book", "rating"])
    return table.assign(rating=table.rating + random.choice([-0.5, 0.5], len(table)))
