"""Plans the re-run of a failed cell: where it starts, and what it would do twice."""
