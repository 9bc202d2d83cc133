"""Torch's tables agree with a sample of PyTorch's own catalogues of operators and modules."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sampling import SEED

ENTRIES = 120


def test_no_belief_about_an_operator_or_a_layer_is_wrong():
    pytest.importorskip("expecttest")
    command = [sys.executable, "-m", "tests.oracle.tables", "--sample", str(ENTRIES), "--seed", SEED]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr[-3000:]
    assert int(re.search(r"(\d+) of \d+ entries covered", done.stdout)[1]) > 0.8 * ENTRIES
