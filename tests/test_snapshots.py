"""What the engine makes of every case and every mutation, from source alone.

Run it with SNAPSHOT=update to take a change as right, and read the diff of the snapshots before committing it.
"""

import os
from collections import Counter
from pathlib import Path

import pytest

from tests.mutation.faults import load_faults
from tests.support.casebook import FILES, FOLDER, all_cases, load_cases
from tests.support.static import diff, fixed


def compare(path, diffs):
    """Compare diffs, by title, with a snapshot. An empty diff has no entry, and a snapshot with no entry no file."""
    found = {title: lines for title, lines in diffs if lines}
    if os.environ.get("SNAPSHOT") == "update":
        path.write_text("\n".join("\n".join([f"## {title}", *lines, ""]) for title, lines in found.items()), "utf-8")
        if not found:
            path.unlink()
    text = path.read_text("utf-8") if path.exists() else ""
    entries = (entry.strip().splitlines() for entry in f"\n{text}".split("\n## ")[1:])
    assert found == {title: lines for title, *lines in entries}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(FOLDER).as_posix())
def test_the_casebook(path):
    def diff_of(case):
        device = "mps" if case.device == "any" else case.device
        return case.name, diff(case.sources(device), fixed(case.sources(device), device))

    compare(path.with_suffix(".diff"), map(diff_of, load_cases(path)))


def test_no_two_cases_share_a_name():
    assert [name for name, count in Counter(case.name for case in all_cases()).items() if count > 1] == []


def test_the_mutations():
    """Each diff is from the working notebook, so a fault that is fixed as it was made leaves none."""
    diffs = ((fault.id, diff(fault.original.cells, fixed(fault.broken.cells))) for fault in load_faults())
    compare(Path(__file__).parent / "mutation/faults.diff", diffs)
