"""The casebook, live. A quick run takes one case from each file, and a few that it never leaves out."""

import re
from dataclasses import replace

import pytest

from tests.support.casebook import FILES, load_cases, score
from tests.support.machine import DEVICE, unsuited
from tests.support.sampling import draw, parameters

BY_FILE = [[case for case in load_cases(path) if case.device in ("any", "cpu", DEVICE)] for path in FILES]
CASES = [case for cases in BY_FILE for case in cases]
SAMPLE = [draw(cases) for cases in BY_FILE if cases]
# The founding cases run in real kernels, and a comprehension's frame depends on the version of Python.
SAMPLE += [case for case in CASES if re.search("founding|comprehension", case.name)]


@pytest.mark.parametrize("case", parameters(CASES, SAMPLE), ids=lambda case: f"{case.name}-on-{case.device}")
def test_case_earns_every_mark(case):
    if why := unsuited(case.device, case.rig + "".join(case.cells)):
        pytest.skip(why)
    if "founding" in case.name:
        case = replace(case, real_kernel=True)
    marks, _ = score(case, "cpu" if case.device == "cpu" else DEVICE)
    assert {mark: why for mark, why in marks.items() if why} == {}
