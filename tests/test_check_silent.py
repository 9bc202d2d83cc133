"""What `check` says of code that raises no error, but is slow or wrong. Each cause has near misses that are fine."""

import pytest

from tests.test_check import COLAB, LAPTOP, ONLY_CUDA, found, net, problems

DATA = "import time\nx, model = torch.ones(500, device=device), nn.Linear(500, 1).to(device)"


def warned(kind, *cells, **options):
    """Return the code that each warning points at, and assert that all are of this kind."""
    reported = found(*cells, **options)
    assert {(severity, its_kind) for severity, its_kind, _ in reported} <= {("warning", kind)}
    return [text for *_, text in reported]


@pytest.mark.parametrize(
    ("cell", "read"),
    [
        ("total = 0\nfor i in range(len(x)):\n    total += x[i].item()", "x[i].item()"),
        ("[value.item() for value in x]", "value.item()"),
        ("for i, value in enumerate(x):\n    float(value)", "float(value)"),
        ("def listed(t):\n    return [int(t[i]) for i in range(t.shape[0])]\nlisted(x)", "int(t[i])"),
        ("[value.item() for value in x.cpu()]", None),
        ("[value.item() for value in x[:5]]", None),
        ("[x[i].item() for i in range(3)]", None),
        ("for value in x:\n    print(value.item())", None),
        ("for i in range(500):\n    x[0].item()", None),
        ("for i in range(500):\n    model(x)[i].item()", None),
        ("for i in range(500):\n    x[i] += 1\n    x[i].item()", None),
        ("for i in range(500):\n    (x * i).sum().item()", None),
        ("losses = {'a': x.sum(), 'b': x.mean()}\n{key: losses[key].item() for key in losses}", None),
    ],
)
def test_a_value_that_is_read_back_for_each_element(cell, read):
    assert warned("element-read", DATA, cell) == [read] * bool(read)
    assert not found(DATA, cell, machine=LAPTOP)


TRAINING = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(9):
    for step in range(100):
        model(x).sum().backward()
        optimizer.step()
        {in_step}
    {in_epoch}
