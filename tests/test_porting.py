"""Porting, with no kernel: source in, source out."""

import textwrap

import pytest

from jupyter_torchdevice.flow.analysis import Analysis
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.rules.use_gpu.offer import port, use_gpu
from jupyter_torchdevice.source.document import Document

BEST = 'torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")'
IMPORTS = "import torch\nfrom torch import nn\n"
CHOSEN = f"{IMPORTS}device = {BEST}\n"


def program(*cells):
    return Program([Document(textwrap.dedent(text).strip(), number=n) for n, text in enumerate(cells, 1)])


def ported(*cells):
    """The cells after a port, with `BEST` for the choice. A second port must change nothing."""
    fixes = port(program(*cells)).fixes
    texts = [cell.text for cell in (fixes[0].program if fixes else program(*cells)).cells]
    assert not port(program(*texts)).fixes
    return [text.replace(BEST, "BEST") for text in texts]


def body(text, first=CHOSEN):
    """What becomes of one cell, under a first cell that stays as it is."""
    head, cell = ported(first, text)
    assert head == first.strip().replace(BEST, "BEST")
    return cell


def lines(text):
    return textwrap.dedent(text).strip()


# ---- The choice


def test_a_notebook_with_no_device_gets_one_line_and_moves_its_model_and_batches():
    head, cell = ported(
        IMPORTS,
        """
        net = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(net.parameters())
        data = torch.utils.data.TensorDataset(torch.ones(4, 2), torch.ones(4, 1))
        for x, y in torch.utils.data.DataLoader(data, num_workers=2):
            (net(x) - y).sum().backward()
        """,
    )
    assert head == f"{IMPORTS}\ndevice = BEST"
    assert "net = nn.Linear(2, 1).to(device)" in cell and "x, y = x.to(device), y.to(device)" in cell


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('dev = "cuda" if torch.cuda.is_available() else "cpu"', "dev = (BEST).type"),
        ('dev = torch.device("mps")', "dev = BEST"),
        ('dev = "cpu"', "dev = (BEST).type"),
        ('if torch.cuda.is_available():\n    dev = "cuda"\nelse:\n    dev = "cpu"', "dev = (BEST).type"),
        ('fast = True\ndev = "cuda" if fast else "cpu"', 'fast = True\ndev = (BEST).type if fast else "cpu"'),
    ],
)
def test_the_notebooks_own_variable_is_kept(before, after):
    rest = "\nnet = nn.Linear(2, 1).to(dev)\noptimizer = torch.optim.SGD(net.parameters())"
    assert body(before + rest, IMPORTS) == after + rest


def test_a_branch_that_does_more_than_choose_gets_others_beside_it():
    cell = body(
        """
        dev = "cpu"
        if torch.cuda.is_available():
            dev = "cuda"  # on Colab
        x = torch.ones(2).cuda()
        """,
        IMPORTS,
    )
    assert "# on Colab\nelif torch.accelerator.is_available():\n    dev = torch.accelerator.current_acc" in cell
    assert cell.endswith("torch.ones(2).to(dev)")


def test_a_new_variable_comes_after_what_hides_gpus():
    _, cell = ported(IMPORTS, 'import os\nos.environ["CUDA_VISIBLE_DEVICES"] = "1"\nx = torch.ones(2).cuda()')
    assert cell.index("VISIBLE") < cell.index("device = BEST")


def test_a_new_variable_goes_only_in_a_cell_that_a_front_end_can_edit():
    cells = [Document(IMPORTS), Document("x = torch.ones(2).cuda()", cell_id="a")]
    assert list(port(Program(cells)).fixes[0].program.edited()) == cells[1:]


def test_a_name_that_is_taken_is_left_alone():
    head, cell = ported(IMPORTS, 'device = "router"\nx = torch.ones(2).cuda()')
    assert head.endswith("DEVICE = BEST") and cell.endswith('"router"\nx = torch.ones(2).to(DEVICE)')


@pytest.mark.parametrize(
    "text",
    [
        'from pathlib import Path\nfolder = Path("cuda")',
        'title = "cuda"\nprint(title, "cuda" if torch.cuda.is_available() else "cpu")',
        'd = "mps" if torch.backends.mps.is_available() else "cuda" if torch.cuda.is_available() else "cpu"',
        "if torch.cuda.is_available():\n    print(torch.cuda.get_device_name(0))",
        "if torch.cuda.is_available():\n    number = torch.cuda.current_device()",
        "d = torch.utils.data.DataLoader(a, pin_memory=True)",
        "from transformers import TFAutoModel\nmodel = TFAutoModel.from_pretrained(name)\nmodel(batch)",
        'd = "cuda" if torch.cuda.device_count() > 1 else "cpu"\nx.to(d)',
        'if device.type == "cuda":\n    x = x.cuda()\nelse:\n    x = x.to(device)',
    ],
)
def test_what_is_no_device_or_is_right_already_stays(text):
    assert body(text) == text


