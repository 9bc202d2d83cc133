"""The engine on source alone: cells in, and the edited cells out."""

import difflib
import textwrap

from jupyter_torchdevice.flow.analysis import Analysis
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Edit, Program
from jupyter_torchdevice.rules.planning import plan_fix
from jupyter_torchdevice.source.document import Document

MACHINES = {"mps": Machine(("mps:0",)), "cuda": Machine(("cuda:0", "cuda:1")), "cpu": Machine()}
HEAD = "import numpy as np\nimport torch\nfrom torch import nn\ndevice = torch.device('mps')"


def plan_for(cells, device="mps"):
    return plan_fix(Analysis.of(Program([Document(text) for text in cells]), MACHINES[device]))


def fixed(cells, device="mps"):
    return [cell.text for cell in plan_for(cells, device).after.program.cells]


def diff(before, after):
    """The lines that go and come, without their indents."""
    lines = difflib.unified_diff(*("\n".join(cells).splitlines() for cells in (before, after)), n=0, lineterm="")
    return [f"{line[0]} {line[1:].strip()}" for line in lines if not line.startswith(("@@", "---", "+++"))]


def added(source):
    """For a notebook whose cells are parted by `# %%`: the new lines."""
    cells = [HEAD, *textwrap.dedent(source).strip().split("# %%\n")]
    return [line[2:] for line in diff(cells, fixed(cells)) if line[0] == "+"]


def rewriting(cells, change):
    """A program in which each cell's text has been put through a function."""
    return Program(cells, revisions={cell: Edit(cell, cell.with_text(change(cell.text))) for cell in cells})
