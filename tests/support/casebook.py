"""Score the extension on notebooks that fail, from outside. tests/casebook/README.md has the format."""

import hashlib
import json
import os
import re
import sys
import sysconfig
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .shell import fresh_runner

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FOLDER = Path(__file__).parents[1] / "casebook"
FILES = sorted(FOLDER.rglob("*.toml"))
PASSES = Path(tempfile.gettempdir()) / f"torchdevice-passes-{os.getuid()}"
MOST_CULPRITS = 4
_ZOO = Path(__file__).with_name("zoo.py").read_text(encoding="utf-8")
MOST_CLICKS = 3
DEVICE_LITERAL = re.compile(r"""["'](?:mps|cuda)\b|\.cuda\(""")
COUNTER = "cell_runs = __import__('itertools').count()\n"
IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn\ntorch.manual_seed(0)\n"
# It imports a library that the analysis can neither read nor look up.
ZOO = f"import types; zoo = sys.modules['zoo'] = types.ModuleType('zoo'); exec({_ZOO!r}, vars(zoo)); del zoo"


@dataclass
class Case:
    """A notebook whose last cell fails, and what a correct card and fix look like."""

    name: str
    cells: list
    kind: str = ""
    culprit: list = field(default_factory=list)
    check: str = ""
    device: str = "any"
    expect: str = "fix"
    rig: str = ""
    bare: bool = False
    lasting: bool = True
    stops: bool = False
    retry: bool = False
    portable: bool = False
    real_kernel: bool = False

    def sources(self, device, solved=False):
        """Return the notebook's cells; `solved` swaps each line for what follows its `#->`."""
        first = IMPORTS if self.bare else f"{IMPORTS}device = torch.device('DEVICE')"
        line = r"\1\3" if solved else r"\1\2"
        cells = [re.sub(r"(?m)^( *)(.*?) *#-> ?(.*)$", line, cell) for cell in [first, *self.cells]]
        return [cell.strip().replace("DEVICE", device) for cell in cells]

    def __post_init__(self):
        self.rig = self.rig.replace("ZOO", ZOO)

    def kernel(self, device):
        return fresh_runner(device, COUNTER + self.rig, "\n".join(self.cells), self.real_kernel)


def add_runner_options(parser):
    parser.add_argument("--kernel", action="store_true", help="use real kernels throughout, and keep no results")
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="how many to run at once (default: 2)")


def load_cases(path):
    return [Case(name, **fields) for name, fields in tomllib.loads(Path(path).read_text(encoding="utf-8")).items()]


def all_cases():
    return [case for path in FILES for case in load_cases(path)]


def run_all(kernel, cells):
    """Run cells up to the first error, and return that."""
    errors = (kernel.run(cell, f"cell-{index}").error for index, cell in enumerate(cells))
    return next(filter(None, errors), "")


def restart_and_run_all(cells, device, rig, real_kernel=False, result="None"):
    """Run cells without the extension. Return the first error, or else the value of `result`.

    A pass does not depend on the package, so it is kept on disk, until the test rig or an installed library changes.
    """
    rig_files = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.*"))]
    libraries = sysconfig.get_path("purelib")
    facts = list(cells), device, rig, result, rig_files, libraries, os.stat(libraries).st_mtime
    kept = PASSES / hashlib.sha256(repr(facts).encode()).hexdigest()
    if not real_kernel and kept.exists():
        return "", json.loads(kept.read_text())
    with fresh_runner(device, rig, "\n".join(cells), real_kernel) as kernel:
        if error := run_all(kernel, cells):
            return error, None
        value = kernel.value(result)
    PASSES.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=PASSES, delete=False) as file:
        json.dump(value, file)
    os.replace(file.name, kept)
    return "", value


def reach_failure(kernel, cells):
    error = run_all(kernel, cells[:-1])
    assert not error, f"a set-up cell failed: {error}"
    error = kernel.run(cells[-1], f"cell-{len(cells) - 1}").error
    assert error, "the last cell did not fail"
    return error


