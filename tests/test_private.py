"""The private names that we depend on: they exist in the libraries as installed, and we live without any one."""

import inspect
import pkgutil

import pytest
import torch

from jupyter_torchdevice.libraries import operators
from jupyter_torchdevice.runtime import private
from jupyter_torchdevice.runtime.libraries import fastai

NAMES = [name for name in vars(private) if name.isupper()]


def test_pytorch_still_has_them():
    def double(x):
        return x * 2

    assert set(private.MODULE_TABLES) <= set(vars(torch.nn.Module()))
    assert hasattr(torch.nn.Module, private.MODULE_APPLY)
    assert hasattr(torch.compile(torch.nn.ReLU()), private.COMPILED_ORIGINAL)
    assert getattr(torch.jit.script(double), private.SCRIPTED_ORIGINAL) is double
    assert hasattr(torch._C, "_get_default_device")
    assert callable(pkgutil.resolve_name(operators.STORAGE_LOADER))
    assert callable(pkgutil.resolve_name(operators.STORAGE_LABELLER))
    assert all(hasattr(torch.Tensor, name) for name in private.SPARSE_PARTS)
    assert (torch.Tensor.backward.__module__, torch.Tensor.backward.__name__) == private.BACKWARD
    assert list(inspect.signature(torch.nn.Module.__call__).parameters)[1:] == [
        private.CALL_ARGS[0],
        private.CALL_KWARGS,
    ]


def test_fastai_still_has_them():
    basics = pytest.importorskip("fastai.basics")
    dls = basics.DataLoaders.from_dsets([(0, 0)], [(0, 0)], bs=1, device="cpu")
    learn = basics.Learner(dls, torch.nn.Linear(1, 1), loss_func=torch.nn.MSELoss())
    assert fastai.METRICS in vars(learn)
    assert {fastai.WORKERS, private.DEVICE_FIELD} <= set(vars(dls.train))
    assert getattr(basics.Learner, fastai.DELEGATE) == "model"
    assert {fastai.EXPORT_DLS, fastai.EXPORT_OPTIMIZER_STATE} <= set(basics.Learner.export.__code__.co_varnames)


def test_without_any_one_of_them_there_is_still_a_card_and_a_map(nb):
    nb.ok("%xmode Minimal")
    nb.ok("model = nn.Linear(3, 1).to(device)")
    nb.check("import jupyter_torchdevice as package, jupyter_torchdevice.runtime.private as private")
    for name in NAMES:
        kept = getattr(private, name)
        nb.check(f"private.{name} = {'gone' if isinstance(kept, str) else ('gone',) * len(kept)!r}")
        assert nb.fail("model(torch.ones(3))")["kind"] == "mismatch", name
        assert "model" in nb.ok("%torchdevice").text, name
        nb.check(f"private.{name} = {kept!r}")
