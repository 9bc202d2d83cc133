"""`doctor`: say what this machine has, and whether its real errors are recognised and fixed.

All that touches PyTorch happens in a process of its own, `self_test`, which may hang or crash with the driver.
"""

import getpass
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ..libraries.operators import MPS_FALLBACK

TIME_LIMIT = 30  # seconds
_WINDING_UP = 1
_LONGEST_MESSAGE = 160
# The self-test must not take the user's notebook for its own, and has to meet the errors that the fallback hides.
_NOT_INHERITED = ("JPY_SESSION_NAME", MPS_FALLBACK)

Outcome = Literal["fixed", "recognised", "no error here", "NOT RECOGNISED", "NOT FIXED", "NOT TRIED"]


@dataclass
class Checkup:
    """What the self-test has found so far. It is saved after each step, so that a crash loses nothing."""

    facts: dict[str, str] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)  # what PyTorch can use; or else why not, and the next step
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # by the name of the trial
    messages: dict[str, str] = field(default_factory=dict)  # the error of each trial that went wrong
    stopped: str = ""  # why the self-test did not finish

    @property
    def is_healthy(self) -> bool:
        return not self.stopped and not self.messages

    def save(self, path: Path) -> None:
        (draft := path.with_suffix(".new")).write_text(json.dumps(asdict(self)), "utf-8")
        draft.replace(path)


def doctor() -> int:
    """Print the findings and the report, and return the exit status."""
    print(f"Trying this machine. It takes up to {TIME_LIMIT} seconds, and nothing is sent anywhere.\n", flush=True)
    checkup = _self_test()
    print(*checkup.advice, _verdict(checkup), sep="\n")
    print(
        "\nTo report a problem, paste this. It holds no path or user name.\n", "```", *_report(checkup), "```", sep="\n"
    )
    return 0 if checkup.is_healthy else 1


def _self_test() -> Checkup:
    """Run the self-test with this process's Python and packages, in an empty folder."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        saved = Path(folder, "checkup.json")
        Checkup().save(saved)
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment |= {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "IPYTHONDIR": folder}
        try:
            run = subprocess.run(
                [sys.executable, "-m", f"{__package__}.self_test", str(saved)],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIME_LIMIT - _WINDING_UP,
            )
            last_line = run.stderr.strip().rpartition("\n")[2]
            stopped = f"it ended with status {run.returncode}. {_anonymous(last_line)}" if run.returncode else ""
        except subprocess.TimeoutExpired:
            stopped = "it ran out of time. A second run is often quicker."
        return Checkup(**json.loads(saved.read_text("utf-8")) | {"stopped": stopped.strip()})


def _verdict(checkup: Checkup) -> str:
    if checkup.stopped:
        return f"The self-test did not finish: {checkup.stopped}"
    outcomes = list(checkup.outcomes.values())
    provoked = len(outcomes) - outcomes.count("no error here")
    recognised = provoked - outcomes.count("NOT RECOGNISED")
    fixable = recognised - outcomes.count("recognised")
    return (
        f"Provoked {provoked} device errors, and recognised {recognised}. "
        f"Of the {fixable} that have a fix, {outcomes.count('fixed')} ran correctly after it."
    )


def _report(checkup: Checkup) -> Iterator[str]:
    """Yield the lines for a bug report."""
    width = max(map(len, [*checkup.facts, *checkup.outcomes]), default=0) + 2
    yield from (f"{name:{width}}{_anonymous(fact)}" for name, fact in checkup.facts.items())
    for name, outcome in checkup.outcomes.items():
        message = checkup.messages.get(name)
        yield f"{name:{width}}{outcome}" + (f": {_anonymous(message)}" if message else "")
    if checkup.stopped:
        yield f"Not finished: {checkup.stopped}"


def _anonymous(message: str) -> str:
    """Return a message's first line without the user's name. A path may have spaces, so the line ends before one."""
    line = re.sub(r"\S*[/\\].*", "...", message.strip().partition("\n")[0])
    with suppress(KeyError, OSError):  # a container's user may have no name
        line = re.sub(rf"(?i)(?<![a-z]){re.escape(getpass.getuser())}(?![a-z])", "USER", line)
    return line[:_LONGEST_MESSAGE]
