"""Change live objects and files: one file for each kind of change, and a transaction that makes all or none."""
