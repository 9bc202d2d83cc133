"""What the rules know of single operators: which give tuples, and which arguments they refuse."""

# These give a `torch.return_types` of the same name, with `linalg_` for `linalg.`.
NAMED_RESULTS = frozenset(
    """aminmax cummax cummin frexp geqrf kthvalue lu_unpack mode qr slogdet sort svd topk triangular_solve
    linalg_cholesky_ex linalg_eig linalg_eigh linalg_inv_ex linalg_ldl_factor linalg_ldl_factor_ex
    linalg_lstsq linalg_lu linalg_lu_factor linalg_lu_factor_ex linalg_qr linalg_slogdet linalg_solve_ex
    linalg_svd""".split()
)
# These give one too, if they are given a dimension.
NAMED_WITH_DIM = frozenset("max min median nanmedian".split())
PLAIN_TUPLES = frozenset("split chunk unbind meshgrid std_mean var_mean svd_lowrank pca_lowrank".split())
# What these give does not come back from a detour through the CPU: it is mostly plotted, or mps cannot hold it.
LEFT_ON_THE_CPU = frozenset(
    """histogram histogramdd quantize_per_tensor quantize_per_tensor_dynamic quantize_per_channel to_mkldnn
    to_sparse_csr to_sparse_csc to_sparse_bsr to_sparse_bsc""".split()
)

# The functions and layers that always call one operator of another name, for those that some GPU lacks.
WRAPPERS = {
    "histogramdd": "_histogramdd_from_bin_cts",
    "linalg_ldl_factor": "linalg_ldl_factor_ex",
    "put": "put_",
    "pdist": "_pdist_forward",
    "fake_quantize_per_channel_affine": "fake_quantize_per_channel_affine_cachemask",
    **dict.fromkeys(("rrelu", "RReLU"), "rrelu_with_noise"),
    **dict.fromkeys(("multilabel_margin_loss", "MultiLabelMarginLoss"), "multilabel_margin_loss_forward"),
    "MultiMarginLoss": "multi_margin_loss",
    "ChannelShuffle": "channel_shuffle",
    "AdaptiveAvgPool3d": "adaptive_avg_pool3d",
    "AdaptiveMaxPool3d": "adaptive_max_pool3d",
    "FractionalMaxPool2d": "fractional_max_pool2d",
    "FractionalMaxPool3d": "fractional_max_pool3d",
}
# The variable that has PyTorch run on the CPU what mps lacks. It is read when any of these packages is imported.
MPS_FALLBACK = "PYTORCH_ENABLE_MPS_FALLBACK"
IMPORT_TORCH = ("torch", "torchvision", "torchaudio", "timm", "lightning", "pytorch_lightning", "torch_geometric")

# By the word in an error's message: the type that the device lacks, and the nearest that it has.
MISSING_TYPES = {
    "complexdouble": ("complex128", "complex64"),
    "complex128": ("complex128", "complex64"),
    "float64": ("float64", "float32"),
    "double": ("float64", "float32"),
    "fp64": ("float64", "float32"),
    "bfloat16": ("bfloat16", "float16"),
    "float8": ("float8", "float16"),
    "int64": ("int64", "int32"),
}

# What a device-side assert most often objects to.
TAKE_LABELS = ("cross_entropy", "nll_loss", "CrossEntropyLoss", "NLLLoss")
TAKE_PROBABILITIES = ("binary_cross_entropy", "BCELoss")

# A loader refuses these unless it has workers.
WITHOUT_WORKERS = {
    "num_workers": 0,
    "persistent_workers": False,
    "prefetch_factor": None,
    "timeout": 0,
    "multiprocessing_context": None,
}

# What pickle calls to rebuild a storage, and what `torch.save` asks for a storage's device. Neither is public.
STORAGE_LOADER, STORAGE_LABELLER = "torch.storage._load_from_bytes", "torch.serialization.location_tag"
