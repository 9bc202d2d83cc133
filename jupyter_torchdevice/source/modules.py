"""Find the user's own modules, by the names that their code imports them under."""

import os
from collections.abc import Iterable
from pathlib import Path

from .document import Document
from .files import decode, is_installed

LARGEST_MODULE = 1_000_000  # bytes


class Modules:
    """Finds and reads the user's modules in some folders.

    A `%%writefile` cell comes before the file that it makes, since each run of it would overwrite an edit there.
    """

    def __init__(self, folders: Iterable[Path], cells: Iterable[Document] = (), known: Iterable[Document] = ()) -> None:
        self._folders = [folder.resolve() for folder in folders if not is_installed(str(folder.resolve() / "a.py"))]
        self._by_path = {document.path: document for document in known if document.path}
        self._by_path |= {
            (folder / cell.writes).resolve(): cell for cell in cells if cell.writes for folder in self._folders[:1]
        }
        self._by_name: dict[str, Document | None] = {}
        self._homes: dict[str, list[Path]] = {}

    def __call__(self, name: str) -> Document | None:
        if name not in self._by_name:
            package, *inner = name.split(".")
            folders = self._homes_of(package) if inner else self._folders if name else []
            stems = (folder.joinpath(package, *inner) for folder in folders)
            paths = (path for stem in stems for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")))
            own = (path for path in paths if path in self._by_path or self._is_the_users(path))
            self._by_name[name] = next(filter(None, map(self.at, own)), None)
        return self._by_name[name]

    @staticmethod
    def _is_the_users(path: Path) -> bool:
        """Whether a file exists and is no library's. An editable install may put one in the user's folder."""
        return os.path.isfile(path) and not is_installed(str(path))

    def _homes_of(self, package: str) -> list[Path]:
        """Return the folders that have a package. A library has none, so its submodules need no look at the disk."""
        if package not in self._homes:
            is_unsaved = any(package in path.parts for path in self._by_path)
            self._homes[package] = [home for home in self._folders if is_unsaved or os.path.isdir(home / package)]
        return self._homes[package]

    def at(self, path: Path) -> Document | None:
        """Return the module in a file, or None if the file is missing, too large or no Python."""
        if path not in self._by_path:
            try:
                if path.stat().st_size > LARGEST_MODULE:
                    return None
                path = path.resolve()
                self._by_path.setdefault(path, Document(decode(path.read_bytes())[0], path=path))
            except (OSError, SyntaxError, ValueError):
                return None
        return self._by_path[path] if self._by_path[path].parsed else None
