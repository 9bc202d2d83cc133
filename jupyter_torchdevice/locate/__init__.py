"""Where each operand is, and how it got there. Nothing here runs or changes the user's code or objects.

Looking forwards is one interpreter in five layers, each a subclass of the one before: `evaluate` (expressions),
`callees`, `iteration`, `calls` and `forecast` (statements). Looking backwards starts at `bindings`.
"""
