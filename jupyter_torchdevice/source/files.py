"""The user's own `.py` files, as opposed to installed packages."""

import ast
import io
import os
import sys
import sysconfig
import tokenize
import warnings
from collections.abc import Iterator
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from types import CodeType

from .document import Document

_INSTALLED = {"site-packages", "dist-packages"}
_NOT_THE_USERS = (
    Path(sysconfig.get_path("stdlib")),
    Path(__file__).parent.parent,
    Path("/nix/store"),
    Path("/gnu/store"),
)
# An editable install is usually the user's own project. These packages never are.
_LIBRARIES = (
    "IPython accelerate decorator fastai fastcore ipykernel ipywidgets lightning pytorch_lightning torch torchvision "
    "traitlets transformers"
).split()


def decode(data: bytes) -> tuple[str, str]:
    """Return a Python file's text, with its line ends as they are, and its encoding."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data.replace(b"\r", b"\n")).readline)
    return data.decode(encoding), encoding


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of every function and class inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def compile_quietly(text: str | ast.Module, filename: str, flags: int = 0) -> CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code: CodeType = compile(text, filename, "exec", flags, dont_inherit=True)
    return code


@lru_cache(maxsize=4096)
def is_installed(filename: str) -> bool:
    """Whether a file belongs to Python or to a library, wherever that has been put, or is a link to such a file."""
    if (real := os.path.realpath(filename)) != os.path.abspath(filename) and is_installed(real):
        return True
    path = Path(filename)
    libraries = (Path(root) for name in _LIBRARIES for root in getattr(sys.modules.get(name), "__path__", ()))
    if _INSTALLED.intersection(path.parts) or any(map(path.is_relative_to, (*_NOT_THE_USERS, *libraries))):
        return True
    return any(path.relative_to(root).as_posix() in _recorded(root) for root in sys.path if path.is_relative_to(root))


@lru_cache(maxsize=16)
def _recorded(root: str) -> set[str]:
    """Return the files that an installer has put in a folder, as `pip install --target` does."""
    records = (found.read_text("RECORD") or "" for found in metadata.distributions(path=[root]))
    return {line.partition(",")[0] for record in records for line in record.splitlines()}


def user_file(code: CodeType) -> Document | None:
    """Return the file that `code` is from, unless it is installed, or has been edited since it was imported."""
    if is_installed(code.co_filename) or not code.co_filename.endswith(".py") or not os.path.isfile(code.co_filename):
        return None
    if "ipykernel_" in code.co_filename or "ipython-input" in code.co_filename:  # a debugger's copy of a cell
        return None
    try:
        document, compiled = _parse(code.co_filename, Path(code.co_filename).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None
    return document if _signature(code) in compiled else None


def _signature(code: CodeType) -> tuple[object, ...]:
    return code.co_name, code.co_code, code.co_names, tuple(code.co_lines())


@lru_cache(maxsize=32)
def _parse(filename: str, data: bytes) -> tuple[Document, set[tuple[object, ...]]]:
    text, _ = decode(data)
    compiled = {_signature(code) for code in code_objects(compile_quietly(text, filename))}
    return Document(text, path=Path(filename).resolve()), compiled
