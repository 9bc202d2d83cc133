"""The shape of a table of behaviours."""

from collections.abc import Mapping
from typing import NamedTuple


class Library(NamedTuple):
    """What the functions and classes of PyTorch, of NumPy's world or of Python do."""

    # For each behaviour in `flow.library`, the qualified names that have it. `<tensor>.view` is a method of
    # anything in that role, `a.{b,c}` is short for two names, and `*` matches anything. An outright name wins
    # over a pattern, and a longer pattern over a shorter.
    behaviours: Mapping[str, str]
    aliases: Mapping[str, str] = {}  # other names of its modules, and the one that the tables use
