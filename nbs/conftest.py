"""nbval lets a `raises-exception` cell pass without raising. Here a lesson whose error has gone away fails."""

import pytest

# The tags that limit an error to some machines, and what `practice.device()` prints on those that do not have it.
SPARED = {
    "needs-accelerator": ["Using the CPU"],
    "needs-mps": ["Using the CPU", "machine's cuda"],
    "needs-simulator": ["Using the CPU", "Using this machine's"],
}
GREETING = pytest.StashKey[str]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if cell := getattr(item, "cell", None):
        if "practice.device()" in cell.source:
            item.parent.stash[GREETING] = "".join(output.get("text", "") for output in item.test_outputs)
        tags, greeting = cell.metadata.get("tags", []), item.parent.stash.get(GREETING, "")
        spared = any(words in greeting for tag in tags for words in SPARED.get(tag, []))
        raised = any(output.output_type == "error" for output in item.test_outputs)
        if "raises-exception" in tags and not raised and not spared:
            item.raise_cell_error("The cell should have failed, and ran")
    return result
