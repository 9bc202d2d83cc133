"""The steps that change live objects and files, and the transaction that makes them all or none."""
