"""Hold the trace's beliefs against what really happens on the host device. Unknown passes, and a wrong belief fails."""
