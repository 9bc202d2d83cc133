"""What to say and what to change: `errors` for a cell that has failed, and `checks` for code that has not run.

`table` gives each kind of error its rule and its `fallbacks`.
"""
