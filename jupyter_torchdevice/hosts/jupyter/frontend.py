"""Put the parts of a Jupyter front end together."""

from IPython.display import display

from ...model.diagnosis import Diagnosis
from ...show import by_hand, card, notices
from ..frontend import Frontend
from ..jupyterlab.channel import Channel
from ..jupyterlab.editor import Editor
from ..jupyterlab.status import StatusBar
from ..reminder import Reminder
from ..session import Session
from .fixes import FixButtons
from .panels import Panels, widget_view
from .receipts import JupyterReceipts


def build(session: Session) -> Frontend:
    return Jupyter(session, Channel(session.shell), Reminder(widget_view)).frontend


class Jupyter:
    """The parts that work over one channel. VS Code uses them too, with cards of its own."""

    def __init__(self, session: Session, channel: Channel, reminder: Reminder) -> None:
        self.reminder, self._ledger, self._channel = reminder, session.ledger, channel
        self._editor = Editor(channel, session.notebook, reminder)
        status = StatusBar(session, channel)
        self.panels = Panels(channel, after_click=status.cell_finished)
        receipts = JupyterReceipts(session, channel, self._editor, self.panels)
        self.fixes = FixButtons(session, self._editor, self.panels, receipts, status)
        self.frontend = Frontend(self._show_card, receipts, (channel, status, self.panels, self.fixes, reminder))
        channel.on("recall", self._page_loaded)

    def _show_card(self, diagnosis: Diagnosis) -> None:
        display(card.bundle(diagnosis), raw=True)
        if not diagnosis.fixes:
            return
        is_listening = self._channel.is_caller_listening
        # Only ipywidgets can show a re-run that has no cell to run in.
        in_lab = bool(self._editor.id_of(diagnosis.cell)) if diagnosis.cell else is_listening
        panel = self.panels.new_card(self.panels.view(in_lab))
        self.fixes.offer(panel, diagnosis)
        panel.say("" if is_listening else by_hand.unchecked(diagnosis))
        panel.show()
        if not is_listening:
            self.reminder.move_here()

    def _page_loaded(self) -> None:
        self.panels.in_lab.send_all()
        if lost := self._ledger.lost():
            self._channel.send("refusal", reason=notices.lost(lost))