def test_a_caption_is_not_taken_for_the_device_variable():
    assert ported(IMPORTS, 'title = "cuda"\nx = torch.ones(2).cuda()')[1].endswith(".to(device)")


def test_layers_in_a_plain_list_are_moved_and_stay_untrained():
    cell = body("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fixed, self.head = [nn.Linear(2, 2)], nn.Linear(2, 1)
            def forward(self, x):
                return self.head(self.fixed[0](x))
        net = Net()
        optimizer = torch.optim.SGD(net.parameters())
        net(torch.ones(2))
    """)
    assert "[nn.Linear(2, 2).to(device)]" in cell and "ModuleList" not in cell


# ---- From Colab

WAIT = "torch.get_device_module(device).synchronize()"
HAS_CUDA = "torch.cuda.is_available()"
ANY = 'device.type != "cpu"'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x.cuda(non_blocking=True)", f"x.to(device, non_blocking={HAS_CUDA})"),
        ("x.cuda(non_blocking=fast)", f"x.to(device, non_blocking=fast and {HAS_CUDA})"),
        ("x.cuda(1)", "x.to(1 if torch.cuda.device_count() > 1 else device)"),
        ("x.cuda(rank)", f"x.to(rank if {HAS_CUDA} else device)"),
        ("x.cuda(device)", "x.to(device)"),
        ('x.to(f"cuda:{rank}")', f'x.to(f"cuda:{{rank}}" if {HAS_CUDA} else device)'),
        (
            "torch.set_default_tensor_type(torch.cuda.DoubleTensor)",
            "torch.set_default_device(device)\ntorch.set_default_dtype(torch.float64)",
        ),
        (
            "@torch.cuda.amp.custom_fwd(cast_inputs=torch.float32)\ndef f(): pass\n"
            "@torch.cuda.amp.custom_bwd\ndef b(): pass",
            "@torch.amp.custom_fwd(device_type=device.type, cast_inputs=torch.float32)\ndef f(): pass\n"
            "@torch.amp.custom_bwd(device_type=device.type)\ndef b(): pass",
        ),
        ("if torch.cuda.is_available():\n    x = torch.ones(2).cuda()", "x = torch.ones(2).to(device)"),
        ("gpu = torch.cuda.is_available()\nif gpu: x.cuda()", f"gpu = {ANY}\nif gpu: x.to(device)"),
        ("T = torch.cuda.LongTensor\nx = T(3)", "T = torch.LongTensor\nx = T(3).to(device)"),
        ("x = torch.ones(2).type(torch.cuda.LongTensor)", "x = torch.ones(2).to(device, torch.int64)"),
        ("class Hook:\n    def on(self, x): return x.cuda()", "class Hook:\n    def on(self, x): return x.to(device)"),
        ('config = {"on": "cuda"}\nx.to(config["on"])', 'config = {"on": str(device)}\nx.to(config["on"])'),
        ("assert torch.cuda.is_available()", f"assert {ANY}"),
        ("if torch.cuda.is_available():\n    torch.cuda.synchronize()", WAIT),
        ("with torch.cuda.amp.autocast(): pass", f"with torch.autocast(device.type, enabled={ANY}): pass"),
        ("s = torch.cuda.amp.GradScaler(enabled=a)", f"s = torch.amp.GradScaler(device.type, enabled=a and {ANY})"),
        ("torch.cuda.manual_seed(1)", "torch.cuda.manual_seed(1)\ntorch.mps.manual_seed(1)"),
        ("torch.cuda.set_device(0)", "if torch.cuda.is_available():\n    torch.cuda.set_device(0)"),
        ('w = torch.load(p, map_location="cuda:0")', "w = torch.load(p, map_location=device)"),
        (
            "d = torch.utils.data.DataLoader(a.cuda(), pin_memory=True)",
            f"d = torch.utils.data.DataLoader(a.to(device), pin_memory={HAS_CUDA})",
        ),
        (
            "from transformers import pipeline\np = pipeline(task, device=0)",
            "from transformers import pipeline\np = pipeline(task, device=device)",
        ),
        (
            'import lightning as L\nt = L.Trainer(accelerator="gpu", devices=[0])',
            f'import lightning as L\nt = L.Trainer(accelerator="auto", devices=[0] if {HAS_CUDA} else 1)',
        ),
        (
            'import lightning as L\nKIND = "gpu"\nt = L.Trainer(accelerator=KIND)',
            'import lightning as L\nKIND = "auto"\nt = L.Trainer(accelerator=KIND)',
        ),
        (
            'import lightning as L\nKIND = "gpu"\nn = 64 if KIND == "gpu" else 8\nt = L.Trainer(accelerator=KIND)',
            'import lightning as L\nKIND = "gpu"\nn = 64 if KIND == "gpu" else 8\nt = L.Trainer(accelerator="auto")',
        ),
        (
            f'import lightning as L\nt = L.Trainer(accelerator="cuda" if {HAS_CUDA} else "cpu")',
            'import lightning as L\nt = L.Trainer(accelerator="auto" if device.type != "cpu" else "cpu")',
        ),
        (
            'import lightning as L\nt = L.Trainer(accelerator="gpu" if str(device).startswith("cuda") else "cpu")',
            'import lightning as L\nt = L.Trainer(accelerator="gpu" if str(device) != "cpu" else "cpu")',
        ),
        (
            f"from transformers import pipeline\np = pipeline(task, device=0 if {HAS_CUDA} else -1)",
            'from transformers import pipeline\np = pipeline(task, device=0 if device.type != "cpu" else -1)',
        ),
        (
            f"from accelerate import Accelerator\na = Accelerator(cpu=not {HAS_CUDA})",
            'from accelerate import Accelerator\na = Accelerator(cpu=device.type == "cpu")',
        ),
        (
            "import diffusers\np = diffusers.DiffusionPipeline().to(device)\n"
            "p.enable_xformers_memory_efficient_attention()",
            f"import diffusers\np = diffusers.DiffusionPipeline().to(device)\nif {HAS_CUDA}:\n"
            "    p.enable_xformers_memory_efficient_attention()",
        ),
    ],
)
def test_cuda_is_translated(before, after):
    assert body(before) == after


def test_a_library_that_has_picked_the_device_lends_it():
    cell = "import torch, accelerate\naccelerator = accelerate.Accelerator()\nx = torch.ones(2).cuda()"
    assert ported(cell) == [cell.replace("cuda()", "to(accelerator.device)")]


def test_a_model_is_moved_if_only_its_methods_run():
    cell = body("""
        from transformers import CLIPModel
        clip = CLIPModel.from_pretrained(name)
        features = clip.get_image_features(torch.ones(1, 3, 8, 8)).detach().numpy()
    """)
    assert "from_pretrained(name).to(device)" in cell and "detach().cpu().numpy()" in cell


def test_a_frozen_encoder_moves_with_the_head_that_is_trained():
    cell = body("""
        from torchvision.models import resnet18
        encoder, head = resnet18(weights="DEFAULT"), nn.Linear(1000, 2)
        features = encoder(torch.ones(1, 3, 8, 8)).detach()
        optimizer = torch.optim.Adam(head.parameters())
        head(features).sum().backward()
    """)
    assert 'resnet18(weights="DEFAULT").to(device), nn.Linear(1000, 2).to(device)' in cell


def test_a_lone_layer_is_moved_only_where_there_is_no_whole_model():
    layer = "rnn = nn.RNN(2, 2)\nrnn(torch.ones(3, 2))"
    assert "nn.RNN(2, 2).to(device)" in body(layer)
    assert body(f"{layer}\nnet = nn.Sequential(nn.Linear(2, 2))\nnet(torch.ones(2))").startswith(layer)


def test_a_function_that_is_never_called_holds_back_no_edit():
    cell = body("""
        model = nn.Sequential(nn.Linear(2, 2)).to(device)
        def score(net):
            for x in torch.utils.data.DataLoader(torch.ones(4, 2)):
                net(x)
        def search():
            score(nn.Linear(2, 2).to(device))
        score(model)
    """)
    assert "x = x.to(device)" in cell


def test_a_timer_of_events_still_waits():
    cell = body("""
        import time
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        work()
        end.record()
        ms = start.elapsed_time(end)
    """)
    assert cell.endswith(
        lines(f"""
            {WAIT}
            start = time.perf_counter()
            work()
            {WAIT}
            end = time.perf_counter()
            ms = 1000 * (end - start)
        """)
    )


def test_what_cannot_be_ported_is_named_with_its_line_and_nothing_changes():
    text = 'import bitsandbytes as bnb\no = bnb.Adam8bit([])\ntorch.distributed.init_process_group("nccl")\nx.cuda()'
    finding = port(program(IMPORTS, text))
    assert finding.falls_short and not finding.fixes
    assert "(cell 2, line 2) uses bitsandbytes" in finding.explanation
    assert "put it under `if torch.cuda.is_available():`" in finding.explanation
    assert "(cell 2, line 3) uses NCCL" in finding.remarks[0]


def test_what_cannot_be_ported_and_may_not_run_is_only_named():
    text = 'if os.environ.get("RANK"):\n    torch.distributed.init_process_group("nccl")\nx.cuda()'
    finding = port(program(f"{IMPORTS}import os", text))
    assert finding.fixes and not finding.falls_short and "NCCL" in finding.remarks[0]


def test_two_gpus_stay_two():
    cell = body('a, b = x.to("cuda:0"), x.to("cuda:1")')
    assert f'x.to("cuda:0" if {HAS_CUDA} else device)' in cell
    assert 'x.to("cuda:1" if torch.cuda.device_count() > 1 else device)' in cell


@pytest.mark.parametrize(
    ("version", "is_short", "mixes"), [("2.6.0", False, False), ("2.7.1", True, False), ("2.8.0", True, True)]
)
def test_the_edits_suit_the_release_of_pytorch(version, is_short, mixes):
    cells = program(IMPORTS, "with torch.cuda.amp.autocast():\n    x.cuda()")
    head, cell = (document.text for document in port(cells, version).fixes[0].program.cells)
    assert (BEST in head, '"mps" if torch.backends.mps.is_available()' in head) == (is_short, not is_short)
    assert ("torch.autocast(device.type" in cell) == mixes


# ---- Where the GPU will not help

TRAINED = "net = nn.Linear({0}, {0})\noptimizer = torch.optim.SGD(net.parameters())"


def test_a_tiny_model_is_said_to_gain_nothing():
    small, large = (port(program(IMPORTS, TRAINED.format(width))).fixes[0].note for width in (4, 1024))
    assert "so small" in small and not large


def test_with_no_accelerator_there_is_no_fix():
    finding = use_gpu(Analysis.of(program(IMPORTS, TRAINED.format(4)), Machine()))
    assert not finding.fixes and "no GPU" in finding.summary


# ---- Code that cannot be read


def test_what_an_optimizer_trains_is_a_model_and_what_a_layer_takes_is_a_tensor():
    cell = body("""
        import zoo
        body, head = zoo.Body(), nn.Linear(2, 2)
        net = zoo.Net()
        optimizers = torch.optim.SGD(net.parameters()), torch.optim.SGD(head.parameters())
        for x, y in zoo.batches():
            nn.functional.cross_entropy(head(x.flatten(1)), y).backward()
        net(torch.ones(2))
    """)
    assert "zoo.Net().to(device)" in cell and "x, y = x.to(device), y.to(device)" in cell and "zoo.Body()," in cell


def test_a_model_that_only_unreadable_code_trains_stays():
    text = "import zoo\nnet = nn.Linear(2, 2)\nzoo.fit(net, torch.optim.SGD(net.parameters()))"
    assert body(text) == text


def test_unreadable_code_that_took_cuda_tensors_gets_no_cpu_copies():
    rest = "\nimport zoo\nzoo.score(torch.ones(2).to(device))"
    assert (
        body('device = "cuda" if torch.cuda.is_available() else "cpu"' + rest, IMPORTS) == "device = (BEST).type" + rest
    )


def test_a_model_that_its_training_function_initialises_moves_before_that():
    cell = body("""
        def train(model):
            nn.init.normal_(model.weight)
            model(torch.ones(2)).sum().backward()
            torch.optim.SGD(model.parameters()).step()
        net = nn.Linear(2, 2)
        train(net)
    """)
    assert cell.endswith("net = nn.Linear(2, 2).to(device)\ntrain(net)")


def test_a_fastai_loader_has_attributes_that_its_stub_does_not_list():
    finding = port(
        program("""
            from fastai.vision.all import *
            dls = ImageDataLoaders.from_folder("pets")
            vision_learner(dls, resnet18).fine_tune(1)
            dls.train.show_batch(), dls.valid.items
        """)
    )
    assert not finding.falls_short and "already" in finding.summary
