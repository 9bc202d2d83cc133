"""Draw a panel with ipywidgets."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
from IPython.display import display

from ..panel import Button, Panel


class WidgetView:
    """A box of widgets: the buttons, the message, and the outputs of any re-run."""

    def __init__(self, other_forms: Mapping[str, object] | None = None) -> None:
        """Make the widgets. `other_forms` go in the output ahead of them, by MIME type."""
        self._other_forms = other_forms or {}
        self._widgets: list[Any] = []
        self._buttons: dict[str, Any] = {}
        self._layout = self._own(ipywidgets.Layout(width="auto"))
        self._row = self._own(ipywidgets.HBox(layout=ipywidgets.Layout(flex_flow="row wrap")))
        self._row.add_class("torchdevice-buttons")
        self._message = self._own(ipywidgets.HTML(layout=self._layout))
        self._root = self._own(ipywidgets.VBox([self._row, self._message], layout=self._layout))

    def _own(self, widget: Any) -> Any:
        """Note a widget for `close`, with its layout and style, which closing it would leave open."""
        self._widgets += [widget, *(getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name))]
        return widget

    def show(self, panel: Panel) -> None:
        self.redraw(panel)
        root = {"model_id": self._root.model_id, "version_major": 2, "version_minor": 0}
        display({**self._other_forms, "application/vnd.jupyter.widget-view+json": root, "text/plain": ""}, raw=True)

    def redraw(self, panel: Panel) -> None:
        self._row.children = tuple(self._widget_for(panel, key, button) for key, button in panel.buttons.items())
        self._message.value = panel.message and f'<div role="status">{panel.message}</div>'

    def _widget_for(self, panel: Panel, key: str, button: Button) -> Any:
        if key not in self._buttons:
            style = "primary" if button.primary else ""
            widget = ipywidgets.Button(
                description=button.caption, tooltip=button.tooltip, button_style=style, layout=self._layout
            )
            widget.on_click(lambda _: panel.click(key))
            self._buttons[key] = self._own(widget)
        self._buttons[key].disabled = not panel.is_enabled(button)
        return self._buttons[key]

    def add_output(self) -> Callable[[list[dict[str, Any]]], None]:
        """Make room for a cell's outputs, and return the function that sets them."""
        area = self._own(ipywidgets.Output(layout=self._layout))
        self._root.children += (area,)
        return lambda outputs: setattr(area, "outputs", tuple(outputs))

    def close(self, panel: Panel) -> None:
        while self._widgets:
            self._widgets.pop().close()
