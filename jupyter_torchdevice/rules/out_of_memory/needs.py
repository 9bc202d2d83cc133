"""The memory that a model needs whatever its batch: its weights, and in training its gradients and optimizer state."""

from functools import cached_property

from ...flow.graph import Call
from ...flow.library.training import models_of
from ...flow.values import Object, is_module, submodules
from ...libraries.pytorch import OPTIMIZER_STATES
from ...model.devicemap import format_bytes
from ...model.evidence import Observed, spelled
from ...model.wording import listing
from ..shared.failure import in_use, path_to, traced_as
from .accumulation import trainers_maker
from .shortage import Shortage


class Needs:
    """What the largest model in the failing code needs, in bytes."""

    def __init__(self, shortage: Shortage) -> None:
        self.shortage, self._flow = shortage, shortage.flow
        held = [held.observed for held in in_use(shortage.analysis)]
        held += [seen for frame in shortage.failure.beneath for seen in frame.variables.values()]  # as one that loads
        modules = (module for seen in held for module in seen.modules())
        self.model = max(modules, key=lambda module: module.size, default=Observed("module"))
        self.path = path_to(shortage.analysis.evidence, self.model)
        self.name = spelled(self.path) if self.path else self.model.type_name
        self.capacity = shortage.memory.used + shortage.memory.free

    @cached_property
    def is_training(self) -> bool:
        """Whether the failed statement trains, or the rest of its cell does."""
        if not (failed := self.shortage.interval):
            return False
        end = max(interval.end for interval in self._flow.intervals if interval.site.document is failed.site.document)
        effects = (effect for effect in self._flow.effects if failed.start < effect.time < end)
        return any(effect.sort in ("backward", "step") for effect in effects)

    @cached_property
    def parts(self) -> list[Object]:
        """The model as the trace has it, and all the modules under it."""
        traced = (value for value in traced_as(self._flow, self.model) if type(value) is Object and is_module(value))
        return [part for whole in traced for part in submodules(whole)]

    @cached_property
    def trainer(self) -> Call | None:
        """The call that has made the failed trainer, or its arguments."""
        return trainers_maker(self._flow)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The bytes for each purpose, by the words that follow them on the card."""
        gradients = self.model.trained_size if self.is_training else 0
        name = self._optimizer() if gradients else ""
        sizes = {"of weights": self.model.size, "of gradients": gradients}
        sizes[f"for {name}'s state"] = gradients * OPTIMIZER_STATES.get(name, 0)
        return {purpose: size for purpose, size in sizes.items() if size}

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def _optimizer(self) -> str:
        """Return the name in `torch.optim` of the model's optimizer, or "" if it is not known to keep any state."""
        if self.trainer and self.trainer.facts.default_optimizer:
            keyword, name = self.trainer.facts.default_optimizer
            return "" if keyword in self.trainer.keywords else name
        own = (made for made in reversed(self._flow.optimizers) if not set(self.parts).isdisjoint(models_of(made)))
        optimizer = next(own, None)
        return optimizer.type_name.rpartition(".")[2] if optimizer and optimizer.behaviour != "stateless" else ""

    def sentences(self) -> str:
        """Say what the model needs against what is free, if both are known."""
        if not self.total or not self.capacity:
            return ""
        shares = listing(f"{format_bytes(size)} {purpose}" for purpose, size in self.sizes.items())
        needs = f"{self.name} has {shares}."
        if len(self.sizes) > 1:
            needs = f"Before any batch, training {self.name} takes {format_bytes(self.total)}: {shares}."
        return f"{needs} {format_bytes(self.shortage.memory.free)} is free."
