"""Correct fastai code gets no card and no warning, although a Learner's model rests on the CPU until its first fit."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from .support.kernel import fresh_kernel
from .support.machine import DEVICE

pytestmark = pytest.mark.skipif(not find_spec("fastai"), reason="needs fastai")

RIG = f"sys.path.append({str(Path(__file__).parents[1] / 'nbs')!r})\nimport practice"
# fastai shows progress bars and tables as HTML, so only the extension's own marks can be looked for.
WIDGET = "application/vnd.jupyter.widget-view+json"

LESSONS = {
    "vision": [
        "from fastai.vision.all import *\npath = practice.fruit_photos(each=10, size=40)",
        "dls = ImageDataLoaders.from_folder(path, valid_pct=0.2, bs=4, num_workers=0, item_tfms=Resize(32),"
        " batch_tfms=aug_transforms(max_warp=0))",
        "dls.show_batch(max_n=2)",
        "learn = vision_learner(dls, resnet18, pretrained=False, metrics=error_rate, path='.')",
        "learn.fine_tune(1)",
        "learn.predict(path / 'lime' / '0.png')",
        "seen = ClassificationInterpretation.from_learner(learn)\nseen.plot_confusion_matrix()",
        "seen.plot_top_losses(2)",
        "learn.export('model.pkl')",
        "load_learner('model.pkl').predict(path / 'plum' / '0.png')",
    ],
    "tabular": [
        "from fastai.tabular.all import *\ndays = practice.commutes(100)",
        "dls = TabularDataLoaders.from_df(days, procs=[Categorify, Normalize], cat_names=['weather'],"
        " cont_names=['km', 'celsius'], y_names='cycled', y_block=CategoryBlock(), bs=16)",
        "learn = tabular_learner(dls, layers=[8], metrics=accuracy)",
        "learn.fit_one_cycle(1)",
        "learn.predict(days.iloc[0])",
        "learn.get_preds(dl=dls.test_dl(days))[0].numpy()",
        "ClassificationInterpretation.from_learner(learn).most_confused()",
        "learn.export('model.pkl')",
        "load_learner('model.pkl').predict(days.iloc[0])",
    ],
    "collab": [
        "from fastai.collab import *\nfrom fastai.tabular.all import *\nmarks = practice.ratings(10, 10)",
        "dls = CollabDataLoaders.from_df(marks, bs=16)",
        "learn = collab_learner(dls, n_factors=2, y_range=(0.5, 5.5))",
        "learn.fit_one_cycle(1)",
        "learn.show_results(max_n=2)",
        "learn.model.bias(['mystery 0'], is_item=True).numpy()",
        "Interpretation.from_learner(learn).top_losses(2)",
        "learn.export('model.pkl')",
        "shipped = load_learner('model.pkl')\nshipped.get_preds(dl=shipped.dls.test_dl(marks))",
    ],
}


@pytest.mark.parametrize("lesson", LESSONS)
def test_correct_code_is_left_alone(lesson):
    with fresh_kernel(rig=RIG) as kernel:
        # However slow this machine is, no cell is too short for the warning about training on the CPU.
        assert not kernel.run("%load_ext jupyter_torchdevice\n%config TorchDevice.cpu_warning_seconds = 0.01").error
        for number, cell in enumerate(LESSONS[lesson]):
            run = kernel.run(cell, f"cell-{number}")
            assert not run.error, cell
            assert kernel.diagnosis() is None, cell
            assert not any(WIDGET in output["data"] for output in run.of_type("display_data")), cell
            assert not any(words in run.text + run.shown("text/html") for words in ("%torchdevice", "on the CPU")), cell
        assert kernel.value("next(learn.model.parameters()).device.type") == DEVICE
        assert "nothing to fix" in kernel.run("%torchdevice fix").text
