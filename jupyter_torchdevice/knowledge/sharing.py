"""The calls that may give their input's own memory, besides those whose behaviour is to make a view."""

from .names import listed

MAY_SHARE = frozenset(
    listed("""numpy.{asarray,asanyarray,ascontiguousarray,require,float32,float64,reshape,ravel,squeeze,expand_dims,
        transpose,swapaxes,moveaxis,rollaxis,flip,fliplr,flipud,rot90,diagonal,broadcast_to,atleast_1d,atleast_2d,
        atleast_3d,split,array_split,hsplit,vsplit,dsplit}
        numpy.lib.stride_tricks.{as_strided,sliding_window_view}
        torch.{as_tensor,asarray,from_numpy,from_dlpack,Tensor,FloatTensor,DoubleTensor,LongTensor,linalg.diagonal}
        <tensor>.{to_dense,sum_to_size}""")
)
LAYERS_THAT_SHARE = ("torch.nn.Identity", "torch.nn.Flatten", "torch.nn.Unflatten")
