"""The `%torchdevice` magic."""

import re
import sys
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand
from IPython.display import display

from ...model.diagnosis import Diagnosis, Fix
from ...runtime.change.transaction import Refusal
from ...runtime.observe.tracebacks import last_error
from ...runtime.session.ledger import AppliedFix
from ...runtime.session.rerun import awaits
from ...show import map as map_view
from ..doctor import doctor
from ..frontend import Frontend, Listener
from ..session import Session
from .measure import Measurements

_FIX_LINE = re.compile(r"%torchdevice[ \t]+fix(?:[ \t]+([\w-]+))?\s*")
_LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")


class MagicError(UsageError):
    """An error of the magic, which IPython shows as one line with no traceback."""

    def _render_traceback_(self) -> list[str]:  # IPython's own short form is not for subclasses
        return [str(self)]


class TorchDeviceMagics(Listener):
    """Registers `%torchdevice`, and carries out its subcommands."""

    def __init__(self, session: Session, frontend: Frontend) -> None:
        self.shell, self._session, self._ledger, self._frontend = session.shell, session, session.ledger, frontend
        self._last_error: dict[str, object] = {}
        self.measurements = Measurements(session, frontend)

    def start(self) -> None:
        self.shell.register_magic_function(self.torchdevice, "line", "torchdevice")
        self.shell.input_transformers_cleanup.append(self._await_fix)

    def stop(self) -> None:
        self.shell.magics_manager.magics["line"].pop("torchdevice", None)
        vars(self.shell.magics_manager.user_magics).pop("torchdevice", None)
        self.shell.input_transformers_cleanup.remove(self._await_fix)

    @no_var_expand  # the braces in a call to compare are Python's
    def torchdevice(self, line: str) -> None:
        """See what lives on which device, use the GPU, and fix device errors.

        %torchdevice                  the device map
        %torchdevice gpu              show the edits that put this notebook on the best device
        %torchdevice check            find what will fail, or fail silently, before it runs
        %torchdevice compare CALL     time a call such as model(x) on the CPU and on the GPU, and compare its numbers
        %%torchdevice profile         run a cell, and show where its time went
        %torchdevice fix [N or id]    apply a fix from the last card (by default the first), and re-run a failed cell
        %torchdevice undo             take back the last fix
        %torchdevice release          free the memory that only IPython's history holds
        %torchdevice doctor           say what this machine has, and try the fixes on its real errors
        %torchdevice help             this text

        For the settings, run `%config TorchDevice`.
        """
        match line.partition("#")[0].split():
            case []:
                self._catch_up()
                display(map_view.bundle(self._session.device_map()), raw=True)
            case ["gpu" | "check" as subject]:
                self._catch_up()  # or `%torchdevice fix` would, and take an old error's card for the latest
                self._frontend.show_card(self._session.diagnoser.report(subject))
            case ["compare", *_]:
                if complaint := self.measurements.compare(line.strip().removeprefix("compare")):
                    raise self._error(complaint)
            case ["release"]:
                self._release()
            case ["fix", *choice] if len(choice) < 2:
                if applied := self._apply(*map(self.shell.var_expand, choice)):
                    self._conclude(self._session.reruns.run(applied))
            case ["undo"]:
                self._undo()
            case ["doctor"]:
                doctor()
            case ["help" | "--help" | "-h"]:
                print(re.sub(r"(?m)^ {8}", "", self.torchdevice.__doc__ or "").strip())
            case _:
                known = "gpu, check, compare CALL, release, fix [N or id], undo, doctor, help"
                raise self._error(f"There is no `%torchdevice {line.strip()}`. The subcommands are: {known}.")

    def _catch_up(self) -> None:
        self._session.diagnoser.catch_up(self._frontend)

    def _release(self) -> None:
        if "torch" not in sys.modules:
            print("There is nothing to release.")
            return
        from ...runtime.change.release import release_history

        display(map_view.bundle(release_history()), raw=True)

    def _apply(self, choice: str = "") -> AppliedFix | None:
        """Apply a fix, and return it if a re-run is due."""
        self._catch_up()
        if not (diagnosis := self._ledger.diagnosis) or not self._ledger.has_offer:
            print("There is nothing to fix.")
            return None
        try:
            applied = self._ledger.apply(diagnosis, self._choose(diagnosis, choice))
        except Refusal as refusal:
            raise self._error(f"{refusal} Nothing was changed.") from None
        self._frontend.receipts.edit_cells(applied.fix.edits)
        if not applied.fix.rerun:
            self._frontend.receipts.show_applied(applied)
        return applied if applied.fix.rerun else None

    def _choose(self, diagnosis: Diagnosis, choice: str) -> Fix:
        if not choice:
            return self._ledger.open_fixes(diagnosis)[0]
        for number, fix in enumerate(diagnosis.fixes, 1):
            if choice in (str(number), fix.id, *fix.other_ids):
                return fix
        offered = ", ".join(f"{number} ({fix.id})" for number, fix in enumerate(diagnosis.fixes, 1))
        raise self._error(f"There is no fix {choice}. The fixes are: {offered}.")

    def _conclude(self, result: Any) -> None:
        if error := result.error_before_exec or result.error_in_exec:
            raise self._error(f"The cell was run again, and failed with {type(error).__name__}.")

    def _undo(self) -> None:
        if not self._ledger.made:
            print("There is nothing to undo.")
            return
        try:
            self._ledger.undo(applied := self._ledger.made[-1])
        except Refusal as refusal:
            raise self._error(f"{refusal} Nothing was changed.") from None
        self._frontend.receipts.edit_cells(applied.undo_edits)
        self._frontend.receipts.show_undone(applied)

    # ---- A magic cannot await, so for a cell that does, the magic's line becomes a call that can

    def _await_fix(self, lines: list[str]) -> list[str]:
        found = len(lines) == 1 and _FIX_LINE.fullmatch(lines[0])
        diagnosis = self._ledger.diagnosis
        if not (found and diagnosis and diagnosis.cell and awaits(diagnosis.cell)):
            return lines
        return [f"await get_ipython().find_line_magic('torchdevice').__self__.fix_async({found[1] or ''!r})\n"]

    async def fix_async(self, choice: str) -> None:
        if applied := self._apply(choice):
            self._conclude(await self._session.reruns.run_async(applied))

    # ---- Our own errors must not take the place of the user's for `%debug`

    def _error(self, message: str) -> MagicError:
        self._last_error = {name: vars(sys)[name] for name in _LAST_ERROR if name in vars(sys)}
        return MagicError(message)

    def cell_finished(self) -> None:
        # A caller may have caught ours, and failed on its own later.
        if isinstance(last_error(), MagicError):
            vars(sys).update(self._last_error)
        self._last_error = {}
