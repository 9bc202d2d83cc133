"""Choose the front end for a shell. Only the one that is chosen is imported."""

import re
from typing import Any

from .. import terminal
from ..frontend import Frontend
from ..session import Session


def frontend_for(session: Session) -> Frontend:
    if getattr(session.shell, "kernel", None) is None:
        return terminal.build()
    if _is_vscode(session.shell):  # first, since VS Code can connect to a Colab kernel
        from ..vscode.frontend import build
    elif _is_colab(session.shell):
        from ..colab.frontend import build
    else:
        from ..jupyter.frontend import build
    return build(session)


def _is_vscode(shell: Any) -> bool:
    """Whether the request is a VS Code notebook's. The environment would also match a JupyterLab in its terminal."""
    cell_id = getattr(shell, "parent_header", {}).get("metadata", {}).get("cellId")
    return bool(re.match(r"vscode-notebook-cell:.*\.ipynb", str(cell_id)))  # and not the Interactive window


def _is_colab(shell: Any) -> bool:
    """Whether the shell is Colab's own. Kaggle has `google.colab` installed too."""
    return type(shell).__module__.startswith("google.colab.")
