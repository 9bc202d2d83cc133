"""Make the panels of cards and receipts, take their clicks to the main thread, and close the oldest."""

from collections import deque
from collections.abc import Callable, Mapping

from ...show import notices
from .. import tickets
from ..frontend import Listener
from ..jupyterlab.channel import Channel
from ..jupyterlab.view import LabPanels, LabView
from ..panel import Panel, PanelView

_MOST_CARDS, _MOST_RESULTS = 8, 32  # how many keep their buttons


def widget_view(other_forms: Mapping[str, object] | None = None) -> PanelView:
    """Make a view out of ipywidgets, which is slow to import and so is imported only here."""
    from ..widgets.view import WidgetView

    return WidgetView(other_forms)


class Panels(Listener):
    """The panels that are open."""

    def __init__(self, channel: Channel, after_click: Callable[[], None]) -> None:
        self.in_lab = LabPanels(channel)
        self._channel, self._after_click = channel, after_click
        self._cards: deque[Panel] = deque()
        self._results: deque[Panel] = deque()
        self._retired: deque[Panel] = deque()

    def warm_up(self) -> None:
        if not self._channel.is_caller_listening:
            from ..widgets import view  # noqa: F401

    def stop(self) -> None:
        tickets.void_all()
        for panels in (self._cards, self._results, self._retired):
            _close_all_but(0, panels)

    def view(self, in_lab: bool, when_closed: str = notices.CLOSED) -> PanelView:
        return LabView(self.in_lab, when_closed) if in_lab else widget_view()

    def new_card(self, view: PanelView) -> Panel:
        _close_all_but(_MOST_CARDS - 1, self._cards)
        self._cards.append(panel := Panel(view, self._dispatch))
        return panel

    def new_result(self) -> Panel:
        _close_all_but(_MOST_RESULTS - 1, self._results)
        self._results.append(panel := Panel(self.view(self._channel.is_caller_listening, ""), self._dispatch))
        return panel

    def close_card(self, panel: Panel) -> None:
        if panel in self._cards:
            self._cards.remove(panel)
            panel.close()

    def keep_as_result(self, panel: Panel) -> None:
        _move(panel, self._cards, self._results)

    def retire(self, panel: Panel) -> None:
        """Take away a panel's buttons. Only the latest such panel stays open, for its last message."""
        panel.remove_buttons()
        _move(panel, self._results, self._retired)
        _close_all_but(1, self._retired)

    def _dispatch(self, work: Callable[[], None]) -> None:
        def in_turn() -> None:
            work()
            self._after_click()

        ticket = tickets.issue(in_turn)
        if self._channel.is_caller_listening:
            self._channel.send("request", ticket=ticket)
        else:
            from ..widgets import loopback

            loopback.redeem(ticket)


def _move(panel: Panel, source: deque[Panel], target: deque[Panel]) -> None:
    if panel in source:
        source.remove(panel)
        target.append(panel)


def _close_all_but(most: int, panels: deque[Panel]) -> None:
    while len(panels) > most:
        panels.popleft().close()
