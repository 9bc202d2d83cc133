"""What notebooks for CUDA ask of transformers and of `torch.cuda`, on a machine that has no CUDA."""

import pytest

from jupyter_torchdevice import engine
from tests.support.casebook import run_all
from tests.support.machine import DEVICE, REAL
from tests.support.shell import fresh_runner
from tests.test_check import COLAB, LAPTOP, MAC
from tests.test_porting import CHOSEN, HAS_CUDA, body, ported, program

HUB = f"{CHOSEN}from transformers import AutoModel, BitsAndBytesConfig, pipeline"
FLASH = '"flash_attention_2"'
EITHER = f'{FLASH} if {HAS_CUDA} else "sdpa"'
HAS_ANY = "torch.accelerator.is_available()"


@pytest.mark.parametrize(
    ("cell", "severity", "is_fixed"),
    [
        (f"AutoModel.from_pretrained(name, attn_implementation={FLASH})", "error", True),
        (f"how = {FLASH}\nAutoModel.from_pretrained(name, attn_implementation=how)", "error", True),
        ('pipeline(task, device="cuda")', "error", True),
        ('AutoModel.from_pretrained(name, device_map="cuda:0")', "error", True),
        ('import sentence_transformers as st\nst.SentenceTransformer(name, device="cuda")', "error", True),
        ('import zoo\nzoo.load(name, device="cuda")', "warning", True),
        ('where = "cuda"\ntorch.ones(2).to(where)\npipeline(task, device=where)', "error", True),
        (
            "AutoModel.from_pretrained(name, quantization_config=BitsAndBytesConfig(load_in_4bit=True))",
            "warning",
            False,
        ),
    ],
)
def test_check_reports_a_request_for_cuda_once_and_only_without_it(cell, severity, is_fixed):
    notebook = program(HUB, cell)
    assert not engine.check_on(notebook, [COLAB]).problems
    (problem,) = engine.check_on(notebook, [MAC]).problems
    assert (problem.kind, problem.severity, bool(problem.fix)) == ("unavailable", severity, is_fixed)
    assert bool(engine.check_on(engine.fixed(notebook, [MAC]), [MAC, COLAB, LAPTOP]).problems) != is_fixed


@pytest.mark.parametrize(
    "cell",
    [
        "pipeline(task, device=0)",
        "pipeline(task, device=device)",
        'options = dict(device="cuda")',
        'AutoModel.from_pretrained(name, device_map="auto")',
        f"if {HAS_CUDA}:\n    AutoModel.from_pretrained(name, attn_implementation={FLASH}, load_in_4bit=True)",
        f"try:\n    AutoModel.from_pretrained(name, attn_implementation={FLASH})\nexcept ImportError:\n    pass",
    ],
)
def test_check_is_quiet_where_nothing_will_fail(cell):
    assert not engine.check_on(program(HUB, cell), [MAC]).problems


@pytest.mark.parametrize(
    "cell",
    [
        "AutoModel.from_pretrained(name, attn_implementation={})",
        'pipeline(task, model_kwargs={{"attn_implementation": {}}})',
        "how = {}",
    ],
)
def test_flash_attention_is_kept_for_cuda(cell):
    assert body(cell.format(FLASH), HUB) == cell.format(EITHER)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.cuda.empty_cache()", f"if {HAS_ANY}:\n    torch.accelerator.empty_cache()"),
        ("torch.cuda.reset_max_memory_allocated()", f"if {HAS_ANY}:\n    torch.accelerator.reset_peak_memory_stats()"),
        (
            "peak = torch.cuda.max_memory_allocated(device) / 1e9",
            f"peak = (torch.accelerator.max_memory_allocated(device) if {HAS_ANY} else 0) / 1e9",
        ),
        (
            'if device.type != "cpu":\n    torch.cuda.empty_cache()',
            'if device.type != "cpu":\n    torch.accelerator.empty_cache()',
        ),
        ("n = torch.cuda.device_count()\neach = 64 // n", "n = torch.cuda.device_count()\neach = 64 // max(1, n)"),
        ("batch_size = 8 * torch.cuda.device_count()", "batch_size = 8 * max(1, torch.cuda.device_count())"),
    ],
)
def test_a_helper_of_cudas_is_translated(before, after):
    assert body(before) == after


@pytest.mark.parametrize(
    "cell",
    [
        f"print({FLASH}, how == {FLASH})",
        f'how = {FLASH} if is_flash_attn_2_available() else "eager"',
        "for i in range(torch.cuda.device_count()):\n    print(torch.cuda.get_device_name(i))",
        "workers = 4 * torch.cuda.device_count()",
        'print("%d GPUs" % torch.cuda.device_count())',
        'state = torch.load(path, map_location="cpu")\ntorch.cuda.set_rng_state_all(state["cuda"])',
    ],
)
def test_what_works_on_any_machine_stays(cell):
    assert body(cell) == cell


def test_the_memory_functions_of_torch_accelerator_wait_for_a_release_that_has_them_on_mps():
    (fix,) = engine.port(program(CHOSEN, "torch.cuda.empty_cache()"), "2.12.0").fixes
    assert fix.program.cells[1].text.startswith("torch.mps.empty_cache() if")


HELPERS = """
torch.cuda.empty_cache()
torch.cuda.reset_peak_memory_stats()
x = torch.ones(1000, device=device)
peak = torch.cuda.max_memory_allocated()
free, total = torch.cuda.mem_get_info()
share = free / total
each = 64 // torch.cuda.device_count()
dtype = torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16
state, states = torch.cuda.get_rng_state(), torch.cuda.get_rng_state_all()
first = torch.rand(3).tolist()
torch.cuda.set_rng_state_all(states)
torch.cuda.set_rng_state(state)
"""


@pytest.mark.skipif(bool(REAL) or DEVICE != "mps", reason="needs the host mps device")
@pytest.mark.parametrize("device", ["mps", "cpu"])
def test_the_translated_helpers_run(device):
    cells = [cell.replace("BEST", f"torch.device({device!r})") for cell in ported(CHOSEN, HELPERS)]
    with fresh_runner(device, "", "") as shell:
        assert not run_all(shell, cells), cells[1]
        assert shell.value("[0 < share <= 1, each]") == [True, 64]
        assert shell.value("[peak >= 4000, dtype is torch.bfloat16]") == [device == "mps"] * 2
        assert device == "mps" or shell.value("torch.rand(3).tolist() == first")
