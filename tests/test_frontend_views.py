"""The card, the map and the indicator, as views of plain data."""

from jupyter_torchdevice.hosts.widgets.transcript import Transcript
from jupyter_torchdevice.model.devicemap import DeviceMap, Memory, Row
from jupyter_torchdevice.model.diagnosis import Culprit, Diagnosis, Edit, Fix, Rerun
from jupyter_torchdevice.show import card, diff, indicator, receipt
from jupyter_torchdevice.show import map as map_view
from jupyter_torchdevice.source.document import Document

GB = 2**30


def edit(before, after):
    return Edit(Document(before, count=2), Document(after, count=2))


def test_every_string_stays_text():
    bad = "<script>\x1b[2J`<script>`"
    fix = Fix(bad, bad, bad, (edit("a", bad),), rerun=Rerun(warning=bad), note=bad, irreversible=bad)
    diagnosis = Diagnosis("mismatch", bad, bad, (Culprit(bad, bad, bad, bad),), fixes=(fix, fix))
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


def test_a_long_diff_is_cut_short():
    lines = diff.as_text([edit("a = 1\n" * 10_000, "a = 2\n" * 10_000)]).splitlines()
    assert len(lines) == 13
    assert lines[-1].endswith("and 19988 more")


def test_a_split_model_says_where_its_parts_are():
    homes = {"mps:0": ("model.body",), "cpu": ("model.fc",)}
    row = Row("model", "Net", "model", {"mps:0": GB, "cpu": 2048}, homes=homes)
    found = DeviceMap((row,), row.bytes, {"mps:0": Memory(4 * GB, 16 * GB, 12 * GB)}, complete=False)
    text = map_view.as_text(found)
    assert "mps:0  [#####               ]  4 GB used, 12 GB free of 16 GB" in text
    assert "split: model.fc on cpu" in text
    assert "model.fc here, the rest on mps:0" in text
    assert "no name" in text
    assert "partial" in text
    assert indicator.label(found) == "mps:0 + cpu · 4 / 16 GB"


def test_the_indicator_prefers_models_to_tensors():
    data = Row("data", "Tensor", "tensor", {"cpu": GB})
    model = Row("model", "Net", "model", {"cuda:1": 8}, homes={"cuda:1": ("model",)})
    assert indicator.label(DeviceMap((data, model), {"cpu": GB, "cuda:1": 8})) == "cuda:1"
    assert indicator.label(DeviceMap((data,), {"cpu": GB})) == "cpu"


def test_a_transcript_redraws_progress_bars_and_clears_late():
    transcript = Transcript()
    for text in ("start\n", "\r 1%", "\r50%", "\r100%\r\n"):
        transcript.add("stream", {"name": "stderr", "text": text})
    transcript.add("clear_output", {"wait": True})
    assert [output["text"] for output in transcript.outputs] == ["start\n100%\r\n"]
    transcript.add("stream", {"name": "stderr", "text": "next"})
    assert [output["text"] for output in transcript.outputs] == ["next"]
