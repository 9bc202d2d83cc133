"""The one analysis: an abstract interpreter that reads the whole program, and the graph that it leaves.

The interpreter computes with devices, dtypes and storages in place of numbers. One run of it is a *trace*, and its
result is a `graph.Flow`. Start at `analysis`, or at `survey` to compare several machines.

- `values` are what it computes with, `memory` holds them in variables, and `tracer` records what happens to tensors.
- Python's rules are a chain of classes, each built on the one before: `tracer`, `objects`, `function_calls`, `calls`,
  `expressions`, `statements` and `interpreter`.
- `library` says what the calls of torch, NumPy and Python's own library do. `stubs` does so for other libraries.
- `kernel_view`, `live_values` and `observed_values` correct a trace by what a live kernel shows.

*Time* is a counter that goes up with each event of a trace. Code is *unread* if there is no source, table or stub for
it, and *dormant* if nothing calls it. A *crossing* is a place where a transfer could be written.
"""
