"""The one analysis: an abstract interpreter that follows the whole program, and the graph that it leaves.

`values` are what it computes with, and `memory` is where it keeps them. `tracer` records what happens to tensors in
a `graph.Flow`. `expressions`, `statements` and `calls` are Python's rules, and `library` has the libraries'.
`kernel_view`, `live_values` and `observed_values` hold it against a live kernel, and `analysis` is the way in.
"""
