"""The shape of a table of behaviours."""

from collections.abc import Mapping
from typing import NamedTuple


class Library(NamedTuple):
    """A table that gives a behaviour to each function and class of PyTorch, of NumPy and its kin, or of Python."""

    # For each behaviour in `flow.library`, the qualified names that have it. `<tensor>.view` is a method of
    # anything in that role, `a.{b,c}` is short for two names, and `*` matches anything. An outright name wins
    # over a pattern, and a longer pattern over a shorter.
    behaviours: Mapping[str, str]
    aliases: Mapping[str, str] = {}  # other names of its modules, and the one that the tables use
