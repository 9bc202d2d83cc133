"""Use the GPU: `port` rewrites a program for any machine, and `offer` turns the result into a card."""
