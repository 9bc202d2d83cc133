"""How the extension reaches the user: through a terminal, through ipywidgets, or through our JupyterLab extension."""

from typing import TYPE_CHECKING

from .terminal import Terminal

if TYPE_CHECKING:
    from ..extension import TorchDevice


def frontend_for(extension: "TorchDevice") -> Terminal:
    return Terminal()
