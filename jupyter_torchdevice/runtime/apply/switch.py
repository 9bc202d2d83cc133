"""The map's switch for fastai's `default_device`. Alone, that setting would break each Learner that exists."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import namespace
from ..libraries import fastai
from ..live import devices, read, tensors
from ..live.read import Field
from .move import Move
from .places import Place
from .repairs import transact_or_refuse
from .steps import Assign
from .transaction import Journal, Step


def switch_default_device(shell: Any, cpu: bool) -> None:
    followers = {name: one for name, one in namespace.variables(shell).items() if fastai.follows_default_device(one)}
    setting = Assign(fastai.default_device_setting(), False if cpu else None)
    if cpu:
        transact_or_refuse([setting, Move(tuple(Place(shell.user_ns, name) for name in followers), "cpu", deep=True)])
        return
    # A deep move would also take what belongs on the CPU, such as the data set and the recorded losses.
    learners = [one for one in followers.values() if tensors.is_learner(one)]
    loaders = [read.attribute(one, "dls") if tensors.is_learner(one) else one for one in followers.values()]
    models = Move(tuple(Place(one, Field("model")) for one in learners), devices.best())
    transact_or_refuse([setting, models, *(_Redirect(one, devices.best()) for one in loaders)])


@dataclass(frozen=True)
class _Redirect(Step):
    """Have loaders deliver their batches to another device."""

    loaders: Any
    device: str

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = self.loaders.device
        journal.on_rollback(lambda: self.loaders.to(old))
        self.loaders.to(read.library("torch.device")(self.device))
        return ()
