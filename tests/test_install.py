"""The package installs outside the checkout with no Node, status bar included, and works there as the manual says."""

import json
import os
import secrets
import shutil
import site
import subprocess
import sys
import tarfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from jupyter_client.blocking import BlockingKernelClient
from jupyter_client.connect import write_connection_file

from tests.support.kernel import TIMEOUT, Kernel, assert_no_failure_logged
from tests.support.machine import setup_code
from tests.support.manual import FIRST_STEPS, ROOT, Reader, steps_of

LICENCE = (ROOT / "LICENSE").read_text()
OUTSIDE = os.environ | {"PYTHONPATH": ""}  # an environment in which the checkout cannot be imported


@contextmanager
def kernel_of(python, folder):
    """Start a kernel with another Python, in a new folder."""
    folder.mkdir()
    connection, _ = write_connection_file(str(folder / "kernel.json"), ip="127.0.0.1", key=secrets.token_hex().encode())
    command = [python, "-m", "ipykernel_launcher", "-f", connection]
    with subprocess.Popen(command, cwd=folder, env=OUTSIDE | {"IPYTHONDIR": str(folder / ".ipython")}) as process:
        client = BlockingKernelClient(connection_file=connection)
        try:
            client.load_connection_file()
            client.start_channels(hb=False)
            client.kernel_info(reply=True, timeout=TIMEOUT)
            kernel = Kernel(client, process.pid, folder)
            kernel.check(setup_code())
            yield kernel
            assert_no_failure_logged(folder)
        finally:
            client.stop_channels()
            process.kill()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_without_node_and_runs_the_first_steps(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    (tools := tmp_path / "tools").mkdir()
    (tools / "git").symlink_to(shutil.which("git"))

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, cwd=tmp_path, env=OUTSIDE | {"PATH": str(tools)})

    if source == "wheel":
        run("-m", "build", "--outdir", tmp_path, ROOT)  # by way of the sdist
    target = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run("-m", "venv", "--without-pip", prefix := tmp_path / "prefix")
    run("-m", "pip", "--python", prefix / "bin/python", "install", "--no-deps", target)

    bundle = tmp_path / "prefix/share/jupyter/labextensions/jupyter-torchdevice"
    entry = json.loads((bundle / "package.json").read_text())["jupyterlab"]["_build"]["load"]
    assert (bundle / entry).is_file() and (bundle / "install.json").is_file()
    [packages] = prefix.glob("lib/*/site-packages")
    [licence] = packages.glob("*.dist-info/licenses/LICENSE")
    assert licence.read_text() == LICENCE
    if source == "wheel":
        [sdist] = tmp_path.glob("*.tar.gz")
        run("-m", "twine", "check", "--strict", target, sdist)
        with tarfile.open(sdist) as archive:
            assert f"{sdist.name.removesuffix('.tar.gz')}/LICENSE" in archive.getnames()

    # PyTorch and IPython are borrowed. A folder that is named in a .pth file has its own .pth files ignored.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    with kernel_of(prefix / "bin/python", tmp_path / "notebooks") as kernel:
        Reader(kernel).follow(steps_of(FIRST_STEPS))
        assert Path(kernel.value("__import__('jupyter_torchdevice').__file__")).is_relative_to(packages)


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
    environment = OUTSIDE | {"PRE_COMMIT_HOME": str(tmp_path / "home")}

    def run(*command):
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)

    run("git", "init")
    run("git", "add", ".")
    first, second = (run(sys.executable, "-m", "pre_commit", "run", "--all-files") for _ in range(2))
    assert "error[unavailable]" in first.stdout and "Ported train.py" in first.stdout, first.stdout
    assert second.returncode == 0, second.stdout
    installed = {path.name.partition("-")[0] for path in (tmp_path / "home").rglob("site-packages/*.dist-info")}
    assert installed - {"pip", "setuptools", "wheel"} == {"jupyter_torchdevice"}
