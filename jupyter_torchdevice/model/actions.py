"""What a fix does to live objects, as data. Only the runtime carries these out."""

from collections.abc import Mapping
from dataclasses import dataclass

from .evidence import Path


class Action:
    """A change to live objects, as data. `runtime.change` turns it into steps."""


# ---- Tensors and modules


@dataclass(frozen=True)
class MoveTo(Action):
    """Do what `x = x.to(device)` does. A `deep` move also takes plain attributes, and devices that objects store."""

    paths: tuple[Path, ...]
    device: str
    deep: bool = False
    only_from: str = ""  # a kind of device, if what is elsewhere is to stay


@dataclass(frozen=True)
class RegisterAttribute(Action):
    """Make a plain attribute a buffer or a ModuleList, in each instance of the class of the module at `path`."""

    path: Path
    name: str
    device: str
    beside: str = ""  # the name of a new ModuleList, if the attribute itself is to stay plain


@dataclass(frozen=True)
class Narrow(Action):
    """Give the `wide` tensors or weights at a path, or the array there, the type `narrow`."""

    path: Path
    wide: str
    narrow: str


@dataclass(frozen=True)
class MakeLeaf(Action):
    """Make leaves of the tensors at a path that came from moving a trainable tensor."""

    path: Path
    takes_gradient: bool = True  # what has gone to the original so far is not going to be computed again


@dataclass(frozen=True)
class DropGraphs(Action):
    """Detach the tensors at a path, or with `as_numbers` take the `.item()` of each."""

    path: Path
    as_numbers: bool = False


@dataclass(frozen=True)
class ClearGradients(Action):
    """Drop what half a backward pass has left in the model or the optimizer at a path."""

    path: Path


@dataclass(frozen=True)
class CastWeights(Action):
    """Give the float32 parameters of the model at a path a smaller dtype, and keep no copy of the old ones."""

    path: Path
    dtype: str


@dataclass(frozen=True)
class Toggle(Action):
    """Turn on a setting of the object at a path. `on` and `off` are calls of its methods, as source text."""

    path: Path
    on: str
    off: str


@dataclass(frozen=True)
class RemoveFailedHooks(Action):
    """Remove the hooks that a library's failed call has left on a model."""


# ---- Variables


@dataclass(frozen=True)
class SetValue(Action):
    """Give a variable, an attribute or an item what its edited line would."""

    path: Path
    sort: str  # `constant`; or `device` or `library`, for which the value is a name
    value: object
    file: str = ""  # the user's module whose global it is, if it is none of the notebook's


@dataclass(frozen=True)
class MakeAgain(Action):
    """Assign an expression to its variable once more, for an object whose device or size is fixed when it is made."""

    name: str
    expression: str


@dataclass(frozen=True)
class Renumber(Action):
    """Give new values to the numbers at `paths`, and to those in `fields` of whatever is under `owners`."""

    new: Mapping[int | None, int]  # by the old value. Any other number stays.
    paths: tuple[Path, ...] = ()
    owners: tuple[Path, ...] = ()
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class Forget(Action):
    """Bind a variable to None."""

    name: str


@dataclass(frozen=True)
class StepOneByOne(Action):
    """Turn `foreach` off in the optimizer whose step has failed."""


# ---- Data loaders


@dataclass(frozen=True)
class SetLoaderOptions(Action):
    """Set options of the loaders at or just under a path, and in a dict of options there."""

    path: Path
    options: tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class GiveGenerator(Action):
    """Have the loaders at a path shuffle with a generator on a device."""

    path: Path
    device: str


# ---- The kernel


@dataclass(frozen=True)
class SetDefaultDevice(Action):
    """Make a device PyTorch's default."""

    device: str


@dataclass(frozen=True)
class UseDtype(Action):
    """Make one of PyTorch's types the default."""

    dtype: str


@dataclass(frozen=True)
class ReleaseHistory(Action):
    """Free what the last error's frames hold, and what these entries of `Out` do."""

    outputs: tuple[int, ...] = ()


# ---- Files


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


# ---- A framework that runs the training loop


@dataclass(frozen=True)
class SwitchFrameworkToCpu(Action):
    """Do what `default_device(False)` does, with each Learner following it."""


@dataclass(frozen=True)
class AddCallback(Action):
    """Give the Learner at a path a callback that is made from one number."""

    path: Path
    callback: str  # its class's qualified name
    argument: int


@dataclass(frozen=True)
class AccumulateMetric(Action):
    """Have a metric function of the Learner at a path run once for each epoch, on CPU copies."""

    path: Path
    function: str


@dataclass(frozen=True)
class RestoreLearners(Action):
    """Give Learners back the data and the optimizer that a failed export has set aside."""
