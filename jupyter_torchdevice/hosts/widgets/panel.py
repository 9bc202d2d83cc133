"""`Controls` made of ipywidgets, for a front end that has nothing of ours."""

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets
from IPython.display import display


class Panel:
    def __init__(self) -> None:
        self._widgets: list[Any] = []
        self._spent: list[Any] = []
        self._busy = threading.Lock()
        self._layout = self._own(ipywidgets.Layout(width="auto"))
        self._row = self._own(ipywidgets.HBox(layout=ipywidgets.Layout(flex_flow="row wrap")))
        self._row.add_class("torchdevice-buttons")
        self._message = self._own(ipywidgets.HTML(layout=self._layout))
        self._root = self._own(ipywidgets.VBox([self._row, self._message], layout=self._layout))

    def _own(self, widget: Any) -> Any:
        """A widget's layout and style are widgets too, and closing it leaves them open."""
        self._widgets += [widget, *(getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name))]
        return widget

    def add_button(self, caption: str, tooltip: str, on_click: Callable[[], object], primary: bool = False) -> None:
        def clicked(button: Any) -> None:
            if button not in self._spent and self._busy.acquire(blocking=False):
                self._spent.append(button)
                self._enable(False)
                on_click()

        style = "primary" if primary else ""
        button = self._own(
            ipywidgets.Button(description=caption, tooltip=tooltip, button_style=style, layout=self._layout)
        )
        button.on_click(clicked)
        self._row.children += (button,)

    def remove_buttons(self) -> None:
        self._spent += self._row.children
        self._row.children = ()

    def add_output(self) -> Callable[[list[dict[str, Any]]], None]:
        """Make room for a cell's outputs, and return the function that sets them."""
        area = self._own(ipywidgets.Output(layout=self._layout))
        self._root.children += (area,)
        return lambda outputs: setattr(area, "outputs", tuple(outputs))

    def say(self, html: str) -> None:
        self._message.value = html and f'<div role="status">{html}</div>'

    def finish(self, html: str) -> None:
        self.say(html)
        self._enable(True)
        self._busy.release()

    def refuse(self, html: str) -> None:
        self._spent.pop()
        self.finish(html)

    def _enable(self, enabled: bool) -> None:
        for button in self._row.children:
            button.disabled = not enabled or button in self._spent

    def show(self) -> None:
        view = {"model_id": self._root.model_id, "version_major": 2, "version_minor": 0}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)

    def close(self) -> None:
        while self._widgets:
            self._widgets.pop().close()
