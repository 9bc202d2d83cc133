"""A sample of the mutation test. `python -m tests.mutation` runs all of it."""

import pytest

from tests.mutation.faults import load_faults, sample
from tests.mutation.trial import attempt
from tests.support.sampling import parameters

# This seed draws every mutation, and fastai. A quick run has time for a third.
FAULTS = sample(load_faults(), size=16, seed=116)


@pytest.mark.parametrize("fault", parameters(FAULTS, FAULTS[::3]), ids=lambda fault: fault.id)
def test_clicking_fixes_the_notebook_for_good(fault):
    if fault.original.missing:
        pytest.skip(f"needs {', '.join(fault.original.missing)}")
    trial = attempt(fault)
    if not trial.counts:
        pytest.skip("raises no device error")
    assert not {mark: why for mark, why in trial.marks.items() if why and mark != "once"}
