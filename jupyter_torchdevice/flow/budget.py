"""The limits of a trace. docs/limits.md states them."""

import ast
from collections import Counter

EXPRESSIONS = 150_000  # in all
READINGS = 1_000  # of one expression, for one top-level statement. It stops calls that multiply.
DEEPEST = 32  # calls inside calls


class OutOfBudget(Exception):
    pass


class Budget:
    def __init__(self) -> None:
        self.left = EXPRESSIONS
        self._readings: Counter[ast.expr] = Counter()

    def begin_statement(self, is_failed: bool = False) -> None:
        """The statement that has failed gets a share of its own, however much the others have spent."""
        self.left = max(self.left, EXPRESSIONS // 10) if is_failed else self.left
        spent = {} if is_failed else {node: count for node, count in self._readings.items() if count > READINGS}
        self._readings = Counter(spent)  # what has multiplied once would do so again

    def spend(self, node: ast.expr) -> None:
        self.left -= 1
        self._readings[node] += 1
        if self.left < 0 or self._readings[node] > READINGS:
            raise OutOfBudget
