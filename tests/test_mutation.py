"""A sample of the mutation test. `python -m tests.mutation` runs all of it."""

import os

import pytest

from tests.mutation.faults import load_faults, sample
from tests.mutation.trial import attempt

# This seed draws every mutation, and fastai. CI has time for fewer.
FAULTS = sample(load_faults(), size=16, seed=116)[:: 3 if os.environ.get("CI") == "true" else 1]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.id)
def test_clicking_mends_the_notebook_for_good(fault):
    if fault.original.missing:
        pytest.skip(f"needs {', '.join(fault.original.missing)}")
    trial = attempt(fault)
    if not trial.counts:
        pytest.skip("raises no device error")
    assert not {mark: why for mark, why in trial.marks.items() if why and mark != "once"}
