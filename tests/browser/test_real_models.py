"""Pretrained models from the Hugging Face Hub."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.machine import REAL

from .cells import SETUP
from .lab import expect

BERT = """\
from transformers import AutoModelForMaskedLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
model = AutoModelForMaskedLM.from_pretrained("google-bert/bert-base-uncased").to(device)"""
TOKENS = 'tokens = tokenizer("The capital of France is [MASK].", return_tensors="pt")'
PICTURES = """\
from fastai.vision.all import *
set_seed(0)
for colour in ("red", "blue"):
    Path("pictures", colour).mkdir(parents=True, exist_ok=True)
    for number in range(20):
        noise = Image.effect_noise((40, 40), 60).convert("RGB")
        Image.blend(Image.new("RGB", (40, 40), colour), noise, 0.3).save(f"pictures/{colour}/{number}.png")
dls = ImageDataLoaders.from_folder("pictures", valid_pct=0.2, bs=8, num_workers=0, batch_tfms=aug_transforms())
learn = vision_learner(dls, "resnet18.a1_in1k", metrics=accuracy)"""
ODDS = '[learn.predict(f"pictures/{colour}/0.png")[2][0].item() for colour in ("red", "blue")]'
PREDICT = f"from fastai.vision.all import *\nlearn = load_learner('pictures/export.pkl')\nprint({ODDS})"


def test_bert_with_its_tokens_left_on_the_cpu(lab):
    pytest.importorskip("transformers")
    lab.open(SETUP, BERT, TOKENS, "tokenizer.decode(model(**tokens).logits[0, -3].argmax())")
    lab.run_all()
    lab.button().scroll_into_view_if_needed()
    lab.screenshot("bert-card")
    lab.button().click()
    expect(lab.output(3)).to_contain_text("'paris'")
    assert lab.source(2) == f"{TOKENS}.to(device)"


@pytest.mark.skipif(bool(REAL), reason="only the host device can forget how to save")
def test_a_fine_tuned_learner_whose_export_fails(lab):
    pytest.importorskip("fastai")
    pytest.importorskip("timm")
    lab.open(
        f"{SETUP}\nhost_device.forget_how_to_save()", PICTURES, 'learn.fine_tune(3, 0.03)\nlearn.export("export.pkl")'
    )
    lab.run_all()
    lab.button("re-run from line 2").first.scroll_into_view_if_needed()
    lab.screenshot("export-card")
    expect(lab.output(2).locator(".torchdevice-excerpt").first).to_contain_text('learn.export("export.pkl")')
    lab.button("re-run from line 2").first.click()
    expect(lab.output(2)).to_contain_text("Applied")
    expect(lab.output(2)).not_to_contain_text("Error")
    expect(lab.output(2)).to_contain_text("valid_loss")
    assert lab.value("len(learn.dls.train_ds), learn.opt is not None") == "(32, True)"
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", PREDICT], cwd=lab.server.root, env=no_gpu, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == pytest.approx(json.loads(lab.value(ODDS)), abs=1e-3)
