"""The `%torchdevice` magic."""

import re
import sys
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.display import display

from ...model.diagnosis import Diagnosis, Fix
from ...runtime.change.transaction import Refusal
from ...runtime.session.ledger import AppliedFix
from ...runtime.session.rerun import awaits

if TYPE_CHECKING:
    from .extension import TorchDevice

_FIX_LINE = re.compile(r"%torchdevice[ \t]+fix(?:[ \t]+([\w-]+))?\s*")
_LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")


class MagicError(UsageError):
    """Shown as one line, with no traceback."""


class TorchDeviceMagics:
    def __init__(self, extension: "TorchDevice") -> None:
        self.extension, self.shell = extension, extension.shell
        self._last_error: dict[str, object] = {}

    def start(self) -> None:
        self.shell.register_magic_function(self.torchdevice, "line", "torchdevice")
        self.shell.input_transformers_cleanup.append(self._await_fix)

    def stop(self) -> None:
        self.shell.magics_manager.magics["line"].pop("torchdevice", None)
        vars(self.shell.magics_manager.user_magics).pop("torchdevice", None)
        self.shell.input_transformers_cleanup.remove(self._await_fix)

    def torchdevice(self, line: str) -> None:
        """See what lives on which device, use the GPU, and fix device errors.

        %torchdevice                  the device map
        %torchdevice gpu              show the edits that put this notebook on the best device
        %torchdevice check            find what will fail, or fail silently, before it runs
        %torchdevice fix [N or id]    apply a fix from the last card (by default the first), and re-run a failed cell
        %torchdevice undo             take back the last fix
        %torchdevice release          free the memory that only IPython's history holds
        %torchdevice help             this text

        For the settings, run `%config TorchDevice`.
        """
        match line.partition("#")[0].split():
            case []:
                self.extension.catch_up()
                display(self.extension.device_map())
            case ["gpu" | "check" as subject]:
                self.extension.report(subject)
            case ["release"]:
                self._release()
            case ["fix", *choice] if len(choice) < 2:
                if repair := self._apply(*choice):
                    self._conclude(self.extension.reruns.run(repair))
            case ["undo"]:
                self._undo()
            case ["help" | "--help" | "-h"]:
                print(re.sub(r"(?m)^ {8}", "", self.torchdevice.__doc__ or "").strip())
            case _:
                known = "gpu, check, release, fix [N or id], undo, help"
                raise self._error(f"There is no `%torchdevice {line.strip()}`. The subcommands are: {known}.")

    def _release(self) -> None:
        if "torch" not in sys.modules:
            print("There is nothing to release.")
            return
        from ...runtime.change.release import release_history

        display(release_history())

    def _apply(self, choice: str = "") -> AppliedFix | None:
        """Apply a fix, and return the repair if a re-run is due."""
        extension = self.extension
        extension.catch_up()
        if not (diagnosis := extension.ledger.diagnosis) or not extension.ledger.has_offer:
            print("There is nothing to fix.")
            return None
        try:
            repair = extension.ledger.apply(diagnosis, self._choose(diagnosis, choice))
        except Refusal as refusal:
            raise self._error(f"{refusal} Nothing was changed.") from None
        extension.frontend.edits_made(repair.fix.edits)
        if not repair.fix.rerun:
            extension.frontend.show_receipt(repair)
        return repair if repair.fix.rerun else None

    def _choose(self, diagnosis: Diagnosis, choice: str) -> Fix:
        if not choice:
            return self.extension.ledger.open_fixes(diagnosis)[0]
        for number, fix in enumerate(diagnosis.fixes, 1):
            if choice in (str(number), fix.id):
                return fix
        offered = ", ".join(f"{number} ({fix.id})" for number, fix in enumerate(diagnosis.fixes, 1))
        raise self._error(f"There is no fix {choice}. The fixes are: {offered}.")

    def _conclude(self, result: Any) -> None:
        if error := result.error_before_exec or result.error_in_exec:
            raise self._error(f"The cell was run again, and failed with {type(error).__name__}.")

    def _undo(self) -> None:
        ledger = self.extension.ledger
        if not ledger.made:
            print("There is nothing to undo.")
            return
        try:
            ledger.undo(repair := ledger.made[-1])
        except Refusal as refusal:
            raise self._error(f"{refusal} Nothing was changed.") from None
        self.extension.frontend.edits_made(repair.undo_edits)
        self.extension.frontend.show_undone(repair)

    # ---- A magic cannot await, so for a cell that does, the magic's line becomes a call that can

    def _await_fix(self, lines: list[str]) -> list[str]:
        found = len(lines) == 1 and _FIX_LINE.fullmatch(lines[0])
        diagnosis = self.extension.ledger.diagnosis
        if not (found and diagnosis and diagnosis.cell and awaits(diagnosis.cell)):
            return lines
        return [f"await get_ipython().find_line_magic('torchdevice').__self__.fix_async({found[1] or ''!r})\n"]

    async def fix_async(self, choice: str) -> None:
        if repair := self._apply(choice):
            self._conclude(await self.extension.reruns.run_async(repair))

    # ---- Our own errors must not take the place of the user's for `%debug`

    def _error(self, message: str) -> MagicError:
        self._last_error = {name: vars(sys)[name] for name in _LAST_ERROR if name in vars(sys)}
        return MagicError(message)

    def is_own(self, error: BaseException | None) -> bool:
        return isinstance(error, MagicError)

    def cell_finished(self) -> None:
        if self.is_own(getattr(sys, "last_value", None)):  # a caller may have caught ours, and failed on its own later
            vars(sys).update(self._last_error)
        self._last_error = {}
