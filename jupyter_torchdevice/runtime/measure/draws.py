"""Keep random numbers out of a comparison: each device has a generator of its own, which draws other numbers."""

import random
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ...model.machine import kind_of

_DROPOUT = re.compile(r"(feature_)?(alpha_)?dropout(\dd)?_?")
# The rate of dropout is the only float that these take by position.
_WITH_DROPOUT = frozenset(
    "scaled_dot_product_attention multi_head_attention_forward lstm gru rnn_tanh rnn_relu".split()
)
_FACTORIES = frozenset("rand randn randint randperm".split())
_DRAWS = _FACTORIES | frozenset(
    """rand_like randn_like randint_like bernoulli binomial cauchy exponential geometric gumbel_softmax log_normal
    multinomial normal poisson random rrelu uniform _sample_dirichlet _standard_gamma""".split()
)


@contextmanager
def random_state_kept(device: str) -> Iterator[None]:
    """Put back the state of Python's and NumPy's generators, and of PyTorch's on the CPU and on `device`."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
        with suppress(AttributeError, LookupError):  # not every backend lets its generator be read
            backend = getattr(torch, kind_of(device))
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
        yield


class DrawsOnCpu(TorchFunctionMode):
    """Turns dropout off, and has the CPU's generator draw all other random numbers."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if _DROPOUT.fullmatch(name):
            return args[0] if args else kwargs["input"]
        if name in _WITH_DROPOUT:
            args = [0.0 if type(argument) is float else argument for argument in args]
            kwargs = {key: value for key, value in kwargs.items() if key != "dropout_p"}
        elif name.removesuffix("_") in _DRAWS and kwargs.get("out") is None:
            return _drawn_on_cpu(func, args, kwargs)
        return func(*args, **kwargs)


def _drawn_on_cpu(draw: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    def on_cpu(argument: object) -> object:
        return argument.cpu() if isinstance(argument, torch.Tensor) else argument

    given = [argument for argument in (*args, *kwargs.values()) if isinstance(argument, torch.Tensor)]
    placed = {"device": "cpu"} if "device" in kwargs or draw.__name__ in _FACTORIES else {}
    drawn = draw(*map(on_cpu, args), **{key: on_cpu(value) for key, value in kwargs.items()} | placed)
    if draw.__name__.endswith("_"):
        given[0].data.copy_(drawn)
        return given[0]
    moved = drawn.to(kwargs.get("device") or (given[0] if given else torch.empty(0)).device)
    return moved.detach().requires_grad_() if kwargs.get("requires_grad") else moved
