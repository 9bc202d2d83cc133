"""DataLoader workers that are spawned, as they are on macOS and Windows."""

import pytest

from tests.support.machine import DEVICE

SPAWN = "torch.multiprocessing.set_start_method('spawn', force=True)"
SQUARES = """
    class Squares(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return torch.tensor(index * index).to(device)
"""
TOTAL = "total = sum(batch.sum().item() for batch in loader)"


def fix_ids(card):
    return [fix["id"] for fix in card["fixes"]]


def test_a_worker_that_cannot_import_the_notebooks_dataset(nb):
    nb.check(SPAWN)
    nb.ok(SQUARES)
    nb.ok("loader = torch.utils.data.DataLoader(Squares(), batch_size=2, num_workers=1)")
    card = nb.fail(TOTAL)
    assert (card["kind"], fix_ids(card)) == ("loader", ["no-workers"])
    assert ".py file" in card["explanation"]
    nb.fix()
    assert nb.value("total") == 14
    nb.assert_lasting("assert total == 14", rig=SPAWN)


def test_a_lambda_that_cannot_be_sent_to_a_worker(nb):
    nb.ok("""
        data = torch.utils.data.TensorDataset(torch.arange(4))
        loader = torch.utils.data.DataLoader(
            data, num_workers=1, collate_fn=lambda rows: rows[0][0], multiprocessing_context="spawn"
        )
    """)
    assert fix_ids(nb.fail(TOTAL)) == ["no-workers"]
    nb.fix()
    assert nb.value("total") == 6
    nb.assert_lasting("assert total == 6")


def test_a_forked_worker_that_dies_gets_no_card(nb):
    nb.ok("""
        import os
        loader = torch.utils.data.DataLoader(
            [1], num_workers=1, collate_fn=lambda rows: os._exit(1), multiprocessing_context="fork"
        )
    """)
    assert nb.fail(TOTAL) is None


@pytest.mark.skipif(DEVICE != "mps", reason="only on mps does a worker fail to make a batch on the device")
def test_a_worker_that_cannot_collate_on_the_device(nb):
    nb.ok(SQUARES)
    nb.ok("loader = torch.utils.data.DataLoader(Squares(), batch_size=2, num_workers=1)")
    card = nb.fail(TOTAL)
    assert (card["kind"], fix_ids(card)[0]) == ("loader", "no-workers")
