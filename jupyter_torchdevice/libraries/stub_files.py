"""Find and parse the stubs: the Python files in `stubs/`, which say where a library's calls send tensors."""

import ast
from functools import cache, cached_property
from pathlib import Path

from ..source import syntax
from ..source.document import Document
from .facts import NO_FACTS, Facts, declared

FOLDER = Path(__file__).with_name("stubs")


class Stub(Document):
    """One library's stub. All of the library's modules share its one namespace."""

    @property
    def package(self) -> str:
        return self.name.removesuffix(".py")

    @cached_property
    def definitions(self) -> dict[str, ast.stmt]:
        """The top-level statement that binds each name."""
        return {name: statement for statement in self.statements for name in _names_bound_by(statement)}

    @cached_property
    def exports(self) -> dict[str, str]:
        """The names that `from package import *` gives, each with its qualified name."""
        own = {name: f"{self.package}.{name}" for name in self.definitions if not name.startswith("_")}
        imports = (line for line in self.statements if isinstance(line, ast.Import | ast.ImportFrom))
        imported = {name: meaning for line in imports for name, meaning in imported_by(line).items()}
        return {name: meaning for name, meaning in (own | imported).items() if not meaning.startswith("tracing.")}

    @cached_property
    def alias_of(self) -> str | None:
        """The package that this one is another name for, if the stub ends in `from package import *`."""
        match self.statements[-1]:
            case ast.ImportFrom(package, [ast.alias("*")]):
                return package
        return None


def imported_by(statement: ast.Import | ast.ImportFrom) -> dict[str, str]:
    """Return the names that a stub's import binds, each with its qualified name."""
    prefix = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
    return {alias.asname or alias.name: prefix + alias.name for alias in statement.names}


def _names_bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [*imported_by(statement)]
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    return [*syntax.stored_names(getattr(statement, "targets", ()))]


@cache
def packages() -> frozenset[str]:
    """The names of the packages that have a stub."""
    return frozenset(path.stem for path in FOLDER.glob("*.py"))


@cache
def stub_for(name: str) -> Stub | None:
    """Return the stub of the package that a qualified name is in."""
    package = name.partition(".")[0]
    if package != name or package not in packages():
        return stub_for(package) if package != name else None
    path = FOLDER / f"{package}.py"
    stub = Stub(path.read_text("utf-8"), path=path)
    return stub_for(stub.alias_of) if stub.alias_of else stub


def split(name: str) -> tuple[str, str, list[str]]:
    """Split a qualified name into its submodule, the class or function in that, and the attributes that follow."""
    _, *parts = name.split(".")
    at = next((index for index, part in enumerate(parts) if part[:1].isupper()), len(parts) - 1)
    return ".".join(parts[:at]), parts[at] if parts else "", parts[at + 1 :]


def facts_of(name: str) -> Facts:
    """Return what a stub declares about a function, by its qualified name."""
    stub = stub_for(name)
    definition = stub and stub.definitions.get(name.partition(".")[2])
    return declared(definition, NO_FACTS) if isinstance(definition, ast.FunctionDef) else NO_FACTS
