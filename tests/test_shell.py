"""The scorer's stand-in for a kernel hides nothing that a kernel would show."""

import sys

import pytest

from tests.support.kernel import fresh_kernel
from tests.support.machine import REAL
from tests.support.shell import fresh_shell

pytestmark = pytest.mark.skipif(bool(REAL) or sys.platform != "linux", reason="only kernels are used here")


def test_errors_read_as_in_a_kernel():
    cells = ["x = 1", "1 / 0", "%no_such_magic", "torch.ones(1).to('cuda:5')"]
    with fresh_shell("cpu") as shell, fresh_kernel("cpu") as kernel:
        assert [shell.run(cell).error for cell in cells] == [kernel.run(cell).error for cell in cells]


def test_shells_share_nothing():
    with fresh_shell() as first, fresh_shell() as second:
        first.check("torch.mark = 1; open('mark', 'w').close()")
        assert second.value("[hasattr(torch, 'mark'), __import__('os').listdir()]") == [False, []]


def test_a_failure_that_the_extension_hides_is_raised():
    with pytest.raises(AssertionError, match=r"(?s)failed while testing.*ZeroDivisionError"), fresh_shell() as shell:
        shell.check("from jupyter_torchdevice.boundary import boundary\nwith boundary('testing'): 1 / 0")


def test_a_crash_is_reported():
    with fresh_shell() as shell, pytest.raises(AssertionError, match="died"):
        shell.run("__import__('os')._exit(1)")
