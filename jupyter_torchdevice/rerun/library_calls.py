"""Works out what a library's call had done by the time that the error came out of it."""

import ast

from ..flow.graph import Call, Effect
from ..flow.values import Object, is_trainer
from ..model.evidence import Failure, Local, Path
from ..source import syntax

SLOW_SECONDS = 5.0


def had_begun(failure: Failure, effect: Effect, call: Call | None) -> bool:
    """Whether the call that failed may have had a part of its effect."""
    objects = [argument.value for argument in call.all if type(argument.value) is Object] if call else []
    match effect.sort:
        case "step":
            return any(is_trainer(owner) and _steps_taken(owner, failure) != 0 for owner in objects[:1])
        case "backward":
            return failure.kind == "out-of-memory" and not gradients_to_clear(failure)
        case "unknown":
            passed = objects[bool(call and call.is_method) :]
            can_train = any(given.role in ("module", "optimizer") or is_trainer(given) for given in passed)
            has_optimizer = any(given.role == "optimizer" for given in objects) or _has_an_optimizer(failure)
            return failure.seconds > SLOW_SECONDS or has_optimizer or (can_train and effect.site != failure.site)
    return False


def gradients_to_clear(failure: Failure) -> Path | None:
    """What holds the gradients of a backward pass that ran out of memory, if each iteration ends by clearing them."""
    frame, site = failure.frames[-1], failure.frames[-1].site
    if failure.kind != "out-of-memory" or syntax.called_name(site.node) != "backward":
        return None
    block = site.document.block_of(site.statement)
    passes = [node for node in syntax.own_nodes(block) if syntax.called_name(node) == "backward"]
    for line in block[block.index(site.statement) :] if len(passes) == 1 else ():
        match line:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "zero_grad"))):
                return (Local.of(len(failure.frames) - 1, name) if name in frame.variables else name,)
    return None


def _has_an_optimizer(failure: Failure) -> bool:
    variables = (seen for frame in failure.beneath for seen in frame.variables.values())
    held = (seen for variable in variables for seen in (variable, *variable.members.values()))
    return any(name.endswith(".Optimizer") for seen in held for name in seen.types)


def _steps_taken(trainer: Object, failure: Failure) -> object:
    """A trainer's own count of its optimizer steps. A trainer that has no variable is found in its frames."""
    seen = trainer.observed or next((frame.variables.get("self") for frame in failure.beneath), None)
    for name in trainer.facts.steps_taken:
        seen = seen and seen.members.get(name)
    return seen and seen.value
