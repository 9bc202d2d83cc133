"""Every name that we depend on and its owner has not promised to keep.

Each is read with a fallback, so a release that drops one turns off the feature noted beside it and no more. Those of a
library other than PyTorch and IPython are in its file in `runtime/libraries/`.
"""

import inspect
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any

from ..libraries.batches import STEPS_ALL_AT_ONCE

# torch.nn.Module's tables. Without them a module is walked like any object, under longer names.
MODULE_TABLES = PARAMETERS, BUFFERS, SUBMODULES = "_parameters", "_buffers", "_modules"
# What torch.compile wraps. Without it, tensors left on the CPU inside a compiled model are not foreseen.
COMPILED_ORIGINAL = "_orig_mod"
# The Python function behind a TorchScript one. Without it a tensor made on the CPU inside one is not found.
SCRIPTED_ORIGINAL = "_torchdynamo_inline"
# Overridden by modules that move more than parameters and buffers, as a metric does.
MODULE_APPLY = "_apply"
# Behind the `device` property of many libraries' models and loaders. Without it they show no device of their own.
DEVICE_FIELD = "_device"
# Locals of Module.__call__ that hold its arguments. Without them a temporary's device must be inferred.
CALL_ARGS, CALL_KWARGS = ("args", "input"), "kwargs"
# The frames between a call of a module with no hooks and its `forward`, and a local that only hooks give one of them.
# Without the first, a run cannot go on inside `forward`.
CALL_FRAMES, CALL_HOOKS = ("_wrapped_call_impl", "_call_impl"), "bw_hook"
# An optimizer's hooks for after its step. Without it they miss a step of the user's own that goes on.
STEP_HOOKS = "_optimizer_step_post_hooks"
# The local of `@torch.no_grad()`'s wrapper that makes its context. Without it a run cannot go on under that.
CONTEXT_FACTORY = "ctx_factory"
# How the names of torch.optim's update functions begin. Without them a step that failed half-way is not noticed.
UPDATES = ("_single_tensor_", STEPS_ALL_AT_ONCE)
# Marks a tensor subclass that wraps others, as a quantized weight does. Without it the inner ones do not count.
WRAPPER_MARK = "__tensor_flatten__"
# The module and name of `Tensor.backward`. Without them there is no warning about training on the CPU.
BACKWARD = ("torch._tensor", "backward")
# The parts of a sparse COO tensor. Without them it counts as 0 bytes.
SPARSE_PARTS = ("_indices", "_values")
# A loader iterator's processes, how each was started, and what they are sent. Without them a spawned worker that
# cannot import the notebook's classes gets no card.
WORKERS, PROCESS_HANDLE, SENT_TO_WORKERS = "_workers", "_popen", ("_dataset", "_collate_fn", "_worker_init_fn")
# Where IPython's display hook remembers the last three results, in the namespace and on itself.
RECENT_OUTPUTS = ("_", "__", "___")


def no_torch_function() -> AbstractContextManager[Any]:
    """Keep tensor subclasses and modes from seeing our reads."""
    guard: AbstractContextManager[Any] = getattr(sys.modules["torch"]._C, "DisableTorchFunction", nullcontext)()
    return guard


def tensor_base() -> Any:
    """Return the C class of tensors, whose descriptors no subclass or patch can replace."""
    return sys.modules["torch"].Tensor.__base__


def main_frame() -> FrameType | None:
    """Return the main thread's frame to another thread. Without it there is no warning about training on the CPU."""
    # The table holds this very frame. In a variable it would make a cycle, which pins every frame that is in it.
    return sys._current_frames().get(threading.main_thread().ident or 0) if hasattr(sys, "_current_frames") else None


def drop_copy_of_locals(frame: FrameType) -> None:
    """Drop the copy that reading `f_locals` leaves on a frame before Python 3.13, which `clear_frames` misses."""
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and type(copy := frame.f_locals) is dict:
        copy.clear()  # the next read fills it again


def forget_last_error(shell: Any) -> None:
    """Drop IPython's own references to the last exception."""
    for printer in (shell.InteractiveTB, shell.SyntaxTB):
        printer.tb = None
    shell.last_execution_result = None


def default_device() -> str:
    """Return the default device, even one that does not exist, for which `torch.get_default_device` fails.

    Without this, Undo sets it to the CPU.
    """
    return str(getattr(sys.modules.get("torch.utils._device"), "CURRENT_DEVICE", None) or default_types_device())


def default_types_device() -> str:
    """Return the device of `torch.set_default_tensor_type`'s type. Without this, leaving CUDA's takes a restart."""
    return str(getattr(sys.modules["torch"]._C, "_get_default_device", lambda: "cpu")())
