"""Where each operand is, and how it got there. Nothing here runs or changes the user's code or objects."""
