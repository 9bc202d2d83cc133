"""The rank and the dtype of what PyTorch's operators give. Of one that is not listed, only the device is known.

A function, its method and its layer share an entry: `log_softmax` is also `x.log_softmax` and `nn.LogSoftmax`.
"""

import re
from functools import cache

from .name_table import NameTable

_ARITHMETIC = """add sub subtract mul multiply neg negative abs absolute pow square remainder fmod floor_divide maximum
    minimum max min clamp clamp_{min,max} clip where bitwise_*"""
_COMPARISONS = """eq ne gt lt ge le greater greater_equal less less_equal not_equal isclose isnan isfinite isinf
    logical_*"""
_REORDERINGS = """clone contiguous flip fliplr flipud roll rot90 triu tril transpose t permute movedim moveaxis swapaxes
    swapdims adjoint conj resolve_{conj,neg} positive narrow as_subclass to_dense to_sparse coalesce identity gather
    index_{select,add,copy,fill} scatter scatter_{add,reduce} masked_{fill,scatter} sign bernoulli"""

_RANKS = {
    "broadcast": f"""{_ARITHMETIC} {_COMPARISONS} div divide true_divide reciprocal sqrt rsqrt exp exp2 expm1 log
        log{{2,10,1p}} logit logaddexp xlogy {{,a,arc}}{{sin,cos,tan}}{{,h}} atan2 hypot sinc erf erfc erfinv lgamma
        digamma floor ceil round trunc frac lerp addcmul addcdiv nan_to_num deg2rad rad2deg angle real imag complex
        polar normal poisson fmax fmin copysign scaled_dot_product_attention special.*""",
    "same": f"""{_REORDERINGS} *elu relu6 glu silu mish *sigmoid *shrink hardtanh hardswish softplus softsign threshold
        *softmax softmax2d softmin *dropout* *pad *pad{{1,2,3}}d *pool{{1,2,3}}d interpolate upsample* *shuffle
        {{,lazy,sync}}{{batch,instance}}_norm* {{layer,group,rms,local_response}}_norm normalize grid_sample cumsum
        cumprod logcumsumexp renorm index_put argsort bucketize diff fft.*
        linalg.{{inv,pinv,cholesky,matrix_power,matrix_exp}} inverse pinverse cholesky""",
    "same, and no scalar": """linear lazy_linear bilinear {,lazy}conv{,_transpose}{1,2,3}d rnn gru lstm
        {rnn,gru,lstm}_cell multihead_attention transformer* cat concat concatenate {h,v,d,column_}stack mm bmm addmm
        baddbmm cdist cross multinomial unflatten atleast_{1,2,3}d view_as_real""",
    "one more": "unsqueeze stack embedding one_hot diag_embed",
    "fewer": "squeeze select unbind diagonal view_as_complex cosine_similarity pairwise_distance",
    "no scalar": """flatten ravel mv outer diag masked_select repeat_interleave bincount histc argwhere fold unfold
        affine_grid embedding_bag pad_sequence stft istft block_diag cholesky_solve pdist
        linalg.{solve,solve_triangular,cross,eigvals,eigvalsh,svdvals}""",
    "scalar": "dot vdot dist trace",
    "product": "matmul",
    "sizes": "view reshape expand broadcast_to repeat tile",
    "like another": "view_as reshape_as expand_as",
    "reduction": """sum nansum mean nanmean prod std var norm linalg.{norm,vector_norm} logsumexp amax amin argmax
        argmin median nanmedian any all count_nonzero""",
    "loss": "*loss *entropy* kl_div",
    "any": """einsum tensordot kron inner det logdet linalg.det quantile cov corrcoef take take_along_dim as_strided
        addbmm addmv linear_cross_entropy_loss""",
}
# An operator that has a rank and is not here keeps a real floating dtype, and nothing is known of its other ones.
_DTYPES = {
    "bool": f"{_COMPARISONS} any all",
    "int64": "argmax argmin argsort argwhere multinomial count_nonzero one_hot",
    "same": f"""{_REORDERINGS} view view_as reshape reshape_as expand expand_as broadcast_to squeeze unsqueeze flatten
        unflatten ravel select unbind diagonal unfold as_strided atleast_{{1,2,3}}d repeat tile repeat_interleave
        masked_select amax amin median pad_sequence""",
    "promoted": "cat concat concatenate stack {h,v,d,column_}stack matmul mm bmm bitwise_*",
    "arithmetic": f"{_ARITHMETIC} sum prod cumsum cumprod",
    "any": "fft.* stft complex polar view_as_complex linalg.eigvals bucketize bincount",
}
# These change the shape of the tensor that they write to.
RESHAPE_IN_PLACE = frozenset("resize_ resize_as_ squeeze_ unsqueeze_ as_strided_ set_ addbmm_ addr_".split())


def _folded(text: str) -> str:
    return text.replace("_", "").lower()


_RANK_RULES, _DTYPE_RULES = (
    NameTable((rule, _folded(row)) for rule, row in rows.items()) for rows in (_RANKS, _DTYPES)
)


@cache
def rules_for(name: str) -> tuple[str, str]:
    """Return the rules for the rank and the dtype of a result, by an operator's or a layer's qualified name."""
    operator = _folded(re.sub(r"^(<tensor>|torch(\.nn(\.functional|\.utils\.rnn)?)?)\.", "", name))
    rank_rule = _RANK_RULES.get(operator)
    return rank_rule or "any", _DTYPE_RULES.get(operator) or ("floating" if rank_rule else "any")
