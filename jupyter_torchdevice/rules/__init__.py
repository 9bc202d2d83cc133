"""One file for each cause: when it applies, what it says, and what it changes. `table` lists them by kind."""
