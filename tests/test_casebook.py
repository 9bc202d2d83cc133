"""The casebook. CI scores a part of it, to keep within its time; `python -m tests.casebook` scores it all."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.casebook import load_cases, score
from tests.support.machine import DEVICE, unsuited

CASES = [case for path in sorted(Path(__file__).parent.glob("casebook/*.toml")) for case in load_cases(path)]
CASES = [case for case in CASES if case.device in ("any", "cpu", DEVICE)]
if os.environ.get("CI") == "true":
    CHOSEN = {case.name for case in load_cases(Path(__file__).parent / "casebook/reused.toml")}
    CHOSEN |= {
        case.name for case in CASES if re.search("founding|trains|comprehension", case.name) or case.device == "cuda"
    }
    CHOSEN |= {case.name for case in {case.kind: case for case in CASES}.values()}  # one of each kind
    CASES = [case for case in CASES if case.name in CHOSEN]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name}-on-{case.device}")
def test_case_earns_every_mark(case):
    if why := unsuited(case.device, case.rig + "".join(case.cells)):
        pytest.skip(why)
    if "founding" in case.name:
        case = replace(case, real_kernel=True)
    marks, _ = score(case, "cpu" if case.device == "cpu" else DEVICE)
    assert {mark: why for mark, why in marks.items() if why} == {}
