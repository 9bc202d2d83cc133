"""From paths to programs, and from edited programs back to files."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...model.program import Program
from ...source.document import Document
from ...source.files import compile_quietly, decode, is_installed
from ...source.ipynb import SavedNotebook
from ...source.masking import split_lines
from ...source.modules import LARGEST_MODULE, Modules
from ...source.saving import replace_file

_SUFFIXES = (".ipynb", ".py")
_NOT_THE_USERS = ("__pycache__", "node_modules", "site-packages", "dist-packages", "__MACOSX")
_LEFT_BY_GIT = {"<<<<<<< ": "merge conflict markers", "version https://git-lfs": "a Git LFS pointer"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class BadFile(Exception):
    """A file cannot be checked or edited. The message is one line that names the cause, to follow the file's name."""


def files_in(paths: Iterable[Path], on_error: Callable[[OSError], None]) -> list[Path]:
    """List each file once. A folder is searched, apart from what is hidden in it and from installed packages."""
    files: dict[str, Path] = {}
    for path in paths:
        for file in _search(path, on_error) if os.path.isdir(path) else [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _search(top: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, folders, names in os.walk(top, onerror=on_error):
        folders[:] = sorted(name for name in folders if _is_the_users(Path(folder, name)))
        paths = (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES) and name[0] != ".")
        yield from (path for path in paths if not is_installed(str(path.absolute())))


def _is_the_users(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_USERS or is_environment)


class SourceFile:
    """A notebook or a script, with the modules beside it that it imports."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise BadFile("it is not a regular file" if path.exists() else "there is no such file or folder")
        if path.suffix.lower() not in _SUFFIXES:
            raise BadFile("it is neither a .ipynb nor a .py file")
        self._notebook = SavedNotebook.read(path) if path.suffix.lower() == ".ipynb" else None
        cells = self._notebook.cells if self._notebook else [_script(path)]
        self.program = Program(cells, Modules([path.parent], cells, known=cells))

    def path_of(self, document: Document) -> Path:
        """Return the path of the file that a document is in, as the user would write it."""
        if not document.path or document in self.program.cells:
            return self.path
        return self.path.parent / os.path.relpath(document.path, self.path.parent.resolve())

    def save(self, edited: dict[Document, Document]) -> list[Path]:
        """Write all the files that have an edit, or else none of them."""
        new = {self.path_of(old): _encoded(old.path, after.text) for old, after in edited.items() if old.path}
        if self._notebook and (cells := {old: after.text for old, after in edited.items() if not old.path}):
            new = {self.path: self._notebook.edited(cells)} | new
        if any(is_installed(str(path.absolute())) for path in new):
            raise BadFile("it belongs to an installed package, which is never edited")
        written: dict[Path, bytes] = {}
        try:
            for path, data in new.items():
                old = path.read_bytes()
                replace_file(path, data)
                written[path] = old
        except BaseException:
            for path, data in written.items():
                replace_file(path, data)
            raise
        return list(new)


def _encoded(path: Path, text: str) -> bytes:
    return text.encode(decode(path.read_bytes())[1])


def _script(path: Path) -> Document:
    if path.stat().st_size > LARGEST_MODULE:
        raise BadFile(f"the file is larger than {LARGEST_MODULE // 10**6} MB")
    try:
        text = decode(path.read_bytes())[0]
    except (SyntaxError, ValueError):
        raise BadFile("the file is not UTF-8 text, nor in an encoding that it declares") from None
    script = Document(text, path=path.resolve())
    if script.parsed is None:
        raise BadFile(_why_not_python(text))
    return script


def _why_not_python(text: str) -> str:
    for number, line in enumerate(split_lines(text), 1):
        if mark := next((what for start, what in _LEFT_BY_GIT.items() if line.startswith(start)), None):
            return f"the file has {mark}, from line {number}"
    try:
        compile_quietly(text, "")
    except (SyntaxError, ValueError, RecursionError) as error:
        if isinstance(error, SyntaxError) and error.lineno:
            return f"the file is not valid Python, at line {error.lineno}: {error.msg}"
    return "the file is not valid Python"
