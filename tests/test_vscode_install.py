"""`jupyter-torchdevice install-vscode`. The tests in a browser install the extension with a real VS Code."""

import json
import subprocess
import sys
import zipfile

import pytest

from jupyter_torchdevice.hosts.vscode.install import VSIX, install


@pytest.mark.parametrize(("code", "reason"), [(None, "not on PATH"), ("#!/bin/sh\nexit 3", "could not install")])
def test_where_it_cannot_install_it_prints_the_file_and_what_to_do(code, reason, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    if code:
        (tmp_path / "code").write_text(code)
        (tmp_path / "code").chmod(0o755)
    assert install() == 1
    path, advice = capsys.readouterr()
    assert "extension/dist/extension.js" in zipfile.ZipFile(path.strip()).namelist()
    assert reason in advice
    assert "Install from VSIX" in advice


def test_the_extension_declares_that_it_needs_jupyters():
    manifest = json.loads(zipfile.ZipFile(VSIX).read("extension/package.json"))
    assert manifest["extensionDependencies"] == ["ms-toolsai.jupyter"]


def test_it_imports_neither_torch_nor_ipython():
    code = "import sys, jupyter_torchdevice.hosts.vscode.install; assert not {'torch', 'IPython'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
