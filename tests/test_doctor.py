"""`doctor`, whose self-test is a real process. A `sitecustomize` gives that process its device, and its faults."""

import getpass
import os
import re
import sys

import pytest

from jupyter_torchdevice.hosts import doctor
from jupyter_torchdevice.hosts.cli.main import main
from tests.support.machine import DEVICE, REAL, setup_code

BUSY_MACHINE = 300  # seconds
simulated = pytest.mark.skipif(bool(REAL), reason="it needs a machine with no GPU")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Return a function that runs the command, with some code at the start of its self-test."""

    def run(start, time_limit=BUSY_MACHINE):
        (tmp_path / "sitecustomize.py").write_text(start)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(doctor, "TIME_LIMIT", time_limit)
        return main(["doctor"]), capsys.readouterr().out

    return run


def rows_of(output):
    """Return the report that ends the output, by the name of each row."""
    assert output.endswith("```\n")
    return dict(re.findall(r"(?m)^(.+?)  +(.+)$", output.split("```")[1]))


def test_the_magic_fixes_every_error_and_leaves_the_notebook_alone(nb, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(setup_code())
    nb.check(f"sys.path.insert(0, {str(tmp_path)!r})")
    nb.check(f"sys.modules['{doctor.__name__}'].TIME_LIMIT = {BUSY_MACHINE}")
    card = nb.fail("y = torch.ones(2, device=device) + torch.ones(2)")
    files = sorted(nb.kernel.folder.iterdir())
    output = nb.ok("%torchdevice doctor").text
    rows = rows_of(output)
    assert rows["PyTorch can use"].startswith(DEVICE)
    assert "NOT" not in output and "no error here" not in output, output
    assert rows["Missing operator"] == rows["File from absent device"] == "fixed"
    assert rows["Out of memory"] == "recognised"
    assert "/" not in output and getpass.getuser() not in output
    assert nb.kernel.diagnosis() == card and sorted(nb.kernel.folder.iterdir()) == files


@simulated
@pytest.mark.skipif(sys.platform != "linux", reason="the commands are those for Linux")
def test_a_cpu_only_build_beside_a_gpu_gets_its_install_command(run, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 550.54'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    status, output = run("import torch\ntorch.version.cuda = None")
    rows = rows_of(output)
    assert "is a CPU-only build" in output and "python -m pip install torch" in output
    assert (rows["GPUs found"], rows["PyTorch can use"]) == ("Tesla T4, driver 550.54", "the CPU only")
    assert (status, rows["Absent device"], rows["File from absent device"]) == (0, "fixed", "fixed")


@simulated
def test_a_new_wording_a_fix_that_fails_and_a_crash_are_reported_with_no_name_or_path(run, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    faults = """
import os
def fail(error):
    raise error
torch.Tensor.numpy = lambda *_: fail(TypeError("can't convert mps:0 device type tensor to numpy. Use Tensor.cpu()"))
torch.nn.utils.rnn.pack_padded_sequence = lambda *_: fail(OSError("Ada has no C:\\\\Users\\\\Ada Lovelace\\\\kernel"))
torch.Generator = lambda: os._exit(9)
"""
    status, output = run(setup_code() + faults)
    rows = rows_of(output)
    assert rows["CPU input to Linear"] == "fixed"
    assert rows["GPU tensor to NumPy"].startswith("NOT FIXED: TypeError: can't convert")
    assert rows["Lengths on the GPU"] == "NOT RECOGNISED: OSError: USER has no ..."
    assert (status, rows["CPU generator"]) == (1, "NOT TRIED") and "it ended with status 9" in output


def test_a_hang_ends_at_the_time_limit(run):
    status, output = run("import time\ntime.sleep(600)", time_limit=2)
    assert status == 1 and "it ran out of time" in output


def test_it_says_that_pytorch_is_missing(run):
    status, output = run("import sys\nsys.modules['torch'] = None")
    assert status == 1 and "PyTorch is not installed" in output and "System" in rows_of(output)
