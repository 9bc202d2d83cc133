"""The card of `%torchdevice check`, for cells that have not run."""

import re

from .cells import SETUP
from .lab import expect

CELLS = [
    SETUP,
    "%torchdevice check",
    "# Plot\nx = torch.ones(3, device=device)\nx.numpy()",
    "# Predict\nmodel = nn.Linear(3, 1).to(device)\nmodel(torch.ones(3))",
    "print(unfinished",
    "# Count\ntorch.ones(3, device=device).numpy()",
]


def test_rows_name_and_link_their_cells_in_the_order_of_the_diffs(lab):
    lab.open(*CELLS)
    lab.run(0, 1)
    card = lab.notebook.get_by_role("group", name="Device report")
    expect(card.locator("tr")).to_contain_text(["code cell 3, line 3", "code cell 4, line 3", "code cell 6, line 2"])
    expect(card.locator("tr").first).to_contain_text("first line: # Plot")
    expect(card.locator(".torchdevice-excerpt a")).to_have_text(["code cell 3", "code cell 4", "code cell 6"])
    expect(card).to_contain_text("Could not read code cell 5, which begins print(unfinished: it has a syntax error.")
    lab.screenshot("check-card", card)
    card.locator("tr").get_by_role("link", name="code cell 6").click()
    expect(lab.cell(5)).to_have_class(re.compile("jp-mod-active"))
