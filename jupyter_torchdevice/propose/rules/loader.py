"""`loader`: a DataLoader's worker processes met data that is on an accelerator."""

import re

from .. import loaders
from ..plan import Finding, Inquiry, listing


def examine(inquiry: Inquiry) -> Finding:
    failure = inquiry.failure
    if "forked" in failure.message and not re.search("DataLoader|_worker_loop", failure.message):
        return Finding(
            "A forked process cannot use CUDA.",
            'Start it with `multiprocessing.get_context("spawn")`, or keep its work on the CPU.',
        )
    remedy = loaders.with_option(inquiry, "num_workers", 0, "no-workers", "Load {} without worker processes")
    culprits = remedy.culprits if remedy else []
    return Finding(
        f"{listing(one.name for one in culprits) or 'A DataLoader'} has worker processes, and they cannot "
        f"use the accelerator.",
        "Data that is already there needs no workers. "
        "To keep them, keep the dataset on the CPU and move each batch in the loop.",
        culprits,
        [remedy] if remedy else [],
    )
