"""Which kind of device error an exception is, if any."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass

from ..knowledge.messages import kind_of
from ..model.kinds import Kind

# Wrappers quote the real error last; nothing that matters is in the middle of a huge message.
_ENDS = 4000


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
        if kind := kind_of(message):
            found = Recognised(kind, link, message)
        elif link.__cause__ is None and not _rewraps(link):
            break  # a fault of its own, in a handler that had dealt with what came before
    return found


def _rewraps(error: BaseException) -> bool:
    """Whether the exception comes from a `raise` statement, as when a library restates an error in its own words."""
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    return bool(traceback and dis.opname[traceback.tb_frame.f_code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS")
