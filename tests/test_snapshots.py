"""What the engine makes of every case and every mutation, from source alone.

Run it with SNAPSHOT=update to take a change as right, and read the diff of the snapshots before committing it.
"""

import os
from pathlib import Path

from tests.mutation.faults import load_faults
from tests.support.casebook import load_cases
from tests.support.static import diff, mended

HERE = Path(__file__).parent


def compare(name, diffs):
    path, found = HERE / "snapshots" / name, {title: lines for title, lines in diffs if lines}
    if os.environ.get("SNAPSHOT") == "update":
        path.write_text("\n".join("\n".join([f"## {title}", *lines, ""]) for title, lines in found.items()), "utf-8")
    entries = (entry.strip().splitlines() for entry in f"\n{path.read_text('utf-8')}".split("\n## ")[1:])
    assert found == {title: lines for title, *lines in entries}


def test_the_casebook():
    def diff_of(case):
        device = "mps" if case.device == "any" else case.device
        return case.name, diff(case.sources(device), mended(case.sources(device), device))

    compare(
        "casebook.diff", (diff_of(case) for path in sorted(HERE.glob("casebook/*.toml")) for case in load_cases(path))
    )


def test_the_mutations():
    """Each diff is from the working notebook, so a fault that is mended as it was made leaves none."""
    compare("mutations.diff", ((one.id, diff(one.original.cells, mended(one.broken.cells))) for one in load_faults()))
