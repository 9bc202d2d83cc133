"""The kinds of diagnosis. docs/errors.md describes each."""

from typing import Literal

Kind = Literal[
    "mismatch", "host-conversion", "cpu-required", "unavailable", "load", "save", "dtype", "operator",
    "out-of-memory", "generator", "loader", "meta", "unmovable", "fatal", "moved-leaf", "on-cpu",
    "unowned-parameter", "repeated-copy", "idle-autocast", "clean", "compare", "profile",
    "non-blocking-read", "late-fallback", "unsynchronized-timing", "element-read", "emptied-cache",
]  # fmt: skip
