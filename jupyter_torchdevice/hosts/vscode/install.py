"""`jupyter-torchdevice install-vscode`."""

import shutil
import subprocess
import sys
from pathlib import Path

VSIX = Path(__file__).with_name("jupyter-torchdevice.vsix")
_COMMANDS = ("code", "code-insiders", "codium", "code-server")


def install() -> int:
    """Install the extension with the first of VS Code's commands that is on PATH, and return an exit code."""
    command = next(filter(None, map(shutil.which, _COMMANDS)), None)
    if not command:
        return _by_hand("VS Code's `code` command is not on PATH.")
    try:
        # Without --force, a new build that has the same version is passed over.
        subprocess.run([command, "--install-extension", str(VSIX), "--force"], check=True)
    except (OSError, subprocess.CalledProcessError):
        return _by_hand(f"{command} could not install the extension.")
    print("If a notebook is open in VS Code, run `Developer: Reload Window` there.")
    return 0


def _by_hand(reason: str) -> int:
    advice = "In VS Code, run `Extensions: Install from VSIX...` from the Command Palette, and choose this file:"
    print(reason, advice, sep="\n", file=sys.stderr)
    print(VSIX)
    return 1
