"""Hold what the trace believes against what really happens on the host device. `unknown` passes; a wrong belief fails."""
