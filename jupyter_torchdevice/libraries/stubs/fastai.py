"""fastai. Checked against 2.8. Its imports are part of the stub, since `from fastai... import *` hands them on."""

import math
import os
import random
from copy import copy, deepcopy
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy import array
from PIL import Image
from torch import Tensor, nn
from torch.nn import Module
from torchvision.models import resnet18, resnet34, resnet50
from tracing import (
    Model,
    PlacingLoader,
    add_method,
    best_device,
    call_own,
    effect,
    facts,
    harmless,
    is_known,
    meet,
    new_array,
    plain,
    returns_self,
    sent_to,
    some_tensors,
    store_arguments,
    surely,
    tensor_of_singles,
    unknown,
)

_uses_the_accelerator = True


def _family(module, name):
    if name.endswith("LossFlat"):
        return BaseLoss
    if name.endswith("DataLoaders"):
        return _MadeLoaders
    return _learner_with_a_model if name.endswith("_learner") else None


@facts(gives_the_device=True)
def default_device(use=-1, use_cuda=-1):
    global _uses_the_accelerator
    if use != -1 or use_cuda != -1:
        _uses_the_accelerator = use is not False and use_cuda is not False
    return best_device() if _uses_the_accelerator else torch.device("cpu")


@facts(seeds=True)
def set_seed(*_, **__):
    pass


# ---- Tensors and layers


tensor = tensor_of_singles


def to_device(b, device=None, *_, **__):
    return sent_to(device if device is not None and _uses_the_accelerator else default_device(), b)


def to_cpu(b):
    return sent_to("cpu", b)


def to_detach(b, cpu=True, *_, **__):
    return to_cpu(b) if cpu else b


def to_np(x):
    return new_array(rank=0)


def first(items, *_, **__):
    return next(iter(items))


def sigmoid_range(x, low, high):
    return torch.sigmoid(x)


accuracy = error_rate = accuracy_multi = meet
show_image = show_images = harmless
patch = add_method
store_attr = store_arguments
Embedding = nn.Embedding
Flatten = nn.Flatten


@facts(takes_a_tensor=True, gives_a_tensor=True)
class ConvLayer(Model):
    pass


ResBlock = LinBnDrop = ConvLayer


class BaseLoss:
    def __init__(self, *given, **options):
        self.func = nn.CrossEntropyLoss(*given, **options)

    def __call__(self, predictions, targets, **_):
        return self.func(predictions, targets)

    def to(self, device):
        self.func.to(device)


class Hook:
    def __init__(self, module, hook_func, *_, cpu=False, **__):
        self.stored, self._function, self._to_cpu = None, hook_func, cpu
        module.register_forward_hook(self._keep)

    def _keep(self, module, inputs, output):
        self.stored = self._function(module, to_detach(inputs, self._to_cpu), to_detach(output.detach(), self._to_cpu))

    def __enter__(self):
        return self

    remove = harmless


def hook_output(module, detach=True, cpu=False, *_, **__):
    return Hook(module, lambda module, inputs, output: output, cpu=cpu)


# ---- Data


@facts(batch_size=("bs", 64))
class DataLoader(PlacingLoader):
    def __init__(self, dataset=None, *_, device=None, **__):
        self.dataset, self.device = dataset, device

    def __iter__(self):
        for batch in torch.utils.data.DataLoader(self.dataset):
            yield batch if self.device is None else sent_to(self.device, batch)

    def one_batch(self):
        return next(iter(self))

    def to(self, device):
        self.device = device

    def __getattr__(self, name):
        return unknown()

    show_batch = harmless


class DataLoaders:
    def __init__(self, *loaders, device=None, **_):
        self.train, self.valid = loaders[0], loaders[-1]
        self._device = loaders[0].device if isinstance(loaders[0], DataLoader) else default_device()
        if device is not None and isinstance(loaders[0], DataLoader):
            self.to(device)

    @classmethod
    @facts(batch_size=("bs", 64))
    def from_dsets(cls, *datasets, device=None, **_):
        return DataLoaders(*[DataLoader(dataset) for dataset in datasets], device=device)

    @property
    def device(self):
        return self._device

    def to(self, device):
        self._device = self.train.device = self.valid.device = device
        return self

    def cpu(self):
        return self.to(torch.device("cpu"))

    def cuda(self):
        return self.to(default_device())

    def __getitem__(self, index):
        return self.train

    def one_batch(self):
        return next(iter(self.train))

    def test_dl(self, *_, **__):
        return DataLoader(unknown(), device=self._device)

    show_batch = harmless


