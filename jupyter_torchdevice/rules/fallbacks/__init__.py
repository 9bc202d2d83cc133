"""The fixes that many cards end with, whatever the cause."""
