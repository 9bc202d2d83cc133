"""Tell when a DataLoader has failed because its workers are spawned, as on macOS and Windows, and not forked.

A spawned worker is sent its dataset by pickle, and has to import each class and function in it.
"""

from itertools import islice, pairwise
from types import FunctionType, TracebackType

from .. import private
from . import read
from .reach import reachable
from .tracebacks import module_of

_LOADER, _PICKLER = "torch.utils.data.dataloader", "multiprocessing.reduction"
_MOST_OBJECTS = 10_000  # that are searched for one of the notebook's definitions


def could_not_spawn(message: str, entries: list[TracebackType]) -> bool:
    """Tell whether a loader could not pickle what its workers need, or they died because they cannot import it."""
    frames = [(module_of(entry.tb_frame), entry.tb_frame) for entry in entries]
    if not (owners := [frame.f_locals.get("self") for module, frame in frames if module == _LOADER]):
        return False
    calls = pairwise(module for module, _ in frames)
    if any(caller.startswith("multiprocessing.popen_") and callee == _PICKLER for caller, callee in calls):
        return True
    return "exited unexpectedly" in message and any(map(_spawns_with_notebook_code, owners))


def _spawns_with_notebook_code(iterator: object) -> bool:
    """Tell whether a loader's iterator has spawned workers, and sent them a class or a function of the notebook's."""
    workers = read.entries(read.attribute(iterator, private.WORKERS))
    methods = (read.attribute(read.attribute(worker, private.PROCESS_HANDLE), "method") for _, worker in workers)
    if not any(method in ("spawn", "forkserver") for method in methods):
        return False
    sent = reachable([read.attribute(iterator, name) for name in private.SENT_TO_WORKERS], through_code=True)
    definitions = (obj for obj in islice(sent, _MOST_OBJECTS) if type(obj) is FunctionType or read.is_a(obj, type))
    return any(read.module_of(definition) == "__main__" for definition in definitions)
