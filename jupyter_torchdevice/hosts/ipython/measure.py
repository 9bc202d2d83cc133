"""Carry out `%torchdevice compare` and `%%torchdevice profile`."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError

from ...boundary import boundary, fault_remarks
from ...model.diagnosis import Diagnosis
from ..frontend import Frontend, Listener
from ..session import Session

if TYPE_CHECKING:
    from ...runtime.measure.sampler import Sampler

# A `%%time` beside it goes too: it would hide the cell's source, and the card gives the time.
_PROFILE = re.compile(r"\s*(%%time\s+)?%%torchdevice[ \t]+profile[ \t]*(#.*)?(\r?\n|$)(%%time[ \t]*\r?\n)?")
_PROGRESS_WIDTH = 78


class Measurements(Listener):
    """Measures a call or a cell, and shows the card.

    A profiled cell is not run by a magic. Its first line is taken off and IPython runs the rest, so that its output,
    its errors, its traceback and any `await` are those of an ordinary cell.
    """

    def __init__(self, session: Session, frontend: Frontend) -> None:
        self._shell, self._session, self._frontend = session.shell, session, frontend
        self._profiled: tuple[Any, Sampler] | None = None  # IPython's `info` on the cell, and its sampler

    def start(self) -> None:
        self._shell.register_magic_function(self.torchdevice, "cell", "torchdevice")
        self._shell.input_transformers_cleanup.append(_without_profile_line)
        self._shell.events.register("post_run_cell", self._end_profile)

    def stop(self) -> None:
        self._shell.magics_manager.magics["cell"].pop("torchdevice", None)
        self._shell.input_transformers_cleanup.remove(_without_profile_line)
        self._shell.events.unregister("post_run_cell", self._end_profile)
        self._end_profile(None)

    def compare(self, call: str) -> str:
        """Show the card for a call, or return what is wrong with its text."""
        if "torch" not in sys.modules:
            return "Import torch and make a model first."
        faults: list[str] = []
        with boundary("comparing the devices", faults):
            from ...runtime.measure.call import BadCall
            from ...runtime.measure.compare import compare

            try:
                with _progress_line() as progress:
                    card = compare(call, self._shell.user_ns, progress)
            except BadCall as complaint:
                return str(complaint)
        if faults:
            card = Diagnosis("compare", "Could not compare this call.", remarks=tuple(fault_remarks(faults)))
        self._show(card)
        return ""

    def torchdevice(self, line: str, cell: str) -> None:
        """%%torchdevice profile: run the cell once, as usual, and show where its time went."""
        # Only a misspelling and `run_cell_magic` get here.
        if not _PROFILE.fullmatch(first_line := f"%%torchdevice {line}"):
            raise UsageError(f"There is no `{first_line.strip()}`. The cell magic is `%%torchdevice profile`.")
        self._shell.run_cell(f"{first_line}\n{cell}").raise_error()

    def cell_started(self, info: Any, cell_id: str | None) -> None:
        if not self._profiled and _PROFILE.match(info.raw_cell):
            from ...runtime.measure.sampler import Sampler

            self._profiled = info, Sampler(self._shell.user_global_ns)

    def _end_profile(self, result: Any) -> None:
        """Stop sampling when the profiled cell ends. `result` is None for a run that was cut short."""
        if not self._profiled or (result and result.info is not self._profiled[0]):
            return
        (_, sampler), self._profiled = self._profiled, None
        with boundary("making the profile"):
            from ...runtime.measure.profile import SHORTEST_CELL, card_for

            sampler.stop()
            # The card of a device error comes first. Its fix runs the cell again, and that run is profiled.
            has_card = self._session.ledger.last_diagnosis is not None
            if result and (result.success or not (has_card or sampler.total < SHORTEST_CELL)):
                self._show(card_for(sampler, self._session.notebook.document_of))

    def _show(self, card: Diagnosis) -> None:
        """Show a card without taking the place of an earlier one that `%torchdevice fix` would apply."""
        self._session.ledger.last_diagnosis = card
        self._frontend.show_card(card)


def _without_profile_line(lines: list[str]) -> list[str]:
    found = _PROFILE.match("".join(lines[:3]))
    return lines[len(found[0].splitlines()) :] or ["\n"] if found else lines


@contextmanager
def _progress_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a message in place of the last. A carriage return does that in every host."""
    stream = sys.stdout

    def show(message: str) -> None:
        print(f"\r{message[:_PROGRESS_WIDTH]:{_PROGRESS_WIDTH}}", end="", file=stream, flush=True)

    try:
        yield lambda message: show(f"{message}…")
    finally:
        show("")
        print(end="\r", file=stream, flush=True)
