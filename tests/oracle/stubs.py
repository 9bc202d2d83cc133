"""Check stubs against their libraries: `python -m tests.oracle.stubs [NAME...]`."""

import ast
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from jupyter_torchdevice.libraries.stub_files import packages, stub_for
from tests.oracle.beliefs import wrong_beliefs

ROOT = Path(__file__).parents[2]
PROGRAMS = {path.stem.removeprefix("with_"): path for path in sorted(Path(__file__).parent.glob("programs/*.py"))}
STUBS = sorted({stub_for(package).package for package in packages()} - {"tracing"})


def facts_of(program):
    """Run a program in a process and a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tests.oracle.real", program, "facts.json"]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert not done.returncode, done.stderr[-3000:]
        return json.loads(Path(folder, "facts.json").read_text())


def check(name):
    """Return a stub's wrong beliefs, how many expressions were compared, and the functions that were not followed."""
    facts = facts_of(PROGRAMS[name])
    wrong, trace = wrong_beliefs(PROGRAMS[name].read_text("utf-8"), facts)
    functions = [node for node in ast.walk(stub_for(name).parsed) if isinstance(node, ast.FunctionDef)]
    return wrong, len(facts), functions, [node for node in functions if node not in trace.followed]


if __name__ == "__main__":
    failures = 0
    for name in sys.argv[1:] or STUBS:
        wrong, compared, functions, missed = check(name)
        print(f"{name}: {compared} expressions, {len(functions) - len(missed)} of {len(functions)} functions followed")
        print(*(f"  not followed: {node.name}, line {node.lineno}\n" for node in missed), sep="", end="")
        print(*(f"  WRONG {line}\n" for line in wrong), sep="", end="")
        failures += len(wrong)
    sys.exit(bool(failures))
