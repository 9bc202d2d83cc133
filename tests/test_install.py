"""It installs outside the checkout, status bar included, on a machine with no Node."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LICENCE = (ROOT / "LICENSE").read_text()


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
    assert list(tmp_path.glob("prefix/lib*/*/site-packages/jupyter_torchdevice/rules/table.py"))
    [licence] = tmp_path.glob("prefix/lib*/*/site-packages/*.dist-info/licenses/LICENSE")
    assert licence.read_text() == LICENCE
    if source == "wheel":
        [sdist] = tmp_path.glob("*.tar.gz")
        run("-m", "twine", "check", "--strict", target, sdist)
        with tarfile.open(sdist) as archive:
            assert f"{sdist.name.removesuffix('.tar.gz')}/LICENSE" in archive.getnames()


def test_the_vs_code_extension_has_the_licence():
    with zipfile.ZipFile(ROOT / "jupyter_torchdevice/hosts/vscode/jupyter-torchdevice.vsix") as archive:
        assert archive.read("extension/LICENSE.txt").decode() == LICENCE


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_pre_commit_hooks_work_without_pytorch(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "train.py").write_text("import torch\nx = torch.ones(3).cuda()\n")
    revision = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    hooks = [{"id": "torchdevice-check"}, {"id": "torchdevice-port"}]
    config = {"repos": [{"repo": str(ROOT), "rev": revision, "hooks": hooks}]}
    (project / ".pre-commit-config.yaml").write_text(json.dumps(config))
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "home"), "PYTHONPATH": ""}

    def run(*command):
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)

    run("git", "init")
    run("git", "add", ".")
    first, second = (run(sys.executable, "-m", "pre_commit", "run", "--all-files") for _ in range(2))
    assert "error[unavailable]" in first.stdout and "Ported train.py" in first.stdout, first.stdout
    assert second.returncode == 0, second.stdout
    installed = {path.name.partition("-")[0] for path in (tmp_path / "home").rglob("site-packages/*.dist-info")}
    assert installed - {"pip", "setuptools", "wheel"} == {"jupyter_torchdevice"}
