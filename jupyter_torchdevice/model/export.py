"""What only the live frames can tell of a Learner's failed export."""

from dataclasses import dataclass

from .evidence import Failure


@dataclass(frozen=True)
class FailedExport(Failure):
    """A failure to save that came out of `Learner.export`."""

    can_leave: bool = False  # its model, its loaders and its last loss are all that it has on the accelerator
