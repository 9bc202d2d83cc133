"""It installs outside the checkout, status bar included, on a machine with no Node."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_without_node(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    (tools := tmp_path / "tools").mkdir()
    (tools / "git").symlink_to(shutil.which("git"))

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, cwd=tmp_path, env=os.environ | {"PATH": str(tools)})

    if source == "wheel":
        run("-m", "build", "--outdir", tmp_path, ROOT)  # by way of the sdist
    target = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run("-m", "pip", "install", "--no-deps", "--ignore-installed", "--prefix", tmp_path / "prefix", target)

    bundle = tmp_path / "prefix/share/jupyter/labextensions/jupyter-torchdevice"
    entry = json.loads((bundle / "package.json").read_text())["jupyterlab"]["_build"]["load"]
    assert (bundle / entry).is_file() and (bundle / "install.json").is_file()
    assert list(tmp_path.glob("prefix/lib*/*/site-packages/jupyter_torchdevice/rules/mismatch.py"))
