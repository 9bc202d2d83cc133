"""What PyTorch's functions and tensor methods do with devices."""

import ast
from dataclasses import replace

from ..source import syntax
from .values import Ghost


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# They make a CPU tensor unless they are given `device=`.
FACTORIES = _words(
    "arange as_tensor asarray bartlett_window blackman_window empty eye full hamming_window hann_window linspace "
    "logspace ones rand randint randn randperm tensor tril_indices triu_indices zeros"
)
# Of those, the ones that copy their argument, and keep its type.
COPIERS = _words("tensor as_tensor asarray")
# They make a CPU tensor, and take no `device=`.
CPU_MAKERS = _words("BoolTensor ByteTensor DoubleTensor FloatTensor IntTensor LongTensor Tensor from_numpy normal")
CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "bool": "bool",
}
# As `x.type(torch.LongTensor)` names them. It also brings x to the CPU.
TENSOR_TYPES = {f"{method.capitalize()}Tensor": method for method in ("float", "double", "half", "long", "int", "bool")}
# What they give is the same on any device, and is no tensor.
DESCRIPTIONS = _words("shape size dim ndim numel nelement dtype requires_grad is_leaf grad_fn element_size stride")
EXTRACTIONS = _words("item tolist")
# Their tensor arguments may be on any device.
UNFUSSY = _words(
    "type_as copy_ view_as expand_as reshape_as new new_zeros new_ones new_full new_empty new_tensor save load "
    "is_tensor pack_padded_sequence tensor_split register_hook clip_grad_norm_ clip_grad_value_"
)
_REDUCTIONS = _words("sum mean max min norm std var prod argmax argmin any all dot trace median")
_NO_GRADIENT = _words("detach argmax argmin argsort long int bool eq ne gt lt ge le multinomial sample nonzero")
_SAME_DTYPE = _words(
    "view reshape squeeze unsqueeze permute transpose t flatten contiguous clone detach expand repeat cat stack "
    "to cpu cuda requires_grad_ from_numpy"
)


def cast_through_cpu(node: ast.AST) -> str | None:
    """`long`, the method that would leave x where it is, for `x.type(torch.LongTensor)`."""
    match node:
        case ast.Call(ast.Attribute(attr="type"), [given]) if "cuda" not in (text := ast.unparse(given).strip("'")):
            return TENSOR_TYPES.get(text.rpartition(".")[2])
    return None


def refine(result: Ghost, call: ast.Call, owner_is_tensor: bool) -> Ghost:
    """What the name of a function or method says about its result, beyond the device."""
    name = syntax.called_name(call)
    reduces = name in _REDUCTIONS and len(call.args) == (not owner_is_tensor) and not call.keywords
    keeps_shape = name in CASTS or name in ("detach", "clone", "to", "cpu", "sqrt", "exp", "log", "abs", "pow")
    return replace(
        result,
        dtype=CASTS.get(name) or (result.dtype if name in _SAME_DTYPE else None),
        scalar=reduces or name.endswith(("_loss", "entropy")) or (result.scalar and keeps_shape),
        grad=result.grad and name not in _NO_GRADIENT,
    )
