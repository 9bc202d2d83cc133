"""Small helpers for the sentences on a card."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as `1 cell` or `1,200 cells`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(names: Iterable[str], most: int = 4) -> str:
    """Join names as `a`, `a and b` or `a, b and c`."""
    unique = [name if len(name) <= 48 else f"{name[:47]}…" for name in dict.fromkeys(names)]
    if len(unique) > most:
        unique[most - 1 :] = [f"{len(unique) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))
