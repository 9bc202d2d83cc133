"""What the card for a mismatch says about a model, and the order of its edits."""


def test_the_edit_of_the_faulty_line_comes_first(nb):
    nb.ok("offset = torch.ones(2)", "harmless so far")
    nb.ok("weights = torch.ones(2, device=device)")
    nb.ok("x = torch.ones(2)", "faulty")
    found = nb.fail("y = weights * x\nz = y + offset")
    assert [edit["cell_id"] for edit in found["fixes"][0]["edits"]] == ["faulty", "harmless so far"]
