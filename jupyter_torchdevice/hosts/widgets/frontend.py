"""Where our JupyterLab extension is missing, as on Kaggle, the user has to make the edits."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...model.diagnosis import Diagnosis
from ...model.program import Edit
from ...runtime.notebook import Notebook
from ...show import by_hand
from ..controls import Controls
from ..jupyterlab.channel import Channel
from ..jupyterlab.editor import Editor
from ..jupyterlab.panel import LabPanel
from .jupyter import Jupyter
from .reminder import Area, Reminder

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice


class RemindingEditor(Editor):
    def __init__(self, channel: Channel, notebook: Notebook, reminder: Reminder) -> None:
        super().__init__(channel, notebook)
        self._reminder = reminder

    def edit(self, edits: Iterable[Edit], **sequel: object) -> list[Edit]:
        unmade = super().edit(edits, **sequel)
        if not self._channel.is_caller_listening:  # there, what is left is a console's input, which nobody can edit
            self._reminder.add(unmade)
        return unmade


class Widgets(Jupyter):
    def __init__(self, extension: "TorchDevice", channel: Channel | None = None) -> None:
        super().__init__(extension, channel)
        self._reminder = Reminder(self._new_area, extension.shell, self.cell_id)
        self._editor = RemindingEditor(self._channel, self._notebook, self._reminder)

    def start(self) -> None:
        self._reminder.start()
        super().start()

    def stop(self) -> None:
        self._reminder.stop()
        super().stop()

    def cell_finished(self) -> None:
        super().cell_finished()
        self._reminder.cell_finished()

    def show_card(self, diagnosis: Diagnosis) -> None:
        super().show_card(diagnosis)
        if diagnosis.fixes and not self._channel.is_caller_listening:
            self._reminder.move_here()

    def _add_fixes(self, panel: Controls, diagnosis: Diagnosis) -> None:
        super()._add_fixes(panel, diagnosis)
        if not isinstance(panel, LabPanel):
            panel.say(self._before_click(diagnosis))

    def _before_click(self, diagnosis: Diagnosis) -> str:
        return "" if self._channel.is_caller_listening else by_hand.unchecked(diagnosis)

    def _new_area(self) -> Area:
        from .panel import Panel

        return Panel()
