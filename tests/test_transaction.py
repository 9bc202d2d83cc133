import pytest

from jupyter_torchdevice.runtime.change.transaction import Journal


def test_a_rollback_that_fails_does_not_stop_the_others():
    table, journal = {"kept": 1}, Journal()
    journal.set_item(table, "kept", 2)
    journal.on_rollback(lambda: 1 / 0)
    journal.set_item(table, "new", 3)
    with pytest.raises(ZeroDivisionError):
        journal.roll_back()
    assert table == {"kept": 1}
