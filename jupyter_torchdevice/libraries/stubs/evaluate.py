"""Hugging Face evaluate. Checked against 0.4. A metric copies what it is given to a table, from any device."""

from tracing import effect, plain


class EvaluationModule:
    def __init__(self, *_, **__):
        pass

    def add_batch(self, **_):
        effect("change", self)

    add = add_batch

    def compute(self, **_):
        effect("change", self)
        return plain()


Metric = load = combine = EvaluationModule
