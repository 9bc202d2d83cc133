"""Which kind of device error an exception is, if any: by its text, and where that falls short, by its operands."""

import dis
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import TracebackType

from ...boundary import boundary
from ...libraries.messages import CUDA_LIBRARY, NNPACK, NO_HANDLE, kind_of
from ...model.kinds import Kind
from .demands import demands_missing_cuda

# Wrappers quote the real error last; nothing that matters is in the middle of a huge message.
_ENDS = 4000
# A cuBLAS or cuDNN handle needs far less than this.
_ROOM_FOR_A_HANDLE = 2**29


@dataclass(frozen=True)
class Recognised:
    kind: Kind
    error: BaseException  # the innermost link of the chain that is a device error
    message: str


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and those that it was raised from or during, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def message_of(error: BaseException) -> str:
    """The text that the exception was given. `str(error)` could run the user's own `__str__`."""
    texts = (part for part in error.args if type(part) is str)
    return "\n".join(text if len(text) < 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}" for text in texts)


def recognise(error: BaseException) -> Recognised | None:
    found = None
    for link in chain(error):
        if not isinstance(link, Exception):
            break
        message = "" if isinstance(link, KeyError) else message_of(link)  # a key is the user's data, not a message
        if recognised := _judge(link, message):
            found = recognised
        elif link.__cause__ is None and not _rewraps(link):
            break  # a fault of its own, in a handler that had dealt with what came before
    return found


def _judge(error: Exception, message: str) -> Recognised | None:
    kind = kind_of(message)
    if "torch" in sys.modules and (entries := traceback_of(error)):
        with boundary("reading the failed operation"):
            if re.search(CUDA_LIBRARY, message):
                kind, message = _by_state_of_gpu(kind, message)
            elif kind == "moved-leaf" or (kind is None and "'NoneType'" in message):
                kind = _by_origin(kind, entries[-1])
            elif kind is None and _rewraps(error) and demands_missing_cuda(entries[-1]):
                kind = "unavailable"
            elif isinstance(error, RuntimeError | ValueError):
                kind = _by_operands(kind, message, entries)
    return kind and Recognised(kind, error, message)


def _by_operands(kind: Kind | None, message: str, entries: list[TracebackType]) -> Kind | None:
    """A kernel may complain of a shape, a dtype or itself before it looks at devices, if it ever does."""
    from . import devices, operands

    names_no_device = bool(re.search(NNPACK, message))
    if not names_no_device and (kind not in (None, "dtype", "operator") or not devices.in_use()):
        return kind
    met = operands.devices_met(entries)
    if len(met - {None}) > 1:
        return "mismatch"
    return None if names_no_device and None not in met else kind


def _by_origin(kind: Kind | None, entry: TracebackType) -> Kind | None:
    """Any arithmetic makes a tensor that is no leaf, and only a move makes that a device error."""
    from . import operands

    suspects = operands.tensors_in(entry.tb_frame) if kind else list(operands.asked_for_gradient(entry))
    if any(map(operands.is_moved_leaf, suspects)):
        return "moved-leaf"
    return None if suspects else kind


def _by_state_of_gpu(kind: Kind | None, message: str) -> tuple[Kind | None, str]:
    """After a device-side assert, NVIDIA's libraries report that they could not start, or had no memory."""
    from . import devices

    if fault := devices.cuda_fault():
        return ("fatal", f"{fault}\n{message}") if kind_of(fault) == "fatal" else (kind, message)
    if not re.search(NO_HANDLE, message) or not (memory := devices.memory(devices.device_named("cuda") or "")):
        return kind, message
    if memory.free < _ROOM_FOR_A_HANDLE:
        return "out-of-memory", message
    return "fatal", f"With memory to spare, this is the sign of an earlier device-side assert: {message}"


def traceback_of(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _rewraps(error: BaseException) -> bool:
    """Whether the exception comes from a `raise` statement, as when a library restates an error in its own words."""
    return any(
        dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS" for last in traceback_of(error)[-1:]
    )
