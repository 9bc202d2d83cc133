"""How the extension reaches the user: through a terminal, through ipywidgets, or through our JupyterLab extension."""

from typing import TYPE_CHECKING

from .terminal import Terminal

if TYPE_CHECKING:
    from ..extension import TorchDevice


def frontend_for(extension: "TorchDevice") -> Terminal:
    if getattr(extension.shell, "kernel", None) is None:
        return Terminal()
    from .jupyter import Jupyter

    return Jupyter(extension)
