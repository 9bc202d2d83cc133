"""Follows a fix from its card to the click, the re-run and Undo."""
