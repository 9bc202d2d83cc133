"""The manual's examples run as written, its links lead somewhere, and its list of libraries is whole."""

import ast
import re
import shlex
import subprocess
import sys

import nbformat
import pytest

from jupyter_torchdevice.libraries.stub_files import packages, stub_for
from tests.support.machine import DEVICE
from tests.support.manual import PAGES, ROOT, Reader, Step, steps_of

# The notebook that a page takes for granted, if its examples do not import torch themselves.
A_READERS_NOTEBOOK = f"""\
%load_ext jupyter_torchdevice
import torch
import torch.nn.functional as F
from torch import nn
device = torch.device("{DEVICE}")
model, loss_fn, losses = nn.Linear(3, 1).to(device), nn.MSELoss(), []
x = torch.ones(8, 3, device=device)
loader = [(torch.ones(8, 3), torch.ones(8, 1))] * 3"""
BEFOREHAND = [Step("python", A_READERS_NOTEBOOK), Step("python", "model(torch.ones(3))", "fails")]
WITH_EXAMPLES = [page for page in PAGES if any(step.kind == "python" for step in steps_of(page))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_a_pages_examples_run_as_written(kernel, page):
    steps = steps_of(page)
    is_whole = any("import torch\n" in step.text for step in steps)
    Reader(kernel).follow(steps if is_whole else [*BEFOREHAND, *steps])


def test_the_command_prints_what_the_manual_shows(tmp_path):
    [example] = (step.text for step in steps_of(ROOT / "docs/command-line.md") if step.kind == "console")
    command, _, shown = example.partition("\n")
    cells = ["import torch", "device = 'mps'", "x = torch.ones(3, device=device)\nx.numpy()"]
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)]), tmp_path / "lesson.ipynb")
    main = "import sys; from jupyter_torchdevice.hosts.cli.main import main; sys.exit(main())"
    arguments = shlex.split(command.removeprefix("$ jupyter-torchdevice"))
    done = subprocess.run([sys.executable, "-c", main, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == shown


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_list_of_libraries_has_every_stub_with_the_version_in_its_first_line():
    page = (ROOT / "docs/libraries.md").read_text("utf-8")
    names = packages() - {"tracing"}
    first_lines = {stub.package: ast.get_docstring(stub.parsed).splitlines()[0] for stub in map(stub_for, names)}
    versions = {name: re.findall(r"Checked against (\d+\.\d+)", line) for name, line in first_lines.items()}
    assert {name: [version] for name, version in re.findall(r"(?m)^\| `(\w+)` \| ([\d.]+) \|", page)} == versions
    assert [name for name in names if f"`{name}`" not in page] == []
