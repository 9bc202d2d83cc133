"""Tell which kind of device error an exception is, if any: by its text, or else by what its frames hold."""

import dis
import linecache
import re
import sys
from dataclasses import dataclass
from types import TracebackType

from ...boundary import boundary
from ...libraries.messages import CUDA_LIBRARY, NNPACK, NO_HANDLE, kind_of
from ...model.kinds import Kind
from .tracebacks import chain, message_of, traceback_of

# A cuBLAS or cuDNN handle needs far less than this.
_ROOM_FOR_A_HANDLE = 2**29
_TEST_FOR_CUDA = re.compile(r"""^\s*(assert|if) .*(cuda\.is_available\(\)|[=!]= ["']cuda)""")


@dataclass(frozen=True)
class Recognised:
    """A device error, with its kind."""

    kind: Kind
    error: BaseException  # the innermost link of the chain that is a device error
    message: str


def recognise(error: BaseException) -> Recognised | None:
    """Return the device error that an exception is, or that it restates."""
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
    """Return the device error that one link of a chain is, going by its message and then by its frames."""
    kind = kind_of(message)
    if "torch" in sys.modules and (entries := traceback_of(error)):
        from .workers import could_not_spawn

        with boundary("reading the failed operation"):
            if kind is None and could_not_spawn(message, entries):
                kind = "loader"
            elif re.search(CUDA_LIBRARY, message):
                kind, message = _by_state_of_gpu(kind, message)
            elif kind == "moved-leaf" or (kind is None and "'NoneType'" in message):
                kind = _by_origin(kind, entries[-1])
            elif kind is None and _rewraps(error) and _demands_missing_cuda(entries[-1]):
                kind = "unavailable"
            elif isinstance(error, RuntimeError | ValueError):
                kind = _by_operands(kind, message, entries)
    return kind and Recognised(kind, error, message)


def _by_operands(kind: Kind | None, message: str, entries: list[TracebackType]) -> Kind | None:
    """Correct a kind by the operands' devices, since a kernel may complain of a shape or a dtype before those."""
    from . import devices, operands

    names_no_device = bool(re.search(NNPACK, message))
    if not names_no_device and (kind not in (None, "dtype", "operator") or not devices.in_use()):
        return kind
    met = operands.devices_met(entries)
    if len(met - {None}) > 1:
        return "mismatch"
    return None if names_no_device and None not in met else kind


def _by_origin(kind: Kind | None, entry: TracebackType) -> Kind | None:
    """Return "moved-leaf" only if a move made the tensor that is no leaf, since any arithmetic makes one too."""
    from . import operands

    suspects = operands.tensors_in(entry.tb_frame) if kind else list(operands.asked_for_gradient(entry))
    if any(map(operands.is_moved_leaf, suspects)):
        return "moved-leaf"
    return None if suspects else kind


def _by_state_of_gpu(kind: Kind | None, message: str) -> tuple[Kind | None, str]:
    """Correct a kind by asking the GPU, since after a device-side assert NVIDIA's libraries report other causes."""
    from . import devices

    if fault := devices.cuda_fault():
        return ("fatal", f"{fault}\n{message}") if kind_of(fault) == "fatal" else (kind, message)
    if not re.search(NO_HANDLE, message) or not (memory := devices.memory(devices.device_named("cuda") or "")):
        return kind, message
    if memory.free < _ROOM_FOR_A_HANDLE:
        return "out-of-memory", message
    return "fatal", f"With memory to spare, this is the sign of an earlier device-side assert: {message}"


def _demands_missing_cuda(entry: TracebackType) -> bool:
    """Tell whether an `assert` failed here, or a `raise` right under an `if`, for want of CUDA, in whatever words."""
    from . import devices

    above, line = (linecache.getline(entry.tb_frame.f_code.co_filename, entry.tb_lineno - back) for back in (1, 0))
    test = above if line.lstrip().startswith("raise ") else line
    return bool(_TEST_FOR_CUDA.search(test)) and not devices.count("cuda")


def _rewraps(error: BaseException) -> bool:
    """Tell whether an exception comes from a `raise` statement, as when a library restates an error."""
    return any(
        dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS" for last in traceback_of(error)[-1:]
    )
