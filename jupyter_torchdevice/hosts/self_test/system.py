"""What the machine has, as far as that can be told without PyTorch."""

import platform
import subprocess
from importlib import metadata

from ...version import __version__

_PACKAGES = ("ipython", "ipykernel", "ipywidgets", "jupyterlab", "notebook")
_DRIVER_SECONDS = 5


def system_facts() -> dict[str, str]:
    """Return the first rows of the report."""
    mac = platform.mac_ver()[0]
    system = f"macOS {mac}" if mac else f"{platform.system()} {platform.release()}"
    versions = {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}
    return {
        "jupyter_torchdevice": __version__,
        "System": f"{system} on {platform.machine()}, Python {platform.python_version()}",
        "Jupyter": ", ".join(f"{name} {version}" for name, version in versions.items()),
        "GPUs found": "Apple silicon" if mac and platform.machine() == "arm64" else _nvidia_gpus() or "none",
    }


def _nvidia_gpus() -> str:
    """Return the GPUs that NVIDIA's driver lists, whatever build of PyTorch is installed."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        rows = subprocess.run(query, capture_output=True, text=True, timeout=_DRIVER_SECONDS, check=True).stdout
    except FileNotFoundError:
        return ""
    except (OSError, subprocess.SubprocessError):
        return "nvidia-smi is installed, and fails"
    return "; ".join(row.replace(", ", ", driver ") for row in rows.splitlines())
