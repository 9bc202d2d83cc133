"""Choose how to reach the user: through a terminal, through ipywidgets, or by an editor's own means."""

import re
from typing import TYPE_CHECKING, Any

from .ipython.terminal import Terminal

if TYPE_CHECKING:
    from .ipython.extension import TorchDevice


def frontend_for(extension: "TorchDevice") -> Terminal:
    shell = extension.shell
    if getattr(shell, "kernel", None) is None:
        return Terminal()
    if _is_vscode(shell):  # first, since VS Code can connect to a Colab kernel
        from .vscode.frontend import VSCode

        return VSCode(extension)
    if _is_colab(shell):
        from .colab.frontend import Colab

        return Colab(extension)
    from .widgets.frontend import Widgets

    return Widgets(extension)


def _is_vscode(shell: Any) -> bool:
    """The environment's variables would also match a JupyterLab that was started in VS Code's terminal."""
    cell_id = getattr(shell, "parent_header", {}).get("metadata", {}).get("cellId")
    return bool(re.match(r"vscode-notebook-cell:.*\.ipynb", str(cell_id)))  # and not the Interactive window


def _is_colab(shell: Any) -> bool:
    """Kaggle has `google.colab` installed too."""
    return type(shell).__module__.startswith("google.colab.")
