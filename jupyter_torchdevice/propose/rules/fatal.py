"""`fatal`: the GPU's context is broken, and nothing on it can be read until the kernel restarts."""

import ast
from collections.abc import Iterator

import torch

from ...locate.scopes import Site
from ...locate.values import Operand, is_tensor
from ...runtime.live import read, tensors
from ...source import syntax
from ..plan import Finding, Inquiry

_LOSSES = ("cross_entropy", "nll_loss", "CrossEntropyLoss", "NLLLoss")
_MOST_CALLS = 50
_RESTART = (
    "Restart the kernel: nothing that is on the GPU can be read or saved any more. "
    'The error may come a few lines late; `os.environ["CUDA_LAUNCH_BLOCKING"] = "1"` before importing '
    "torch shows the true one."
)


def examine(inquiry: Inquiry) -> Finding:
    if "assert" not in inquiry.failure.message.partition("\n")[0]:
        cause = "A hardware or driver fault, or a bug in a GPU kernel, is the likely cause."
        return Finding("The GPU has stopped, and needs a restart of the kernel.", f"{cause} {_RESTART}")
    summary = "A check failed on the GPU, which now needs a restart of the kernel."
    for operand, cause in _suspects(inquiry, inquiry.site) if inquiry.site else ():
        return Finding(summary, f"{cause} {_RESTART}", [inquiry.row(operand, "likely out of range")])
    return Finding(summary, f"The usual cause is an index out of range: a label, or a token id. {_RESTART}")


def _suspects(inquiry: Inquiry, site: Site) -> Iterator[tuple[Operand, str]]:
    """Judged by shapes alone, since values can no longer be read."""
    for call in _calls_up_to(site):
        callee = inquiry.value(site, call.func)
        name = read.type_name(callee) if read.is_a(callee, torch.nn.Module) else syntax.called_name(call)
        match [inquiry.operand(site, node) for node in call.args]:
            case [scores, labels, *_] if name in _LOSSES:
                yield labels, f"A label in {labels.site.text} is likely out of range: they must run {_range(scores)}."
            case [ids, *_] if name == "Embedding" and is_tensor(ids.value):
                rows = read.attribute(callee, "num_embeddings")
                yield ids, f"An index in {ids.site.text} is likely out of range: the embedding has {rows} rows."
            case [odds, *_] if name in ("binary_cross_entropy", "BCELoss"):
                yield odds, f"A value in {odds.site.text} is likely outside 0 to 1. For logits, use BCEWithLogitsLoss."


def _calls_up_to(site: Site) -> list[ast.Call]:
    """The latest first. The GPU runs behind the code, so the fault may be in an earlier call."""
    calls = (node for node in syntax.own_nodes(site.scope.body) if isinstance(node, ast.Call))
    return [call for call in calls if syntax.start(call) <= syntax.end(site.node)][::-1][:_MOST_CALLS]


def _range(scores: Operand) -> str:
    shape = tensors.fact(scores.value, "shape") if read.is_a(scores.value, torch.Tensor) else []
    return f"from 0 to {shape[1] - 1 if len(shape) > 1 else 'one less than the number of classes'}"
