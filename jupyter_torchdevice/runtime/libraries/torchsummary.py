"""torchsummary takes its hooks off a model only if the forward pass succeeds (1.5.1)."""

from collections.abc import Iterable
from typing import ClassVar

from torch.utils.hooks import RemovableHandle

from ...model.actions import RemoveFailedHooks
from ..adapters import Adapter
from ..change.places import Namespace, live_objects
from ..change.transaction import Journal, Step
from ..observe import read


def _remove_failed_hooks(action: RemoveFailedHooks, namespace: Namespace) -> list[Step]:
    return [_RemoveHooks()]


class _RemoveHooks(Step):
    """Remove the hooks of every attempt. Each records all later calls, and keeps its model from being pickled."""

    def apply(self, journal: Journal) -> Iterable[Step]:
        for handle in live_objects(lambda obj: type(obj) is RemovableHandle):
            hook = (handle.hooks_dict_ref() or {}).get(handle.id)
            if read.closure(hook) and read.module_of(hook).startswith("torchsummary."):
                journal.on_commit(handle.remove)
        return ()


class _Torchsummary(Adapter):
    steps: ClassVar = {RemoveFailedHooks: _remove_failed_hooks}


ADAPTER = _Torchsummary()
