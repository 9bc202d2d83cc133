"""What `check` looks for, one file each. A check takes an analysis, and yields one problem for each cause."""
