"""Running the failed cell again: where to start, and what that would do twice."""
