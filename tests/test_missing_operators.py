"""The table of operators that a GPU lacks, and what `check` and `port` make of it."""

import runpy
from pathlib import Path

import pytest
import torch

from jupyter_torchdevice import engine
from jupyter_torchdevice.flow.analysis import Analysis
from jupyter_torchdevice.libraries.missing_operators import TORCH_VERSION
from jupyter_torchdevice.libraries.operators import WRAPPERS
from jupyter_torchdevice.model.evidence import Evidence
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.source.document import Document
from tests.support.casebook import run_all
from tests.support.machine import DEVICE
from tests.support.shell import fresh_runner
from tests.test_check import COLAB, LAPTOP, MAC, found, program

on_the_tables_torch = pytest.mark.skipif(
    tuple(map(int, torch.__version__.split(".")[:2])) != TORCH_VERSION, reason="the table is for another PyTorch"
)
DATA = """import torch.nn.functional as F
x = torch.tensor([[2.0, 1.0], [1.0, 3.0]], device=device)
cube, labels = torch.arange(27.0, device=device).view(1, 1, 3, 3, 3), torch.tensor([0, 1], device=device)
table, zeros = torch.tensor([[0, 1], [1, -1]], device=device), torch.zeros(2, dtype=torch.int32, device=device)"""
MPS_LACKS = [
    "torch.linalg.eig(x).eigenvalues",
    "torch.linalg.eigvals(x + 1)",
    "torch.linalg.ldl_factor(x)[0]",
    "torch.special.ndtri(x / 4)",
    "x.mode(0).values",
    "x.take(labels)",
    "x.put(labels, x[0])",
    "torch.heaviside(x, x)",
    "torch.fake_quantize_per_channel_affine(x, x[0], zeros, 0, 0, 255)",
    "F.pdist(x)",
    "F.rrelu(x)",
    "nn.RReLU()(x)",
    "F.multilabel_margin_loss(x, table)",
    "nn.MultiLabelMarginLoss()(x, table)",
    "nn.MultiMarginLoss()(x, labels)",
    "nn.ChannelShuffle(1)(cube)",
    "nn.AdaptiveAvgPool3d(2)(cube)",
    "F.adaptive_avg_pool3d(cube, (1, 2, 2))",
    "nn.AdaptiveMaxPool3d(2)(cube)",
    "nn.FractionalMaxPool2d(2, output_size=1)(cube[0])",
    "nn.FractionalMaxPool3d(2, output_size=1)(cube)",
]
CUDA_LACKS = ["torch.histogram(x, 2).hist", "torch.histogramdd(x, 2).bin_edges[0]"]
BOTH_HAVE = ["nn.AdaptiveAvgPool3d((1, 1, 1))(cube)", "x.logit()", "x.max(0)", "x.cpu().mode()", "x.aminmax()"]


@on_the_tables_torch
def test_the_table_is_current():
    pytest.importorskip("yaml")
    script = runpy.run_path(str(Path(__file__).parents[1] / "scripts/missing-operators"))
    assert script["TABLE"].read_text("utf-8") == script["table"](), "run scripts/missing-operators"


def test_every_wrapper_is_tried():
    tried = " ".join(MPS_LACKS + CUDA_LACKS).replace(".", "_")
    assert [name for name in WRAPPERS if f"{name}(" not in tried] == []


@on_the_tables_torch
@pytest.mark.parametrize("call", MPS_LACKS + CUDA_LACKS + BOTH_HAVE)
def test_check_agrees_with_the_device_and_its_fix_runs_there(call):
    machine, lacked = (MAC, MPS_LACKS) if DEVICE == "mps" else (COLAB, CUDA_LACKS)
    before = program(DATA, f"result = {call}")
    problems = engine.check_on(before, [machine]).problems
    expected = [("error", "operator", "detour-through-cpu")] * (call in lacked)
    assert [(problem.severity, problem.kind, problem.fix) for problem in problems] == expected
    with fresh_runner(DEVICE, "", "") as kernel:
        assert ("NotImplementedError" in (run_all(kernel, [cell.text for cell in before.cells]) or "")) == bool(
            problems
        )
        assert not run_all(kernel, [cell.text for cell in engine.fixed(before, [machine]).cells])


@pytest.mark.parametrize("call", MPS_LACKS + CUDA_LACKS)
def test_only_the_gpu_that_lacks_it_is_told(call):
    assert not found(DATA, call, machine=LAPTOP)
    assert len(found(DATA, call, machine=COLAB)) == (call in CUDA_LACKS)


def test_a_detour_for_mps_leaves_the_work_on_other_gpus():
    fixed = engine.fixed(program(DATA, "y = F.pdist(x)"), [MAC])
    assert fixed.cells[-1].text == "y = F.pdist(x.cpu() if x.is_mps else x).to(device)"


def test_it_is_a_warning_where_it_may_not_raise():
    assert found(DATA, "try:\n    x.mode()\nexcept NotImplementedError:\n    pass") == [
        ("warning", "operator", "x.mode()")
    ]
    newer = Analysis.of(program(DATA, "x.mode()"), MAC, Evidence(torch_version="3.0.0"))
    assert [problem.severity for problem in engine.check(newer).problems] == ["warning"]


def test_the_fallback_variable_helps_only_if_it_is_set_in_time():
    setting = "import os\nos.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'"
    cells = program(DATA, "x.mode()").cells
    assert not engine.check_on(Program([Document(setting), *cells]), [MAC]).problems
    assert not engine.check(Analysis.of(Program(cells), MAC, Evidence(has_mps_fallback=True))).problems
    assert [kind for _, kind, _ in found(setting, DATA, "x.mode()")] == ["operator", "late-fallback"]


def test_port_leaves_a_model_whose_layer_can_take_no_detour():
    model = "model = nn.Sequential(nn.AdaptiveMaxPool3d(2), nn.Flatten(), nn.Linear(8, 1))"
    finding = engine.port(program(model, "model(torch.ones(1, 1, 3, 3, 3))", first=""))
    assert finding.falls_short and not finding.fixes and "an operator that the GPU lacks" in finding.summary


def test_a_quantized_tensor_is_not_brought_back_to_mps():
    fixed = engine.fixed(program(DATA, "q = torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)"), [MAC])
    assert fixed.cells[-1].text == "q = torch.quantize_per_tensor(x.cpu() if x.is_mps else x, 0.1, 0, torch.qint8)"


def test_a_factory_that_mps_lacks_is_given_no_device():
    fixed = engine.fixed(program(DATA, "scales = torch.logspace(0, 1, 3)\nx * scales + scales"), [MAC])
    assert fixed.cells[-1].text.startswith("scales = torch.logspace(0, 1, 3).to(device)")
    assert [(severity, kind) for severity, kind, _ in found("torch.logspace(0, 1, 3, device=device)")] == [
        ("error", "operator")
    ]
