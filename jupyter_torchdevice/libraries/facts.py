"""What a stub declares about a class or a function, for the rules to read."""

import ast
from dataclasses import dataclass, replace

from ..source import syntax


@dataclass(frozen=True)
class Facts:
    """The arguments of a stub's `@facts(...)`. A class passes them on to its subclasses."""

    # ---- A model
    takes_a_tensor: bool = False  # its first argument has to be one
    gives_a_tensor: bool = False  # and not a tuple or a record of them
    has_device: bool = False  # `model.device` says where it is
    only_scores: bool = False  # it is a metric, and so no reason to use an accelerator
    dtype_keywords: tuple[str, ...] = ()  # with which it is loaded in another dtype, the documented one first
    checkpointing_calls: tuple[str, str] | None = None  # the methods that turn gradient checkpointing on, and off
    # ---- A trainer
    checkpointing_keyword: str = ""  # the one that turns gradient checkpointing on
    default_optimizer: tuple[str, str] | None = None  # the keyword that picks another, and its name in `torch.optim`
    moves_models: str = ""  # the sentence in which a card says when
    on_the_cpu: tuple[str, object] | None = None  # the keyword, and its value, that keep it from picking a GPU
    keeps_its_device: bool = False  # it takes one from its arguments when it is made, for good
    steps_taken: tuple[str, ...] = ()  # the attributes that lead to its number of optimizer steps
    # ---- Batches
    casts_its_floats: bool = False  # `.to(dtype)` casts those of its tensors that are floats, and no others
    batch_size: tuple[str, int] | None = None  # the keyword, and its default
    evaluation_batch_size: tuple[str, int] | None = None
    offloads_predictions: str = ""  # the keyword for how many batches of predictions stay on the device
    accumulates: str = ""  # the keyword for the number of batches in one optimizer step, or for the callback below
    accumulating_callback: str = ""  # its qualified name. It takes the number of items in one step.
    # ---- What ties a call to a kind of machine
    uses_cuda_only: str = ""  # the feature, such as bitsandbytes, that has no counterpart elsewhere
    only_speeds_up_cuda: bool = False  # and raises on any other machine
    cuda_switches: tuple[str, ...] = ()  # the keywords that can be true only with CUDA
    precision_switches: tuple[str, ...] = ()  # those that turn mixed precision on, which needs an accelerator

    # ---- A function
    gives_the_device: bool = False  # called with no argument, it names the device that the library uses
    seeds: bool = False  # it seeds Python's, NumPy's and PyTorch's generators
    offloads: bool = False  # after it, a model's weights may be on the meta device between calls
    knows_only_cuda: bool = False  # it runs a model on an input of its own: on CUDA if it can, and else on the CPU
    device_keyword: str = ""  # without which it moves a model to CUDA, or else to the CPU
    is_a_schedule: bool = False  # it makes a learning rate schedule from a number of steps


def declared(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, inherited: Facts) -> Facts:
    """Return the inherited facts, with those of the definition's own `@facts(...)`."""
    for decorator in definition.decorator_list:
        if isinstance(decorator, ast.Call) and syntax.called_name(decorator) == "facts":
            return replace(inherited, **{str(given.arg): ast.literal_eval(given.value) for given in decorator.keywords})
    return inherited


NO_FACTS = Facts()
