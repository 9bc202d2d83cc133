"""Terminal IPython, on a real terminal."""

import os
import sys

import pexpect

from tests.support.machine import DEVICE, setup_code


def test_a_text_card_with_numbered_fixes(tmp_path):
    options = ["-m", "IPython", "--simple-prompt", "--no-banner", "--colors=nocolor", "-i", "-c", setup_code()]
    environment = os.environ | {"IPYTHONDIR": str(tmp_path / "profile")}
    with pexpect.spawn(sys.executable, options, cwd=tmp_path, env=environment, encoding="utf-8", timeout=120) as shell:

        def enter(line):
            shell.sendline(line)
            shell.expect(r"\nIn \[\d+\]: ")
            return shell.before

        shell.expect(r"In \[\d+\]: ")
        enter("%load_ext jupyter_torchdevice")
        enter(f"device = '{DEVICE}'; model = torch.nn.Linear(3, 1).to(device)")
        enter("x = torch.ones(4, 3)")
        card = enter("model(x).shape")
        for expected in ("RuntimeError", "x is on cpu", "  1. ", "  2. ", "- x = torch.ones(4, 3)", "%torchdevice fix"):
            assert expected in card
        fixed = enter("%torchdevice fix 1")
        assert "torch.Size([4, 1])" in fixed
        assert "Applied: " in fixed
        assert "Undone: " in enter("%torchdevice undo")
        assert "Linear" in enter("%torchdevice")
    assert not (tmp_path / "failures.log").exists()
