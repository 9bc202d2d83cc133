"""Choose how to reach the user: through a terminal, through ipywidgets, or through an editor's extension."""

from typing import TYPE_CHECKING

from .ipython.terminal import Terminal

if TYPE_CHECKING:
    from .ipython.extension import TorchDevice


def frontend_for(extension: "TorchDevice") -> Terminal:
    if getattr(extension.shell, "kernel", None) is None:
        return Terminal()
    from .widgets.jupyter import Jupyter

    return Jupyter(extension)
