"""One file for each kind of error: when it applies, what its card says, and what its fix changes."""
