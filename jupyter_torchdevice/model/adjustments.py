"""The actions that change a live object in some other way than by moving it."""

from dataclasses import dataclass

from .actions import Action
from .evidence import Path


@dataclass(frozen=True)
class Narrow(Action):
    """Give the `wide` tensors or weights at a path, or the array there, the type `narrow`."""

    path: Path
    wide: str
    narrow: str


@dataclass(frozen=True)
class UseDtype(Action):
    """Make one of PyTorch's types the default."""

    dtype: str


@dataclass(frozen=True)
class MakeLeaf(Action):
    """Cut the moved copies at a path loose from the trainable tensors that they were made from."""

    path: Path
    takes_gradient: bool  # what has gone to the original so far is not going to be computed again


@dataclass(frozen=True)
class SetLoaderOptions(Action):
    """For the loaders at or just under a path, and for a dict of options there."""

    path: Path
    options: tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class GiveGenerator(Action):
    """Have the loaders at a path shuffle with a generator on a device."""

    path: Path
    device: str


@dataclass(frozen=True)
class AccumulateMetric(Action):
    """Wrap a function that the Learner at a path has as a metric."""

    path: Path
    function: str


@dataclass(frozen=True)
class WriteWeights(Action):
    """Save a CPU copy of a model's state dict, under a name that is still free."""

    path: Path
    file: str
    function: str = ""  # the one on the traceback whose variable the path starts at, if that is no global


@dataclass(frozen=True)
class KeepVacant(Action):
    """Refuse the fix if the file that its edit writes to has appeared since."""

    file: str


@dataclass(frozen=True)
class RestoreLearners(Action):
    """Give back what a failed export has set aside."""
