"""States of real hardware that the host device lacks, set up by replacing what PyTorch would report."""

import shutil
import subprocess
import sys
from pathlib import Path

import IPython
import pytest

from tests.conftest import Notebook
from tests.support.kernel import fresh_kernel
from tests.support.machine import REAL

pytestmark = pytest.mark.skipif(bool(REAL), reason="this machine's own GPU would answer")
CUBLAS = "raise RuntimeError('CUDA error: CUBLAS_STATUS_{} when calling cublasCreate(handle)')"
STARTED = """
    torch.cuda.is_initialized = lambda: True
    torch.cuda.current_device = lambda: 0
    torch.cuda.memory_reserved = lambda device: 2**30
"""


@pytest.fixture
def nb():
    with fresh_kernel("cpu") as kernel:
        kernel.check("%load_ext jupyter_torchdevice")
        yield Notebook(kernel)


def test_a_gpu_whose_driver_is_broken_is_not_counted(nb):
    nb.ok("torch.cuda.device_count = lambda: 1\ndevice = 'cuda'")
    found = nb.fail("x = torch.ones(1, device=device)")
    assert "driver does not start" in found["explanation"] and found["summary"].endswith("is cpu.")
    nb.fix()
    assert nb.value("x.device.type") == "cpu"


def test_the_macos_version_is_the_one_that_pytorch_asks_for(nb):
    found = nb.fail("raise RuntimeError('The MPS backend is supported on macOS 15.1+.')")
    assert "macOS 15.1 or later" in found["explanation"]


def test_cublas_is_short_of_memory_only_if_the_gpu_is(nb):
    nb.ok(STARTED)
    for free, kind in ((2**20, "out-of-memory"), (2**33, "fatal")):
        nb.ok(f"torch.cuda.mem_get_info = lambda device=None: ({free}, 2**34)")
        assert [nb.fail(CUBLAS.format(status))["kind"] for status in ("ALLOC_FAILED", "NOT_INITIALIZED")] == [kind] * 2
    assert nb.fail(CUBLAS.format("EXECUTION_FAILED")) is None
    nb.ok("""
        def broken(device=None): raise RuntimeError("CUDA error: device-side assert triggered")
        torch.cuda.mem_get_info = broken
    """)
    assert "A check failed" in nb.fail(CUBLAS.format("EXECUTION_FAILED"))["summary"]


def test_the_map_tells_this_kernels_memory_from_that_of_others(nb):
    nb.ok(STARTED)
    nb.ok("torch.cuda.device_count = torch.cuda.is_available = lambda: 1")
    nb.ok("torch.cuda.mem_get_info = lambda device=None: (2**30, 2**34)")
    memory = nb.value("__import__('jupyter_torchdevice').device_map().to_dict()")["memory"]["cuda:0"]
    assert (memory["used"], memory["others"]) == (2**30, 14 * 2**30)
    assert "other processes" in nb.ok("%torchdevice").text


def test_a_library_is_installed_wherever_it_is_and_the_users_project_is_not(tmp_path):
    shutil.copytree(Path(IPython.__file__).parent, tmp_path / "IPython")
    (tmp_path / "tool-1.dist-info").mkdir()
    (tmp_path / "tool-1.dist-info/RECORD").write_text("tool/core.py,,\n")
    files = [str(tmp_path / name) for name in ("IPython/core/interactiveshell.py", "tool/core.py", "mine/train.py")]
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import IPython\n"
    code += f"from jupyter_torchdevice.source.files import is_installed; print(*map(is_installed, {files}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "True", "False"]
