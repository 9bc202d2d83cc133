"""Bind the names in the patterns of a `match` statement."""

import ast
from collections.abc import Iterator

from ..source.site import Site
from .objects import Objects
from .values import ANY, UNKNOWN, Container, Value


def captures(tracer: Objects, pattern: ast.pattern, value: Value, site: Site) -> Iterator[tuple[str, Value]]:
    """Yield each name that a pattern binds, with its part of the value."""
    if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
        yield name, UNKNOWN if isinstance(pattern, ast.MatchStar) else value
    for inner, part in _parts(tracer, pattern, value, site):
        yield from captures(tracer, inner, part, site)


def _parts(tracer: Objects, pattern: ast.pattern, value: Value, site: Site) -> Iterator[tuple[ast.pattern, Value]]:
    """Yield the patterns directly inside a pattern, each with the value that it is matched against."""

    def item(key: object, *sorts: str) -> Value:
        fits = type(value) is Container and value.sort in sorts
        return tracer.item(value, key, site) if fits else UNKNOWN

    match pattern:
        case ast.MatchAs(pattern=ast.pattern() as inner):
            yield inner, value
        case ast.MatchOr(patterns):
            yield from ((subpattern, value) for subpattern in patterns)
        case ast.MatchSequence(patterns):
            has_star = any(isinstance(subpattern, ast.MatchStar) for subpattern in patterns)
            yield from (
                (subpattern, item(ANY if has_star else at, "list", "tuple")) for at, subpattern in enumerate(patterns)
            )
        case ast.MatchMapping(keys, patterns):
            yield from zip(patterns, (item(getattr(key, "value", ANY), "dict") for key in keys), strict=True)
        case ast.MatchClass(_, patterns, names, named):
            fields = getattr(getattr(value, "of_class", None), "fields", [])
            for at, subpattern in enumerate(patterns):
                yield subpattern, tracer.attribute(value, fields[at], site) if at < len(fields) else UNKNOWN
            yield from zip(named, (tracer.attribute(value, name, site) for name in names), strict=True)