@facts(batch_size=("bs", 64))
def _made_loaders(*_, device=None, **__):
    """Return loaders that a factory has made from files or a table. They are on the default device."""
    return DataLoaders(DataLoader(unknown()), device=default_device() if device is None else device)


class _MadeLoaders(DataLoaders):
    from_folder = from_df = from_csv = from_lists = from_name_func = from_name_re = staticmethod(_made_loaders)
    from_path_func = from_path_re = from_label_func = from_dblock = staticmethod(_made_loaders)


class DataBlock:
    def __init__(self, *_, **__):
        pass

    dataloaders = staticmethod(_made_loaders)
    new = returns_self

    def __getattr__(self, name):
        return unknown()


TabularPandas = Datasets = TfmdLists = DataBlock


# ---- Training


class Callback:
    """It has the attributes of its Learner."""

    def __init__(self, *_, **__):
        pass

    def __getattr__(self, name):
        return unknown() if name == "learn" else getattr(self.learn, name)


@facts(
    steps_taken=("train_iter",),
    accumulates="cbs",
    accumulating_callback="fastai.callback.training.GradientAccumulation",
    moves_models="fastai moves a Learner's model to the device only when a fit or a prediction starts.",
)
class Learner:
    def __init__(self, dls, model, loss_func=None, *_, cbs=None, **__):
        self.dls, self.model, self.loss_func = dls, model, loss_func
        self._callbacks = _listed(cbs)
        self.training = plain()

    def add_cb(self, callback):
        self._callbacks.append(callback)
        return self

    @property
    def x(self):
        return self.xb[0]

    @property
    def y(self):
        return self.yb[0]

    def _tell(self, callbacks, event):
        for callback in callbacks:
            call_own(callback, event)

    def _run(self, cbs):
        """Put the model where the loaders send their batches, if they do, and take each batch to the model."""
        callbacks = [*self._callbacks, *_listed(cbs)]
        for callback in callbacks:
            if isinstance(callback, Callback):
                callback.learn = self
        device = self.dls.device if is_known(self.dls) else default_device()
        if device is not None:
            self.model.to(device)
        if device is not None and surely(isinstance(self.loss_func, (nn.Module, BaseLoss))):
            self.loss_func.to(device)
        self.opt = torch.optim.SGD(self.model.parameters())
        self._tell(callbacks, "before_fit")
        self._tell(callbacks, "before_epoch")
        for batch in self.dls.train:
            self._one_batch(callbacks, to_device(batch, next(self.model.parameters()).device))
        self._tell(callbacks, "after_epoch")
        self._tell(callbacks, "after_fit")

    def _one_batch(self, callbacks, batch):
        *inputs, target = batch
        self.xb, self.yb = tuple(inputs), (target,)
        self._tell(callbacks, "before_batch")
        self.pred = self.model(*self.xb)
        self._tell(callbacks, "after_pred")
        loss = meet(self.pred, self.yb) if self.loss_func is None else self.loss_func(self.pred, *self.yb)
        self.loss = self.loss_grad = loss
        self._tell(callbacks, "after_loss")
        self._tell(callbacks, "after_backward")
        self._tell(callbacks, "after_batch")

    def fit(self, *_, cbs=None, **__):
        effect("step", self)
        self._run(cbs)

    fit_one_cycle = fit_flat_cos = fit_sgdr = fine_tune = fit

    def validate(self, *_, cbs=None, **__):
        self._run(cbs)
        return plain()

    lr_find = show_results = summary = validate

    def get_preds(self, *_, cbs=None, **__):
        self._run(cbs)
        return some_tensors()

    predict = tta = get_preds
    to_fp16 = to_fp32 = to_bf16 = returns_self
    freeze = unfreeze = freeze_to = no_bar = no_logging = harmless


def _listed(given):
    return [] if given is None else list(given) if isinstance(given, (list, tuple)) else [given]


def _learner_with_a_model(dls, *_, loss_func=None, cbs=None, **__):
    return Learner(dls, Model(), loss_func, cbs=cbs)


def load_learner(*_, **__):
    return unknown()


def AccumMetric(*_, **__):
    return unknown()
