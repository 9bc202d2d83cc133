"""Read exceptions, their tracebacks and their frames. This needs no torch."""

import sys
import traceback
from collections.abc import Iterator
from itertools import islice
from types import FrameType, TracebackType
from typing import Any

from .. import private

# Wrappers quote the real error last; nothing that matters is in the middle of a huge message.
_ENDS = 4000


def last_error() -> BaseException | None:
    """Return the last error that was shown to the user, which is the one that `%debug` would open."""
    return getattr(sys, "last_value", None)


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception and those that it was raised from or during, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def message_of(error: BaseException) -> str:
    """Return the text that an exception was given. `str(error)` could run the user's own `__str__`."""
    texts = (part for part in error.args if type(part) is str)
    return "\n".join(text if len(text) < 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}" for text in texts)


def traceback_of(error: BaseException) -> list[TracebackType]:
    """Return the entries of an exception's traceback, outermost first."""
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def frames_in(error: BaseException | None) -> list[FrameType]:
    """Return the frames of an exception, and then those of each one that it was raised from or during."""
    return [frame for link in chain(error) for frame, _ in traceback.walk_tb(link.__traceback__)]


def position_of(entry: TracebackType) -> tuple[int | None, ...]:
    """Return the first line, last line, first column and last column of what an entry was running."""
    if sys.version_info >= (3, 11):
        return next(islice(entry.tb_frame.f_code.co_positions(), entry.tb_lasti // 2, None))
    import executing

    if node := executing.Source.executing(entry).node:
        return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
    return entry.tb_lineno, None, None, None


def module_of(frame: FrameType) -> str:
    """Return the name of the Python module whose code a frame runs."""
    return str(frame.f_globals.get("__name__"))


def locals_of(frame: FrameType) -> dict[str, Any]:
    """Return a function's variables. The top level of a cell or of a module has none of its own."""
    return {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)


def drop_copies_of_locals(error: BaseException | None) -> None:
    """Let go of what our reads have left on an error's frames, so that clearing those frames frees their tensors."""
    for frame in frames_in(error):
        private.drop_copy_of_locals(frame)
