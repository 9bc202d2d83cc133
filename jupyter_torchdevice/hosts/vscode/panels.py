"""A card's buttons in VS Code."""

from IPython.display import display

from ..jupyterlab.panel import MIME, LabPanel, LabPanels
from ..widgets.panel import Panel


class CardPanel(LabPanel):
    """Our extension draws it inside the output of the card that has its id."""

    def __init__(self, panels: LabPanels, card_id: str) -> None:
        super().__init__(panels)
        self._id = card_id

    def show(self) -> None:
        self._panels.open[self._id] = self
        self._redraw()


class EarlyPanel(Panel):
    """VS Code draws the first form of an output that it can: the widgets, unless our extension is there after all."""

    def show(self) -> None:
        widget = {"application/vnd.jupyter.widget-view+json": self._root.get_view_spec()}
        display({MIME: {"id": "", "whenClosed": ""}, **widget, "text/plain": ""}, raw=True)
