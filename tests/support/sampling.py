"""The part of a long list of tests that a quick run takes. It changes with each commit, so that all get their turn."""

import os
import random
import subprocess
from pathlib import Path

import pytest


def _commit():
    try:
        return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=Path(__file__).parent, text=True)[:8]
    except (OSError, subprocess.CalledProcessError):
        return "no-commit"


SEED = os.environ.get("TEST_SEED") or _commit()


def draw(choices):
    """Pick one of the choices, the same in every worker."""
    return random.Random(f"{SEED} {len(choices)}").choice(choices)


def parameters(values, sample):
    """Wrap values for `parametrize`, and mark those that are not in the sample as `unsampled`."""
    return [pytest.param(value, marks=[] if value in sample else pytest.mark.unsampled) for value in values]
