"""Describe the machine, run each trial, and keep what is found in the file that the one argument names."""

import sys
from importlib.util import find_spec
from pathlib import Path

from ..doctor import Checkup
from .system import system_facts


def main(saved: Path) -> None:
    checkup = Checkup(system_facts())
    if not find_spec("torch"):
        checkup.advice.append("PyTorch is not installed in this Python. Next, run: python -m pip install torch")
    checkup.save(saved)

    # These import torch, which may fail or hang, so what is known without it has been saved.
    from .gpu import examine_gpu
    from .trials import TrialShell, trials_for

    device, facts, checkup.advice = examine_gpu()
    checkup.facts |= facts
    trials = trials_for(device)
    checkup.outcomes = {trial.name: "NOT TRIED" for trial in trials}
    checkup.save(saved)
    shell = TrialShell(device)
    for trial in trials:
        checkup.outcomes[trial.name], error = shell.run(trial)
        if error:
            checkup.messages[trial.name] = f"{type(error).__name__}: {error}"
        checkup.save(saved)


main(Path(sys.argv[1]))
