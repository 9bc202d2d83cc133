"""The calls that may give or change their input's own memory, besides those whose behaviour says so."""

from .name_table import listed

MAY_SHARE = frozenset(
    listed("""numpy.{asarray,asanyarray,ascontiguousarray,require,float32,float64,reshape,ravel,squeeze,expand_dims,
        transpose,swapaxes,moveaxis,rollaxis,flip,fliplr,flipud,rot90,diagonal,broadcast_to,atleast_1d,atleast_2d,
        atleast_3d,split,array_split,hsplit,vsplit,dsplit}
        numpy.lib.stride_tricks.{as_strided,sliding_window_view}
        torch.{as_tensor,asarray,from_numpy,from_dlpack,Tensor,FloatTensor,DoubleTensor,LongTensor,linalg.diagonal,
        conj_physical}
        <tensor>.{to_dense,sum_to_size,conj_physical,__getitem__}
        torch.nn.functional.{dropout,dropout1d,dropout2d,dropout3d,alpha_dropout,feature_alpha_dropout}""")
)
# These may give a view if they have only one tensor.
SHARE_A_LONE_OPERAND = ("torch.einsum", "torch.cartesian_prod")
_DROPOUTS = "Dropout,Dropout1d,Dropout2d,Dropout3d,AlphaDropout,FeatureAlphaDropout"  # they do nothing in evaluation
LAYERS_THAT_SHARE = frozenset(listed(f"torch.nn.{{Identity,Flatten,Unflatten,{_DROPOUTS}}}"))
# The layers and functions whose last parameter is `inplace`, which is often given without its name.
END_IN_INPLACE = frozenset(
    listed(f"""torch.nn.{{ReLU,ReLU6,LeakyReLU,RReLU,ELU,SELU,CELU,SiLU,Mish,Hardtanh,Hardswish,Hardsigmoid,Threshold,
        {_DROPOUTS}}} torch.nn.functional.{{relu,relu6,leaky_relu,elu,selu,celu,silu,mish,hardtanh,hardswish,
        hardsigmoid,threshold}}""")
)
# The options with which a library works in place, by the first word of each: `copy_X=False`, `overwrite_a=True`.
OVERWRITING_OPTIONS = (("copy", False), ("inplace", True), ("overwrite", True))
IN_PLACE_OPERATORS = frozenset(listed("__{setitem,iadd,isub,imul,itruediv,ifloordiv,imod,ipow,iand,ior,ixor}__"))


def is_named_in_place(name: str) -> bool:
    """Whether a name has the one trailing underscore by which PyTorch marks work in place, as `add_` has."""
    return name.endswith("_") and not name.endswith("__")
