"""Finishes an optimizer's step that failed half-way, so that each write of the update is made exactly once."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType, TracebackType
from typing import Any

import torch

from . import private
from .observe import tensors
from .observe.tracebacks import module_of


@dataclass
class HalfStep:
    """How far an optimizer's step had come."""

    optimizer: Any
    done: list[torch.Tensor]  # the weights whose update is whole
    begun: list[torch.Tensor]  # those that the failing function was working on
    code: CodeType | None = None  # that function, and the instruction that it had come to
    instruction: int = 0
    can_finish: bool = True

    @classmethod
    def of(cls, entries: Sequence[TracebackType]) -> "HalfStep | None":
        """Read a step's progress from the traceback under the user's code. None if no step had changed anything."""
        steps = (entry.tb_frame.f_locals for entry in entries if entry.tb_frame.f_code.co_name == "step")
        step = next((variables for variables in steps if tensors.is_optimizer(variables.get("self"))), None)
        if step is None or not isinstance(step["self"], torch.optim.Optimizer):
            return cls(step["self"], [], [], can_finish=False) if step else None
        if not step.get("group", {}).get("params"):
            return None
        optimizer, group = step["self"], step["group"]
        found = cls(optimizer, _updated_before(group["params"][0], optimizer), [])
        update = next((entry for entry in entries if entry.tb_frame.f_code.co_name.startswith(private.UPDATES)), None)
        is_pytorchs = all(module_of(entry.tb_frame).startswith("torch.") for entry in entries)
        is_direct = "grad_scaler" not in entries[0].tb_frame.f_code.co_filename and not step.get("closure")
        found.can_finish = is_pytorchs and is_direct and not group.get("fused")
        is_one_by_one = bool(update and update.tb_frame.f_code.co_name.startswith(private.UPDATES[0]))
        if update and ("param" if is_one_by_one else "params") in (variables := update.tb_frame.f_locals):
            found.begun = [variables["param"]] if is_one_by_one else list(variables["params"])
            found.done = _updated_before(found.begun[0], optimizer)
            found.code, found.instruction = update.tb_frame.f_code, update.tb_lasti
            found.can_finish &= len({(weight.device, weight.dtype) for weight in found.begun}) == 1
        # SGD keeps its first momentum only once a whole group is done.
        found.can_finish &= not group.get("momentum") or all(map(optimizer.state.get, found.done + found.begun))
        return found if found.done or found.begun or not is_pytorchs else None

    def finish(self) -> None:
        """Step once more, one weight at a time, and leave out the writes that have been made."""
        groups, done, begun = self.optimizer.param_groups, set(map(id, self.done)), set(map(id, self.begun))
        as_before = {"foreach": not (self.code and self.code.co_name.startswith(private.UPDATES[0]))}
        self.optimizer.param_groups = [
            group | {"params": [weight]} | (as_before if id(weight) in begun else {})
            for group in groups
            for weight in group["params"]
            if id(weight) not in done
        ]
        try:
            with _SkipWrites(self._has_been_written):
                self.optimizer.step()
        finally:
            self.optimizer.param_groups = groups

    def _has_been_written(self, target: torch.Tensor) -> bool:
        """Whether the failed step had got past the write that is being made to a weight, a gradient or their state."""
        update = next(
            (frame for frame, _ in traceback.walk_stack(inspect.currentframe()) if frame.f_code is self.code), None
        )
        if not update or update.f_lasti >= self.instruction:
            return False
        state = self.optimizer.state
        lasting = (value for weight in self.begun for value in (weight, weight.grad, *state[weight].values()))
        return any(isinstance(value, torch.Tensor) and value.data_ptr() == target.data_ptr() for value in lasting)


def _updated_before(first: torch.Tensor, optimizer: Any) -> list[torch.Tensor]:
    """The weights that an optimizer updates before this one."""
    weights = tensors.trained_by(optimizer)
    return [weight for weight in weights[: [*map(id, weights)].index(id(first))] if weight.grad is not None]


class _SkipWrites(torch.overrides.TorchFunctionMode):
    """Leaves out the in-place operations on some tensors."""

    def __init__(self, is_skipped: Callable[[torch.Tensor], bool]) -> None:
        super().__init__()
        self._is_skipped = is_skipped

    def __torch_function__(self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, target = func.__name__, (kwargs or {}).get("out", args[0] if args else None)
        writes = name.startswith("__i") or "out" in (kwargs or ()) or (name.endswith("_") and not name.endswith("__"))
        first = target[0] if isinstance(target, list | tuple) and target else target
        if writes and isinstance(first, torch.Tensor) and self._is_skipped(first):
            return target
        return func(*args, **(kwargs or {}))
