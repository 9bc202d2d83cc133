"""python -m tests.mutation [--only NOTEBOOK_OR_FAULT_ID ...] [--sample N] [--diff] [--kernel]; see --help"""

import argparse
import difflib
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.casebook import add_runner_options

from .faults import load_faults, sample
from .trial import Trial, attempt, observe

REQUIRED = 0.95


def parse_arguments():
    parser = argparse.ArgumentParser(description="Score the extension on notebooks with one transfer taken out.")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="notebooks, fault ids or mutations")
    parser.add_argument("--kind", nargs="+", metavar="K", help="of those, only these mutations")
    parser.add_argument("--sample", type=int, metavar="N", help="try N faults, drawn at random")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="for --sample")
    parser.add_argument("--diff", action="store_true", help="show each fault and the edits that answer it")
    parser.add_argument("--list", action="store_true", help="only show what each fault raises, without the extension")
    parser.add_argument(
        "--save-notebook",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="let the extension read the cells below the failure from the saved file (the default)",
    )
    add_runner_options(parser)
    return parser.parse_args()


def select(args):
    faults = load_faults()
    if args.only:
        faults = [fault for fault in faults if {fault.id, *fault.id.split(".")[0].split(":")} & set(args.only)]
    if args.kind:
        faults = [fault for fault in faults if fault.id.split(".")[0].split(":")[-1] in args.kind]
    if args.sample:
        faults = sample(faults, args.sample, args.seed)
    absent = [notebook for notebook in dict.fromkeys(fault.original for fault in faults) if notebook.missing]
    for notebook in absent:
        print(f"skip {notebook.name}  needs {', '.join(notebook.missing)}")
    return [fault for fault in faults if fault.original not in absent]


def try_out(fault, args):
    try:
        return observe(fault, args.kernel) if args.list else attempt(fault, args.kernel, args.save_notebook)
    except AssertionError as error:  # such as a failure that the extension logged
        return Trial("", fault.broken.cells, {"fixed": str(error), "once": "not fixed", "lasting": "not fixed"})


def verdict(fault, trial):
    if not trial.counts:
        return f"out  {fault.id}  {trial.error or 'does not raise'}"
    if not trial.marks:
        return f"in   {fault.id}  {trial.error}"
    misses = {mark: why for mark, why in trial.marks.items() if why}
    status = "FAIL" if misses.keys() - {"once"} else "ok  "
    return "  ".join([f"{status} {fault.id}", *(f"{mark}: {why}" for mark, why in misses.items())])


def show_changes(title, before, after):
    for line in difflib.ndiff("\n".join(before).splitlines(), "\n".join(after).splitlines()):
        if line[0] in "+-":
            print(f"       {title:5} {line}")


def summarise(trials):
    """Print the totals, and return whether they are good enough."""
    counted = [trial for trial in trials if trial.counts]
    silent = sum(not trial.error and not trial.counts for trial in trials)
    others = len(trials) - len(counted) - silent
    print(f"{len(counted)} faults raise a device error; left out: {silent} raise nothing, {others} something else")
    tried = Counter(mark for trial in counted for mark in trial.marks)
    earned = Counter(mark for trial in counted for mark, why in trial.marks.items() if not why)
    if not tried:
        return bool(counted)
    mended = sum(not trial.marks["fixed"] and not trial.marks["lasting"] for trial in counted)
    print(", ".join(f"{mark} {earned[mark]}/{tried[mark]}" for mark in tried))
    print(f"fixed and lasting: {mended / len(counted):.1%}, of {REQUIRED:.0%} required")
    return mended / len(counted) >= REQUIRED and earned["same"] == tried["same"]


def main():
    args = parse_arguments()
    faults, trials = select(args), []
    with ThreadPoolExecutor(args.jobs) as pool:
        for fault, trial in zip(faults, pool.map(lambda fault: try_out(fault, args), faults), strict=True):
            trials.append(trial)
            print(verdict(fault, trial).strip().replace("\n", "\n       "), flush=True)
            if args.diff:
                show_changes("fault", fault.original.cells, fault.broken.cells)
                show_changes("fix", fault.broken.cells, trial.cells)
    return 0 if summarise(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
