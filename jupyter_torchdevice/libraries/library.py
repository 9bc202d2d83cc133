"""The shape of a library's table."""

from collections.abc import Mapping
from typing import NamedTuple


class Library(NamedTuple):
    # For each behaviour in `flow.library`, the qualified names that have it. `<tensor>.view` is a method of
    # anything in that role, `a.{b,c}` is short for two names, and `*` matches anything. An outright name wins
    # over a pattern, and a longer pattern over a shorter.
    behaviours: Mapping[str, str]
    exports: Mapping[str, Mapping[str, str]] = {}  # for `from package... import *`: each name, and what it means
    aliases: Mapping[str, str] = {}  # other names of its modules, and the one that the tables use
