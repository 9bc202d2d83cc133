"""The package's version. A test holds pyproject.toml and the two extensions in js/ to it."""

__version__ = "0.2.0"
