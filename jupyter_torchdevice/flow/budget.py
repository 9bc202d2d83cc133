"""The limits of a trace. docs/limits.md states them."""

import ast
from collections import Counter

EXPRESSIONS = 150_000  # in all
READINGS = 1_000  # of one expression, for one top-level statement. It stops calls that multiply.
DEEPEST = 32  # calls inside calls


class OutOfBudget(Exception):
    """The trace has met a limit, and gives up on the current top-level statement."""


class Budget:
    """Counts the expressions that a trace reads, so that it ends soon on any program."""

    def __init__(self) -> None:
        self.left = EXPRESSIONS
        self._readings: Counter[ast.expr] = Counter()

    def begin_statement(self, is_failed: bool = False) -> None:
        """Start a top-level statement. The one that has failed gets its share, whatever the others have spent."""
        self.left = max(self.left, EXPRESSIONS // 10) if is_failed else self.left
        spent = {} if is_failed else {node: count for node, count in self._readings.items() if count > READINGS}
        self._readings = Counter(spent)  # what has multiplied once would do so again

    def spend(self, node: ast.expr) -> None:
        """Count one reading of an expression, and raise `OutOfBudget` if that is one too many."""
        self.left -= 1
        self._readings[node] += 1
        if self.left < 0 or self._readings[node] > READINGS:
            raise OutOfBudget
