"""The card, the map and the indicator, as views of plain data."""

import re
from dataclasses import replace

from jupyter_torchdevice.hosts.widgets.transcript import Transcript
from jupyter_torchdevice.model.devicemap import DeviceMap, DeviceMemory, Row
from jupyter_torchdevice.model.diagnosis import Culprit, Diagnosis, Fix, Rerun
from jupyter_torchdevice.model.program import Edit
from jupyter_torchdevice.show import card, diff, indicator, receipt
from jupyter_torchdevice.show import map as map_view
from jupyter_torchdevice.source.document import Document
from tests.support.static import rewriting

GB = 2**30


def edit(before, after):
    return Edit(Document(before, count=2), Document(after, count=2))


def test_every_string_stays_text():
    bad = "<script>\x1b[2J`<script>`"
    fix = Fix(
        bad,
        bad,
        rewriting([Document(bad, count=2)], "{}!".format),
        (),
        bad,
        rerun=Rerun(warning=bad),
        note=bad,
        irreversible=bad,
    )
    diagnosis = Diagnosis("mismatch", bad, bad, (Culprit(bad, bad, bad, bad),), fixes=(fix, replace(fix)))
    diagnosis = replace(diagnosis, remarks=(bad,))
    found = DeviceMap((Row(bad, bad, "model", {bad: 1}, bad),), {bad: 1})
    for bundle in (
        card.bundle(diagnosis),
        receipt.applied(fix, fix.edits),
        receipt.undone(fix, ()),
        map_view.bundle(found),
    ):
        assert "<script>" not in bundle["text/html"]
        assert "&lt;script&gt;" in bundle["text/html"]
        assert "\x1b" not in bundle["text/plain"]


def words(html):
    return re.sub(r"<[^>]+>", "", html)


def test_a_diff_shows_the_lines_between_two_changes_or_says_that_it_does_not():
    before = "save()\n" + "".join(f"x{n} = 1\n" for n in range(5)) + "    show(y)"
    after = before.replace("save()", "out()\nsave()\nback()").replace("show(y)", "show(y.cpu())")
    assert diff.as_text([edit(before, after)]).splitlines() == [
        "cell [2]: save()",
        "   1 + out()",
        "   2   save()",
        "   3 + back()",
        "       ⋮",
        "   7 -     show(y)",
        "   9 +     show(y.cpu())",
    ]


def test_the_change_at_the_end_of_a_very_long_line_is_shown():
    data = f"x = tensor({list(range(5000))})"
    removed, added = diff.as_text([edit(data, f"{data}.to(device)")]).splitlines()[1:]
    assert removed.endswith("4999])")
    assert added.endswith("4999]).to(device)")
    assert len(added) < 100


def test_a_huge_diff_says_how_much_it_leaves_out():
    edits = [edit("a = 1\n" * 10_000, "a = 2\n" * 10_000)]
    assert "Too long to show: another 19,800 lines in 1 cell." in diff.as_text(edits)
    assert "Too long to show: another 19,000 lines in 1 cell." in diff.as_html(edits)


def test_a_card_leads_with_the_cause_and_has_every_line_of_every_fix():
    def fix(name, cells):
        documents = [Document(f"x{n} = f()", f"id{n}") for n in range(cells)]
        return Fix(name, name, rewriting(documents, lambda text: f"{text}.{name}()"), button=name, rerun=None)

    fixes = fix("cuda", 10), fix("cpu", 3)
    diagnosis = Diagnosis("mismatch", "Summary", fixes=fixes, cell=Document("f()"), remarks=("Checked all 14 cells",))
    html, plain = card.as_html(diagnosis), card.as_text(diagnosis)
    for view in (words(html), plain):
        assert all(f"+ {edit.after.text}" in view for fix in fixes for edit in fix.edits)
        assert "Checked all 14 cells" in view
    unfolded = words(re.sub(r"(?<=</summary>).*?</details>", "", html))
    assert re.findall(r"\+ (x\d)", unfolded) == [f"x{n}" for n in range(7)]
    assert re.findall(r"Show .*? cells", unfolded) == ["Show another 6 lines in 3 cells", "Show 6 lines in 3 cells"]
    assert 'href="#cell-id=id9"' in html
    assert 'aria-label="Device error"' in html


def test_a_card_with_no_failed_cell_is_no_error():
    fix = Fix("use-gpu", "Move it", rewriting([Document("a", count=2)], str.upper), rerun=None)
    diagnosis = Diagnosis("on-cpu", "model is on the CPU.", fixes=(fix,))
    for view in card.bundle(diagnosis).values():
        assert not re.search("error|re-run", view, re.IGNORECASE)


def test_a_split_model_says_where_its_parts_are():
    homes = {"mps:0": ("model.body",), "cpu": ("model.fc",)}
    row = Row("model", "Net", "model", {"mps:0": GB, "cpu": 2048}, homes=homes)
    found = DeviceMap((row,), row.bytes, {"mps:0": DeviceMemory(4 * GB, 16 * GB, 12 * GB)}, complete=False)
    text = map_view.as_text(found)
    assert "mps:0  [#####               ]  4 GB used, 12 GB free of 16 GB" in text
    assert "split: model.fc on cpu" in text
    assert "model.fc here, the rest on mps:0" in text
    assert "no name" in text
    assert "partial" in text
    assert indicator.label(found, {}) == "mps:0 + cpu · 4 / 16 GB"


def test_a_traceback_is_listed_only_on_the_device_where_it_holds_something():
    model = Row("model", "Net", "model", {"mps:0": GB})
    frames = Row("the last traceback", "frames", "traceback", {"mps:0": 0, "cpu": 2048}, is_history=True)
    on_mps, on_cpu = map_view.as_text(DeviceMap((model, frames), {"mps:0": GB, "cpu": 2048})).split("\n\n")
    assert "traceback" not in on_mps
    assert "the last traceback" in on_cpu


def test_the_indicator_prefers_models_to_tensors():
    data = Row("data", "Tensor", "tensor", {"cpu": GB})
    model = Row("model", "Net", "model", {"cuda:1": 8}, homes={"cuda:1": ("model",)})
    assert indicator.label(DeviceMap((data, model), {"cpu": GB, "cuda:1": 8}), {}) == "cuda:1"
    assert indicator.label(DeviceMap((data,), {"cpu": GB}), {}) == "cpu"


def test_the_indicator_says_when_the_accelerator_is_taken():
    model = Row("model", "Net", "model", {"cpu": 8}, homes={"cpu": ("model",)})
    learner = Row("learn", "Learner", "learner", {"cpu": 0}, "model", {"cpu": ("learn.model",)})

    def label(used, free, **bound):
        memory = {"cuda:0": DeviceMemory(used * GB, 16 * GB, free * GB)}
        return indicator.label(DeviceMap((model, learner), {"cpu": 8}, memory), bound)

    assert label(1, 15) == "cpu"
    assert label(15, 1) == "cpu · cuda:0 holds 15 / 16 GB"
    assert label(1, 1) == "cpu · cuda:0 is full"
    assert label(1, 15, learn="cuda:0") == "cuda:0 · 1 / 16 GB"


def test_a_transcript_redraws_progress_bars_and_clears_late():
    transcript = Transcript()
    for text in ("start\n", "\r 1%", "\r50%", "\r100%\r\n"):
        transcript.add("stream", {"name": "stderr", "text": text})
    transcript.add("clear_output", {"wait": True})
    assert [output["text"] for output in transcript.outputs] == ["start\n100%\r\n"]
    transcript.add("stream", {"name": "stderr", "text": "next"})
    assert [output["text"] for output in transcript.outputs] == ["next"]
