"""The working notebooks, read from percent-format files."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path


@dataclass(frozen=True)
class Notebook:
    name: str
    source: str

    @property
    def cells(self):
        """What a front end would send: the text after each `# %%`, with `# %%time` made a real magic."""
        cells = re.split(r"(?m)^# %%\n", self.source)[1:]
        return tuple(re.sub(r"^# (?=%%)", "", cell.strip()) for cell in cells)

    @property
    def missing(self):
        """The libraries that it imports and that are not installed."""
        imported = set(re.findall(r"(?m)^(?:import|from) (\w+)", self.source))
        return sorted(name for name in imported if not find_spec(name))


def load_notebooks():
    paths = sorted(Path(__file__).with_name("notebooks").glob("*.py"))
    return [Notebook(path.stem, path.read_text(encoding="utf-8")) for path in paths]
