"""`fatal`: the GPU's context is broken, and nothing on it can be read until the kernel restarts."""

import ast
from collections.abc import Iterator

import torch

from ...diagnosis import Culprit
from ...live import read, tensors
from ...locate.values import Operand, is_tensor
from ...source import syntax
from ..plan import Finding, Inquiry

_LOSSES = ("cross_entropy", "nll_loss", "CrossEntropyLoss", "NLLLoss")
_RESTART = (
    "Restart the kernel: nothing that is on the GPU can be read or saved any more. "
    'The error may come a few lines late; `os.environ["CUDA_LAUNCH_BLOCKING"] = "1"` before importing '
    "torch shows the true one."
)


def examine(inquiry: Inquiry) -> Finding:
    if "assert" not in inquiry.failure.message.partition("\n")[0]:
        cause = "A hardware or driver fault, or a bug in a GPU kernel, is the likely cause."
        return Finding("The GPU has stopped, and needs a restart of the kernel.", f"{cause} {_RESTART}")
    suspects = list(_suspects(inquiry))
    cause = suspects[0][1] if suspects else "The usual cause is an index out of range: a label, or a token id."
    culprits: list[Culprit] = [inquiry.row(operand, "likely out of range") for operand, _ in suspects[:1]]
    return Finding(
        "A check failed on the GPU, which now needs a restart of the kernel.", f"{cause} {_RESTART}", culprits
    )


def _suspects(inquiry: Inquiry) -> Iterator[tuple[Operand, str]]:
    """Judged by shapes alone, since values can no longer be read. The fault may be in an earlier call."""
    site = inquiry.site
    code = (
        syntax.own_nodes(syntax.body_of(site.scope.function) if site.scope.function else site.document.statements)
        if site
        else ()
    )
    for call in [
        node for node in code if isinstance(node, ast.Call) and site and syntax.start(node) <= syntax.end(site.node)
    ][::-1][:50]:
        assert site
        callee = inquiry.forecast.peek(site.at(call.func))
        name = read.type_name(callee) if read.is_a(callee, torch.nn.Module) else syntax.called_name(call)
        given = [inquiry.forecast.operand(site.at(node)) for node in call.args]
        if name in _LOSSES and len(given) > 1:
            scores = list(tensors.fact(given[0].value, "shape")) if read.is_a(given[0].value, torch.Tensor) else []
            classes = f"0 to {scores[1] - 1}" if len(scores) > 1 else "0 to one less than the number of classes"
            yield given[1], f"A label in {given[1].site.text} is likely out of range: they must run from {classes}."
        elif name == "Embedding" and given and is_tensor(given[0].value):
            rows = read.attribute(callee, "num_embeddings")
            yield given[0], f"An index in {given[0].site.text} is likely out of range: the embedding has {rows} rows."
        elif name in ("binary_cross_entropy", "BCELoss") and given:
            yield (
                given[0],
                f"A value in {given[0].site.text} is likely outside 0 to 1. For logits, use BCEWithLogitsLoss.",
            )
