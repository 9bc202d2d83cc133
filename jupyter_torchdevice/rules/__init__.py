"""One file or folder for each cause: when it applies, what it says and what it edits, on an error and in `check`.

Each defines a `Rule`, which `table` lists. `shared` has what several of them need.
"""