"""


@pytest.mark.parametrize(
    ("in_step", "in_epoch", "is_slow"),
    [
        ("torch.mps.empty_cache()", "", True),
        ("torch.accelerator.empty_cache()", "", True),
        ("torch.cuda.empty_cache()", "", False),  # on a Mac it does nothing
        ("if step % 50 == 0: torch.mps.empty_cache()", "", False),
        ("optimizer = torch.optim.Adam(model.parameters()); torch.mps.empty_cache()", "", False),
        ("", "torch.mps.empty_cache()", False),
    ],
)
def test_a_cache_that_is_emptied_in_each_step(in_step, in_epoch, is_slow):
    assert warned("emptied-cache", DATA, TRAINING.format(in_step=in_step, in_epoch=in_epoch)) == [in_step] * is_slow


@pytest.mark.parametrize(
    ("work", "is_wrong"),
    [
        ("y = model(x)", True),
        ("for _ in range(10):\n    y = x @ x", True),
        ("model(x).sum().backward()", True),
        ("y = model(x)\ntorch.accelerator.synchronize()", False),
        ("y = model(x).sum().item()", False),
        ("y = model(x).cpu()", False),
        ("print(model(x))", False),
        ("text = f'{model(x)}'", False),
        ("if model(x) > 0:\n    pass", False),
        ("y = x[x > 0]", False),
        ("import zoo\ny = model(x)\nzoo.finish()", False),
        ("y = torch.ones(3) * 2", False),
    ],
)
@pytest.mark.parametrize("stop", ["print(time.time() - start)", "end = time.time()\nprint(end - start)"])
def test_a_timing_with_no_synchronize(work, is_wrong, stop):
    cell = f"start = time.time()\n{work}\n{stop}"
    assert warned("unsynchronized-timing", DATA, cell) == ["time.time()"] * is_wrong


def test_work_between_two_timings_is_not_timed():
    timing = "start = time.time()\nmodel(x).cpu()\nend = time.time()\nend - start"
    assert not found(DATA, f"{timing}\nmodel(x)\n{timing}")


@pytest.mark.parametrize(
    ("then", "is_wrong"),
    [
        ("y.numpy().sum()", True),
        ("y[0].item()", True),
        ("print(y)", True),
        ("z = x * 2\ntorch.cat([y, y])", True),
        ("torch.accelerator.synchronize()\ny.sum()", False),
        ("array = y.numpy()\ntorch.accelerator.synchronize()", False),
        ("x.sum().item()\ny.sum()", False),
        ("y.shape, len(y)", False),
        ("y.to(device, non_blocking=True).sum()", False),
    ],
)
def test_a_read_after_a_copy_that_does_not_block(then, is_wrong):
    copy = "x.to('cpu', non_blocking=True)"
    for machine in ({}, {"machine": COLAB}):
        assert warned("non-blocking-read", DATA, f"y = {copy}\n{then}", **machine) == [copy] * is_wrong
    assert not found(DATA, f"y = {copy}\n{then}", machine=LAPTOP)
    assert not found(DATA, f"y = x.to('cpu', non_blocking=False)\n{then}")


@pytest.mark.parametrize(
    ("setting", "is_late"),
    [
        ("os.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'", True),
        ("os.environ.setdefault('PYTORCH_ENABLE_MPS_FALLBACK', '1')", True),
        ("if torch.backends.mps.is_available():\n    os.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'", True),
        ("%env PYTORCH_ENABLE_MPS_FALLBACK=1", True),
        ("!PYTORCH_ENABLE_MPS_FALLBACK=1 python train.py", False),
        ("print(os.environ.get('PYTORCH_ENABLE_MPS_FALLBACK', '1'))", False),
        ("os.environ.get('PYTORCH_ENABLE_MPS_FALLBACK', '1')", False),
    ],
)
def test_the_fallback_variable_after_the_import(setting, is_late):
    assert len(warned("late-fallback", "import os", setting)) == is_late
    assert not found("import os", setting, machine=COLAB)


RESNET = "from torchvision.models import resnet18\nmodel = resnet18({})"
RUN = "model.eval()(torch.ones(1, 3, 8, 8))"


@pytest.mark.parametrize(
    ("first", "cells", "cause"),
    [
        ("", [RESNET.format("weights='DEFAULT'"), RUN], "no line moves the weights"),
        ("from transformers import AutoModel", ["model = AutoModel.from_pretrained('bert')", RUN], "no line moves"),
        (
            "from transformers import AutoModelForCausalLM as LM",
            ["model = LM.from_pretrained('gpt2')", "model.generate(torch.ones(1, 3))"],
            "no line moves",
        ),
        (ONLY_CUDA, [RESNET.format("pretrained=True") + ".to(device)", RUN], "asks only for CUDA"),
        ("", [RESNET.format("weights=None"), RUN], None),
        ("", [RESNET.format("weights='DEFAULT'")], None),
        ("", [RESNET.format("weights='DEFAULT'") + ".cpu()", RUN], None),
        ("device = 'cpu'", [RESNET.format("weights='DEFAULT'"), RUN], None),
        ("", [RESNET.format("weights='DEFAULT'"), RUN, "torch.onnx.export(model, torch.ones(1), 'a.onnx')"], None),
        ("", [net(), "model = Net()", RUN], None),
    ],
)
def test_a_pretrained_model_that_only_runs_on_the_cpu(first, cells, cause):
    summaries = [problem.summary for problem in problems(*cells, first=first)]
    assert len(summaries) == bool(cause)
    assert all(summary.startswith("`model` runs on the CPU") and cause in summary for summary in summaries)
    assert not problems(*cells, first=first, machine=LAPTOP)
