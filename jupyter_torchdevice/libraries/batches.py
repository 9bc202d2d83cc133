"""Where the libraries take a batch size, and how they accumulate gradients."""

from fnmatch import fnmatchcase
from typing import NamedTuple

KEYWORDS: tuple[str, ...]
KEYWORDS = ("batch_size", "bs", "val_bs", "per_device_train_batch_size", "per_device_eval_batch_size")
POSITIONS = {"torch.utils.data.DataLoader": 1}
# These cut batches by hand, where a loop goes over them.
SLICERS = {"builtins.range": 2, "<tensor>.split": 1, "torch.split": 1}
# The attributes in which live objects keep one.
FIELDS = (*KEYWORDS, "_train_batch_size")
# A Trainer's function that evaluates, its batch size there with the default, and its option to keep less.
EVALUATION = "evaluation_loop"
EVALUATION_SIZE = "per_device_eval_batch_size", 8
OFFLOADING = "eval_accumulation_steps"
# How torch.optim's functions begin that update all weights together.
STEPS_ALL_AT_ONCE = "_multi_tensor_"
SCHEDULES = "torch.optim.lr_scheduler.*", "transformers.*get_*schedule*", "diffusers.*get_*schedule*"
_DEFAULTS = {
    "fastai*DataLoaders.from_*": ("bs", 64),
    "<unknown>.dataloaders": ("bs", 64),
    "transformers.*TrainingArguments": ("per_device_train_batch_size", 8),
}


def default_of(name: str) -> tuple[str, int] | None:
    """The keyword that a call has left out, and the size that it gets then."""
    return next((default for pattern, default in _DEFAULTS.items() if fnmatchcase(name, pattern)), None)


class Accumulation(NamedTuple):
    keyword: str
    callback: str = ""  # it takes the number of items in a step. With none, the keyword takes the number of batches.
    exported_by: str = ""  # the modules whose `*` gives the callback


# By the behaviour of the call that takes it.
ACCUMULATION = {
    "learner": Accumulation("cbs", "fastai.callback.training.GradientAccumulation", "fastai.*.all"),
    "options": Accumulation("gradient_accumulation_steps"),
    "trainer": Accumulation("accumulate_grad_batches"),
}
