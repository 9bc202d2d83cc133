"""The stubs' beliefs, against their libraries on the host device."""

from importlib.util import find_spec

import pytest

from tests.oracle.stubs import PROGRAMS, STUBS, check
from tests.support.sampling import draw, parameters


def test_each_stub_has_a_program():
    assert sorted(PROGRAMS) == STUBS


@pytest.mark.parametrize("name", parameters(STUBS, [draw(STUBS[start::3]) for start in range(3)]))
def test_a_stub_believes_what_its_library_does(name):
    if not find_spec(name):
        pytest.skip(f"{name} is not installed")
    wrong, *_ = check(name)
    assert not wrong, "\n".join(wrong)
