"""`check` and `port`, over many files. A bad file gets one line, and the others are still done."""

import gc
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from ... import engine
from ...model.machine import Machine
from ...model.problem import Problem
from ...model.program import Program
from ...model.wording import counted
from ...source.ipynb import OtherLanguage, UnreadableNotebook
from . import output
from .files import BadFile, SourceFile, files_in
from .output import Located

_CLEAN, _FOUND, _BAD_INPUT = 0, 1, 2
_PORT_ADVICE = "`jupyter-torchdevice port` makes the edits"


class _Batch:
    """The files of one command, and what has become of them."""

    def __init__(self, only_shows: bool) -> None:
        self.only_shows = only_shows
        self.read = 0
        self.changed: set[Path] = set()
        self.refused = 0
        self._shown: set[str] = set()  # two notebooks may want the same edit in a module

    def each(self, paths: Iterable[Path], process: Callable[[SourceFile], None]) -> None:
        """Call `process` for each file under `paths`, and report those that cannot be read or written."""
        for position, path in enumerate(files_in(paths, lambda error: self._refuse(error.filename, error.strerror))):
            if position:
                gc.collect(0)  # the traces of the file before
            try:
                file = SourceFile(path)
                for cell in (cell for cell in file.program.cells if cell.parsed is None):
                    say("warning", output.place(path, cell), "skipped, since it is not valid Python")
                process(file)
                self.read += 1
            except OtherLanguage:
                pass
            except (BadFile, UnreadableNotebook) as error:
                self._refuse(path, str(error))
            except BrokenPipeError:
                raise
            except OSError as error:
                self._refuse(error.filename or path, f"{error.strerror}; nothing was changed")
            except Exception:
                self._refuse(path, "jupyter-torchdevice hit a fault of its own; please send us this traceback")
                print(*map(output.printable, traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)

    def _refuse(self, path: object, reason: str | None) -> None:
        self.refused += 1
        say("error", path, reason)

    def apply(self, file: SourceFile, program: Program) -> list[Path]:
        """Write the edits and return the files that changed, or else show the edits."""
        edited = program.edited()
        if not self.only_shows:
            self.changed.update(paths := file.save(edited))
            return paths
        for old in sorted(edited, key=lambda document: (document.path is not None, document.number or 0)):
            self.changed.add(path := file.path_of(old))
            if (diff := output.diff(path, old, edited[old])) not in self._shown:
                self._shown.add(diff)
                sys.stdout.write(diff)
        return []


def say(*parts: object) -> None:
    print(output.printable(": ".join(map(str, parts))), file=sys.stderr)


def check(paths: Sequence[Path], device: str | None, style: str, fixes: bool, only_shows: bool) -> int:
    """Print the problems in some files, perhaps after fixing them, and return the exit status."""
    kinds = [device] if device else ["cuda", "mps", "cpu"]
    machines = [Machine(() if kind == "cpu" else (f"{kind}:0",)) for kind in kinds]
    batch, found, read_in_part = _Batch(only_shows), dict[object, Located](), list[Path]()

    def check_file(file: SourceFile) -> None:
        if (fixes or only_shows) and batch.apply(file, engine.fixed(file.program, machines)):
            file = SourceFile(file.path)
        report = engine.check_on(file.program, machines)
        read_in_part.extend([] if report.is_whole else [file.path])
        for remark in report.remarks:
            say("warning", file.path, remark)
        for located in (_located(file, problem) for problem in report.problems):
            found.setdefault((located.position, located.problem.kind), located)

    batch.each(paths, check_file)
    problems = sorted(found.values(), key=lambda located: located.position)
    for line in () if only_shows else output.FORMATS[style](problems):
        print(line)
    if batch.changed:
        say(f"{'Would fix' if only_shows else 'Fixed'} {counted(len(batch.changed), 'file')}.")
    if style == "text" and not only_shows and not problems:
        print(_all_clear(batch.read - len(read_in_part), batch.refused + len(read_in_part)))
    has_failed = any(located.problem.severity == "error" for located in problems) or (only_shows and batch.changed)
    return _BAD_INPUT if batch.refused else _FOUND if has_failed else _CLEAN


def _all_clear(whole: int, unread: int) -> str:
    if not unread:
        return f"Found no problem in {counted(whole, 'file')}." if whole else "Found no file to check."
    return f"Could not check all of {counted(unread, 'file')}. Nothing was found in what was read."


def _located(file: SourceFile, problem: Problem) -> Located:
    caller = problem.caller
    reached_from = output.place(file.path_of(caller.document), caller.document, caller.node.lineno) if caller else ""
    problem = replace(problem, advice=_PORT_ADVICE) if problem.kind == "on-cpu" else problem
    return Located(file.path_of(problem.site.document), problem, reached_from)


def port(paths: Sequence[Path], only_shows: bool) -> int:
    """Rewrite some files to run on the best device, and return the exit status."""
    batch, partly_ported = _Batch(only_shows), list[Path]()
    version = next((found.version for found in metadata.distributions(name="torch")), "")

    def port_file(file: SourceFile) -> None:
        finding = engine.port(file.program, version)
        notes = [f"Unchanged. {finding.summary} {finding.explanation}"]
        for fix in finding.fixes[:1]:
            for path in batch.apply(file, fix.program):
                print(output.printable(f"Ported {path}" + f", which {file.path} imports" * (path != file.path)))
            notes = [f"{'Would be edited' if only_shows else 'Edited'}. {finding.explanation}", fix.note]
        for note in filter(None, [*notes, *finding.remarks]):
            say("note", file.path, note.strip())
        partly_ported.extend([file.path] if finding.falls_short else [])

    batch.each(paths, port_file)
    total = (
        f"{'Would change' if only_shows else 'Changed'} {counted(len(batch.changed), 'file')}, of {batch.read} read."
    )
    say(f"{total} Could not wholly port {len(partly_ported)}." if partly_ported else total)
    return _BAD_INPUT if batch.refused else _FOUND if partly_ported else _CLEAN
