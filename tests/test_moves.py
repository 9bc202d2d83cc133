"""A move and its undo keep every value and every tie. The property runs in a kernel, which has the accelerator."""

from pathlib import Path

from tests.support.machine import DEVICE


def test_random_object_graphs_survive_a_move_and_its_undo(kernel):
    kernel.check(f"sys.path.append({str(Path(__file__).parents[1])!r})")
    kernel.check(f"from tests.support.graphs import check_moves; check_moves('{DEVICE}:0')")
