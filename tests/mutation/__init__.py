"""The mutation test: take one transfer out of a working notebook, and see whether clicking puts it right.

    python -m tests.mutation [--only NOTEBOOK_OR_FAULT_ID ...] [--sample N] [--seed S] [--diff] [--list]

A notebook is a percent-format file in notebooks/. It picks its device portably, is seeded, and ends with
`result`, a dict of numbers or lists of numbers that depend on its training and evaluation.
"""
