"""Rewrite what ties a program to one kind of machine, so that it picks the best device of any."""
