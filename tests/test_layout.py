"""The shape of the package. The order of its layers is held by `lint-imports`."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import grimp
import pytest

import jupyter_torchdevice
from jupyter_torchdevice.libraries import stub_files

PACKAGE = Path(jupyter_torchdevice.__file__).parent
# `tracing` is our own, `datasets` is also a parameter of torch's `ConcatDataset`, and `evaluate` is a verb.
WITH_A_STUB = stub_files.packages() - {"tracing", "datasets", "evaluate"}
WITHOUT_A_STUB = {"cv2", "hugging ?face", "matplotlib", "pandas", "PIL", "scikit", "scipy", "sklearn", "tqdm"}


def sources(folder):
    return [path for path in sorted(folder.rglob("*.py")) if stub_files.FOLDER not in path.parents]


@pytest.mark.parametrize("folder", ["flow", "placement"])
def test_the_analysis_names_no_library_but_torch_and_numpy(folder):
    library = re.compile(rf"(?<![a-z])(?:{'|'.join(WITH_A_STUB | WITHOUT_A_STUB)})(?![a-z])", re.IGNORECASE)
    named = {path.name: library.findall(path.read_text("utf-8")) for path in sources(PACKAGE / folder)}
    assert named
    assert {file: names for file, names in named.items() if names} == {}


def test_only_its_adapter_knows_a_live_fastai():
    files = [path for folder in ("hosts", "rerun", "runtime", "show") for path in sources(PACKAGE / folder)]
    naming = [path for path in files if re.search("fast(ai|core)", path.read_text("utf-8"))]
    assert naming == [PACKAGE / "runtime" / "libraries" / "fastai.py"]


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in sources(PACKAGE):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(str(path.relative_to(PACKAGE)))
    assert files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_no_imports_run_in_a_circle():
    """Imports inside functions and under `TYPE_CHECKING` count too."""
    graph = grimp.build_graph(PACKAGE.name, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # its `CycleError` names the circle
    assert order.index(f"{PACKAGE.name}.flow.analysis") < order.index(f"{PACKAGE.name}.engine")