def click_until_it_runs(kernel, cells, stops=False):
    """Take the first fix of each card in turn; return the edited cells, the clicks and the last error."""
    for clicks in range(1, MOST_CLICKS + 1):
        found = kernel.diagnosis()
        if not found or not found["fixes"]:
            return cells, clicks, "no fix offered"
        edits = {edit["cell_id"]: edit["source"] for edit in found["fixes"][0]["edits"]}
        cells = [edits.get(f"cell-{index}", cell) for index, cell in enumerate(cells)]
        if stops != (found["fixes"][0]["id"] == "fix-only"):
            return cells, clicks, f"the first button {'runs' if stops else 'stops'}"
        if not (error := kernel.run(f"%torchdevice fix {1 + stops}", f"click-{clicks}").error):
            break
    return cells, clicks, error


def objection(case, before, after):
    """Return what a reader of the edit would object to, or ""."""
    if after == before:
        return "no edit offered"
    if "torchdevice" in after:
        return "the edit depends on the extension"
    if any(comment not in after for comment in re.findall(r"#.*", before)):
        return "the edit drops a comment"
    if not case.bare and len(DEVICE_LITERAL.findall(after)) > len(DEVICE_LITERAL.findall(before)):
        return "the edit hard-codes a device in a notebook that has a `device` variable"
    return ""


def score(case, device):
    """Run a case. Return each mark that applies, with what went wrong or "" if it was earned, and the edited cells."""
    *earlier, last = case.sources(device)
    counted = [cell for cell in earlier if not cell.startswith("%%")]  # a cell magic has to be on the first line
    cells = [*(f"next(cell_runs)\n{cell}" if cell in counted else cell for cell in earlier), last]
    check = case.check.replace("DEVICE", device)
    no_replay = f"assert next(cell_runs) == {len(counted)}, 'an earlier cell was run again'"
    with case.kernel(device) as kernel:
        kernel.check("%load_ext jupyter_torchdevice")
        reach_failure(kernel, cells)
        if case.retry:
            kernel.run(last, f"cell-{len(earlier)}")
        found = kernel.diagnosis() or {"kind": "", "culprits": [], "fixes": []}
        marks = {"seen": "" if found["kind"] == case.kind else f"kind is {found['kind']!r}"}
        if case.expect in ("silence", "no-edit"):
            meddles = found["kind"] if case.expect == "silence" else any(fix["edits"] for fix in found["fixes"])
            marks["quiet"] = f"expected {case.expect}" if meddles else ""
        if case.culprit:
            names = [culprit["name"] for culprit in found["culprits"]]
            hit = any(re.fullmatch(pattern, name) for pattern in case.culprit for name in names)
            marks["named"] = "" if hit and len(names) <= MOST_CULPRITS else f"culprits are {names}"
        if case.expect != "fix":
            return marks, cells
        edited, clicks, error = click_until_it_runs(kernel, cells, case.stops)
        marks["fixed"] = error or kernel.run(no_replay).error or kernel.run(check).error
        marks["once"] = "not fixed" if marks["fixed"] else f"{clicks} clicks" if clicks > 1 else ""
    if case.lasting:
        marks["lasting"] = objection(case, "\n".join(cells), "\n".join(edited))
        if not marks["lasting"]:
            marks["lasting"], _ = restart_and_run_all([*edited, check], device, COUNTER + case.rig, case.real_kernel)
        if case.portable and not marks["lasting"]:
            marks["lasting"], _ = restart_and_run_all(edited, "cpu", COUNTER, case.real_kernel)
    return marks, edited


def flaw(case, device):
    """Return what is wrong with the case itself, or "": it must fail as written, and its `#->` lines must fix it."""
    check = case.check.replace("DEVICE", device)
    with case.kernel(device) as kernel:
        reach_failure(kernel, case.sources(device))
        if case.expect != "fix":
            return ""
        if not kernel.run(check).error:
            return "the check passes with nothing fixed"
    with case.kernel(device) as kernel:
        return run_all(kernel, [*case.sources(device, solved=True), check])
