"""Lightning and Fabric. Checked against 2.6."""

import torch
from tracing import (
    PlacingLoader,
    best_device,
    call_own,
    effect,
    facts,
    harmless,
    is_known,
    many,
    plain,
    sent_to,
    surely,
    unknown,
    writes,
)

_checkpoint_device = unknown()  # where the weights were when the latest checkpoint was written


@facts(seeds=True)
def seed_everything(*_, **__):
    return plain()


def _device_for(accelerator):
    return torch.device("cpu") if accelerator == "cpu" else best_device()


@facts(has_device=True, moves_models="Lightning loads a checkpoint onto the device that it was saved from.")
class LightningModule(torch.nn.Module):
    def __init__(self, *_, **__):
        pass

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path=None, map_location=None, *_, strict=None, **arguments):
        return cls(**arguments).to(_checkpoint_device if map_location is None else map_location)

    def manual_backward(self, loss, *_, **__):
        loss.backward()

    def predict_step(self, batch, *_):
        return self(batch)

    log = log_dict = save_hyperparameters = freeze = unfreeze = print = harmless


class LightningDataModule:
    def __init__(self, *_, **__):
        pass

    save_hyperparameters = harmless


class Callback:
    pass


@facts(
    steps_taken=("fit_loop", "epoch_loop", "_batches_that_stepped"),
    on_the_cpu=("accelerator", "cpu"),
    accumulates="accumulate_grad_batches",
    moves_models="Lightning's Trainer moves the model to the accelerator for a run, and back to the CPU after it.",
)
class Trainer:
    def __init__(self, *_, accelerator="auto", callbacks=None, **__):
        self._device, self._model = _device_for(accelerator), None
        self._callbacks = callbacks if surely(isinstance(callbacks, list)) else [callbacks]

    def _start(self, model, data):
        self._model = self._model if model is None else model
        call_own(data, "setup", unknown())
        call_own(self._model, "setup", unknown())
        self._model.to(self._device)

    def _tell(self, event):
        for callback in self._callbacks:
            call_own(callback, event, self, self._model)
        call_own(self._model, event)

    def _steps(self, step, data, source):
        """Call one of the model's steps with each batch, on the device, and return what it gives."""
        loader = call_own(data or self._model, source) or data or unknown()
        for batch in PlacingLoader(loader, self._device):
            result = call_own(self._model, step, batch, int(plain()))
        return result

    def fit(self, model, train_dataloaders=None, val_dataloaders=None, datamodule=None, *_, **__):
        global _checkpoint_device
        effect("step", self)
        data = datamodule or train_dataloaders
        self._start(model, data)
        self._tell("on_train_start")
        self._steps("training_step", data, "train_dataloader")
        self._steps("validation_step", val_dataloaders or data, "val_dataloader")
        self._tell("on_validation_epoch_end")
        self._tell("on_train_epoch_end")
        self._tell("on_train_end")
        _checkpoint_device = self._device
        model.cpu()

    def _evaluate(self, step, source, ending, model, data):
        effect("unknown")
        self._start(model, data)
        with torch.no_grad():
            result = self._steps(step, data, source)
        self._tell(ending)
        self._model.cpu()
        return result

    def validate(self, model=None, dataloaders=None, *_, datamodule=None, **__):
        self._evaluate("validation_step", "val_dataloader", "on_validation_epoch_end", model, datamodule or dataloaders)
        return plain()

    def test(self, model=None, dataloaders=None, *_, datamodule=None, **__):
        self._evaluate("test_step", "test_dataloader", "on_test_epoch_end", model, datamodule or dataloaders)
        return plain()

    def predict(self, model=None, dataloaders=None, datamodule=None, *_, **__):
        data = datamodule or dataloaders
        result = self._evaluate("predict_step", "predict_dataloader", "on_predict_epoch_end", model, data)
        return many(sent_to("cpu", unknown() if result is None else result))

    def save_checkpoint(self, *_, **__):
        global _checkpoint_device
        effect("outside")
        _checkpoint_device = torch.device("cpu")


@facts(on_the_cpu=("accelerator", "cpu"), moves_models="Fabric moves a model to its device when it is set up.")
class Fabric:
    def __init__(self, *_, accelerator="auto", **__):
        self.device = _device_for(accelerator)

    def setup_module(self, module, *_, **__):
        return module.to(self.device)

    def setup(self, module, *optimizers, **_):
        placed = self.setup_module(module)
        return placed if len(optimizers) == 0 else (placed, *optimizers)

    def setup_optimizers(self, *optimizers):
        return optimizers[0] if len(optimizers) == 1 else optimizers

    def setup_dataloaders(self, *loaders, **_):
        placing = [PlacingLoader(loader, self.device) for loader in loaders]
        return placing[0] if len(loaders) == 1 else placing

    def to_device(self, thing):
        is_movable = not is_known(thing) or isinstance(thing, torch.nn.Module)
        return thing.to(self.device) if is_movable else sent_to(self.device, thing)

    def backward(self, loss, *_, **__):
        loss.backward()

    def all_gather(self, data, *_, **__):
        return sent_to(self.device, data)

    all_reduce = all_gather
    launch = print = barrier = autocast = seed_everything = harmless
    save = load = log = log_dict = clip_gradients = writes
