"""python -m tests.casebook [FILE ...] [--only NAME ...] [--kind K ...] [--diff] [--reference] [--kernel] [--jobs N]"""

import argparse
import difflib
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests.support.casebook import FILES, add_runner_options, flaw, load_cases, score
from tests.support.machine import DEVICE


def report(case, args):
    device = "cpu" if case.device == "cpu" else DEVICE
    try:
        marks, edited = ({"sound": flaw(case, device)}, []) if args.reference else score(case, device)
    except AssertionError as error:
        marks, edited = {"seen": str(error)}, case.sources(device)
    misses = [f"{mark}: {why}" for mark, why in marks.items() if why]
    lines = ["  ".join(["FAIL" if misses else "ok  ", case.name, *misses])]
    if args.diff:
        changes = difflib.ndiff("\n".join(case.sources(device)).splitlines(), "\n".join(edited).splitlines())
        lines += [f"       {line}" for line in changes if line[0] in "+-" and "cell_runs" not in line]
    print("\n".join(lines), flush=True)
    return marks


def main():
    parser = argparse.ArgumentParser(description="Score the extension on the casebook.")
    parser.add_argument("files", nargs="*", default=FILES)
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="parts of case names")
    parser.add_argument("--kind", nargs="+", metavar="K", help="the kinds of error that the cases expect")
    parser.add_argument("--diff", action="store_true", help="show each fix's edits")
    parser.add_argument("--reference", action="store_true", help="check the cases themselves")
    add_runner_options(parser)
    args = parser.parse_args()
    cases = [case for path in args.files for case in load_cases(path) if case.device in ("any", "cpu", DEVICE)]
    cases = [case for case in cases if any(part in case.name for part in args.only)]
    cases = [case for case in cases if not args.kind or case.kind in args.kind]
    cases = [replace(case, real_kernel=True) if args.kernel else case for case in cases]
    tallies = defaultdict(list)
    with ThreadPoolExecutor(args.jobs) as pool:
        for marks in pool.map(lambda case: report(case, args), cases):
            for mark, why in marks.items():
                tallies[mark].append(not why)
    print(", ".join(f"{mark} {sum(tally)}/{len(tally)}" for mark, tally in tallies.items()))
    return 0 if all(all(tally) for tally in tallies.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
