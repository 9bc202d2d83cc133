import csv
from pathlib import Path

import pytest

from jupyter_torchdevice.libraries.messages import kind_of
from jupyter_torchdevice.runtime.observe.recognise import recognise

# It quotes other projects, so it is kept outside this one.
MESSAGES = Path(__file__).parents[2] / "shared/casebook/messages.tsv"


@pytest.mark.skipif(not MESSAGES.exists(), reason="the table of real messages is not here")
def test_real_messages_get_their_kind():
    rows = list(csv.DictReader(MESSAGES.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    found = [kind_of(row["message"].replace("\\n", "\n")) or "none" for row in rows]
    assert rows and found == [row["kind"] for row in rows]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Expected all tensors to be on the same device, but got x is on xpu:1", "mismatch"),
        ("Input type (XPUFloatType) and weight type (torch.FloatTensor) should be the same", "mismatch"),
        ("Input type (XPUFloatType) and weight type (XPUHalfType) should be the same", None),
        ("The operator 'aten::new_op' is not currently implemented for the XPU device.", "operator"),
        ("NPU out of memory. Tried to allocate 2 GiB", "out-of-memory"),
        ("new_op: expected 'weights' to be XPU, but got CPU", "mismatch"),
        ("new_op_mps not implemented for non-floating types", "dtype"),
        ("new_op on MPS only supports up to 3 dimensions", "operator"),
        ("new_op_mps: both inputs must be 2D", None),
        ("Only one class is present in tensor([1], device='mps:0')", None),
        ("a device with no space left", None),
    ],
)
def test_a_family_covers_backends_that_no_row_names(message, kind):
    assert kind_of(message) == kind


def caught(action):
    with pytest.raises(Exception) as info:
        action()
    return info.value


def after_a_mismatch(handler):
    try:
        raise RuntimeError("Expected all tensors to be on the same device")
    except RuntimeError as error:
        handler(error)


def test_an_error_that_restates_a_device_error_is_one():
    def restate(error):
        raise ValueError("the service failed") from error

    assert recognise(caught(lambda: after_a_mismatch(restate))).kind == "mismatch"


def test_a_typo_in_the_handler_is_not():
    assert recognise(caught(lambda: after_a_mismatch(lambda error: error.mesage))) is None
