"""What `port` and the cards write for code that uses a library with a stub, or that trains by hand."""

import subprocess
import sys
import textwrap

import pytest

from jupyter_torchdevice import engine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.source.document import Document
from tests.support.static import added, diff

BERT = """
    from transformers import AutoModel, AutoTokenizer, DataCollatorWithPadding
    tokenizer = AutoTokenizer.from_pretrained("bert")
    model = AutoModel.from_pretrained("bert").to(device)
"""


def ported(source):
    """Return the lines that a port adds, but for the one that picks the device."""
    cells = ["import torch", textwrap.dedent(source)]
    [fix] = engine.port(Program([Document(text) for text in cells])).fixes
    lines = diff(cells, [cell.text for cell in fix.program.cells])
    return [line[2:] for line in lines if line[0] == "+" and line[2:] and "current_accelerator" not in line]


def test_a_batch_that_has_a_to_moves_whole_at_the_top_of_its_loop():
    source = f"""{BERT}
    for batch in torch.utils.data.DataLoader(rows, collate_fn=DataCollatorWithPadding(tokenizer)):
        pooled = model(**batch).last_hidden_state * batch["attention_mask"]
    """
    assert added(source) == ["batch = batch.to(device)"]


def test_a_batch_that_a_loop_has_moved_key_by_key_needs_nothing():
    source = f"""{BERT}
    inputs = tokenizer("text", return_tensors="pt")
    for key, value in inputs.items():
        inputs[key] = value.to(device)
    model(**inputs)
    """
    assert added(source) == []


def test_the_numbers_in_a_processors_result_are_not_taken_for_tensors():
    source = """
    from transformers import AutoImageProcessor, AutoModel
    processor, model = AutoImageProcessor.from_pretrained("m"), AutoModel.from_pretrained("m").to(device)
    outputs = model(**processor(picture, return_tensors="pt").to(device))
    found = processor.post_process_panoptic_segmentation(outputs)[0]
    mask = found["segmentation"].numpy() == found["segments_info"][0]["id"]
    """
    assert added(source) == ['mask = found["segmentation"].cpu().numpy() == found["segments_info"][0]["id"]']


def test_a_pipeline_follows_a_generator_that_is_on_the_accelerator():
    source = """
    from diffusers import DiffusionPipeline
    pipe = DiffusionPipeline.from_pretrained("m")
    pictures = pipe("a cat", generator=torch.Generator(device).manual_seed(0)).images
    """
    assert added(source) == ['pipe = DiffusionPipeline.from_pretrained("m").to(device)']
    assert added(source.replace("Generator(device)", "Generator()")) == []


@pytest.mark.parametrize(
    ("setup", "spelling"),
    [
        (
            "import accelerate\nhelper = accelerate.Accelerator()\nmodel = helper.prepare(torch.nn.Linear(2, 1))",
            "helper.device",
        ),
        (
            'from transformers import AutoModel\nmodel = AutoModel.from_pretrained("m", device_map="auto")',
            "model.device",
        ),
    ],
)
def test_a_library_that_places_its_model_lends_its_own_device(setup, spelling):
    assert ported(f"{setup}\nmodel(torch.ones(1, 2))") == [f"model(torch.ones(1, 2, device={spelling}))"]


def test_a_model_moves_where_it_is_made_and_not_with_a_later_wrapper():
    source = """
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
    unet = UNet2DModel()
    optimizer = torch.optim.SGD(unet.parameters())
    unet(torch.ones(1, 3, 4, 4), 0).sample.sum().backward()
    pictures = DDPMPipeline(unet=unet, scheduler=DDPMScheduler())().images
    """
    assert ported(source)[0] == "unet = UNet2DModel().to(device)"
    assert not any("DDPMPipeline" in line for line in ported(source))


def test_a_model_that_fastai_has_made_is_moved_when_its_loaders_have_no_device():
    source = """
    from fastai.vision.all import *
    learn = vision_learner(DataLoaders.from_dsets(train, valid), resnet18)
    learn.fit(1)
    """
    assert ported(source) == ["learn.model.to(device)"]


def test_tensors_that_are_trained_by_hand_stay_leaves_and_keep_their_numbers():
    source = """
    g = torch.Generator().manual_seed(0)
    table = torch.randn(3, 2, generator=g) * 0.1
    bias = torch.zeros(2)
    parameters = [table, bias]
    for p in parameters:
        p.requires_grad = True
    for step in range(10):
        (table + bias).sum().backward()
        for p in parameters:
            p.data -= 0.1 * p.grad
    """
    assert ported(source) == [
        "table = (torch.randn(3, 2, generator=g) * 0.1).to(device)",
        "bias = torch.zeros(2, device=device)",
    ]


def test_an_adversarial_input_stays_with_a_model_that_the_user_keeps_on_the_cpu():
    source = """import torch
model = torch.nn.Linear(2, 1).to("cpu")
x = torch.zeros(2, requires_grad=True)
for step in range(10):
    model(x).sum().backward()
    x.data += x.grad
"""
    assert not engine.port(Program([Document(source)])).fixes


def test_a_notebook_that_uses_no_library_reads_no_stub():
    code = """
from tests.support.static import added
import pathlib
read = []
pathlib.Path.read_text = lambda path, *_: read.append(path)
assert added("nn.Linear(2, 1).to(device)(torch.ones(2)).numpy()") and not read, read
"""
    subprocess.run([sys.executable, "-c", code], check=True)
