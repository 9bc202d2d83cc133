"""What each of PyTorch's functions and classes does with devices. `tests.oracle.tables` checks it."""

from .library import Library
from .name_table import listed

_VIEWS = """view,view_as,reshape,reshape_as,squeeze,unsqueeze,permute,transpose,t,flatten,unflatten,contiguous,expand,
    expand_as,narrow,select,diagonal,movedim,swapaxes,unfold,ravel,as_strided,broadcast_to,as_subclass,moveaxis,
    swapdims,adjoint,conj,resolve_conj,resolve_neg,positive,atleast_1d,atleast_2d,atleast_3d"""
_PIECES = "split,chunk,unbind,hsplit,vsplit,dsplit,split_with_sizes,unsafe_split,unsafe_chunk"
_SEVERAL = """topk,sort,kthvalue,mode,cummax,cummin,std_mean,var_mean,svd,qr,eig,slogdet,unique,unique_consecutive,
    aminmax,histogram,nonzero,frexp,geqrf,gradient,lu,lu_unpack,triangular_solve,unravel_index,
    svd_lowrank,pca_lowrank,unbind_copy,split_with_sizes_copy"""
# A method that is named outright is followed on an opaque value too.
_COMMON_METHODS = """clone,repeat,tile,flip,roll,triu,tril,to_dense,to_sparse,coalesce,abs,sum,mean,norm,std,var,prod,
    argmax,argmin,any,all,trace,dot,dist,count_nonzero,logsumexp,amax,amin,nansum,nanmean,det,logdet,argsort,
    multinomial,eq,ne,gt,lt,ge,le,isnan,isfinite,isinf,bincount,bernoulli,sign"""
_STRICT = """cat,concat,concatenate,stack,hstack,vstack,dstack,matmul,mm,bmm,mv,einsum,addmm,baddbmm,gather,scatter*,
    index_select,index_add*,index_copy*,index_fill*,masked_select,outer,cdist"""

TORCH = Library(
    behaviours={
        # ---- Making tensors
        "factory": """torch.{arange,range,empty,eye,full,linspace,logspace,ones,zeros,*_window,tril_indices,
            triu_indices,sparse_coo_tensor,rand,randn,randint,randperm,fft.fftfreq,fft.rfftfreq}""",
        "copying-factory": "torch.{tensor,as_tensor,asarray}",
        "like-factory": "torch.*_like <tensor>.{new,new_*}",
        "typed-constructor": """torch.{*Tensor,cuda.*Tensor,sparse.*Tensor}
            {<module>,torch.nn.Transformer}.generate_square_subsequent_mask""",
        "from-array": "torch.from_numpy",
        "from-foreign-memory": "torch.frombuffer",
        "sampler": "torch.normal",
        "load": "torch.{load,jit.load}",
        "save": "torch.save",
        "parameter": "torch.nn.{Parameter,Buffer}",
        "variable": "torch.autograd.Variable",
        # ---- Moving them
        "move": "<tensor>.{to,cpu,cuda,mps,xpu} <module>.{to,cpu,cuda,mps,xpu}",
        "get-device": "<tensor>.get_device",
        "retype": "<tensor>.type",
        "move-like": "<tensor>.type_as",
        "to-array": "<tensor>.numpy",
        "pin": "<tensor>.pin_memory",
        # ---- Computing with them
        "compute": f"<tensor>.{{*,{_COMMON_METHODS}}} torch.* torch.{{nn.functional,linalg,fft,special,sparse}}.*",
        "view": f"<tensor>.{{{_VIEWS}}} torch.{{{_VIEWS},real,imag,view_as_real,view_as_complex}}",
        "view-of-each": "torch.{broadcast_tensors,meshgrid}",
        "pieces": f"<tensor>.{{{_PIECES},tensor_split}} torch.{{{_PIECES},tensor_split}}",
        "cast": "<tensor>.{float,double,half,bfloat16,long,int,short,bool,byte,char,cfloat,cdouble}",
        "detach": "<tensor>.{detach,detach_} torch.detach",
        "extreme": "<tensor>.{max,min,median,nanmedian} torch.{max,min,median,nanmedian}",
        "several": f"""<tensor>.{{{_SEVERAL}}} torch.{{{_SEVERAL},native_*,_*}}
            torch.linalg.{{svd,qr,eig,eigh,slogdet,lstsq,lu,polar,*_factor,*_ex}}
            torch.nn.functional.{{*_with_indices,multi_head_attention_forward}}
            torch.nn.utils.rnn.pad_packed_sequence""",
        "strict": f"""<tensor>.{{{_STRICT}}} torch.{{{_STRICT}}} torch.nn.utils.rnn.{{pad_sequence,pack_sequence}}
            torch.func.functional_call torch.nn.utils.prune.custom_from_mask""",
        "loss": "torch.nn.functional.{*_loss,*entropy*,kl_div}",
        "comparison": "<tensor>.{equal,allclose} torch.{equal,allclose,testing.assert_close}",
        "second-on-host": "torch.nn.utils.rnn.pack_padded_sequence",
        "fill": "<tensor>.copy_ torch.nn.init.*",
        "extract": "<tensor>.{item,tolist}",
        "describe": """<tensor>.{size,dim,numel,nelement,ndimension,element_size,stride,data_ptr,is_*,
            retain_grad,share_memory_,storage,untyped_storage} torch.{numel,Size,finfo,iinfo,is_*,
            get_*,nn.init.calculate_gain,nn.init._*}""",
        "make-trainable": "<tensor>.requires_grad_",
        "backward": "<tensor>.backward torch.autograd.backward",
        "gradient": "torch.autograd.grad",
        "distribution": "torch.distributions.*",
        "sample": "<distribution>.* torch.distributions.{kl_divergence,kl.kl_divergence}",
        # ---- Modules
        "layer": "torch.nn.{*,PReLU,LinearCrossEntropyLoss}",
        "recurrent-layer": "torch.nn.{RNN,GRU,LSTM,LSTMCell,MultiheadAttention}",
        "bare-layer": """torch.nn.{Module,*ReLU,ReLU6,*ELU,GLU,SiLU,Mish,Sigmoid,LogSigmoid,Tanh*,Hard*,Softmax,
            Softmax2d,Softmin,Softplus,Softshrink,Softsign,LogSoftmax,*Dropout*,*Pool*,*Unpool*,Flatten,Unflatten,
            Identity,Upsampl*,*Pad*,*Shuffle,PixelUnshuffle,Fold,Unfold,Threshold,CosineSimilarity,PairwiseDistance,
            LocalResponseNorm}""",
        "loss-layer": "torch.nn.{*Loss,NLLLoss2d}",
        "sequential": "torch.nn.Sequential",
        "layer-list": "torch.nn.{ModuleList,ModuleDict,ParameterList,ParameterDict}",
        "model": "torch.hub.load torch.nn.{AdaptiveLogSoftmaxWithLoss,Transformer*,Embedding.from_pretrained}",
        "cpu-only": """torch.{ao.quantization,quantization}.{quantize_dynamic,quantize,convert,quantize_fx.convert_fx}
            torch.utils.{mkldnn.to_mkldnn,mobile_optimizer.optimize_for_mobile} <module>.share_memory""",
        "parallel": "torch.nn.{DataParallel,parallel.*}",
        "same": """torch.{compile,jit.script,nn.utils.weight_norm,nn.utils.spectral_norm,nn.utils.parametrizations.*}
            <scaler>.scale""",
        "call-first": "torch.utils.checkpoint.checkpoint torch.func.lifted",
        "trace": "torch.jit.trace torch.onnx.export",
        "lift": "torch.vmap torch.func.{vmap,grad,grad_and_value,jacrev,jacfwd,hessian}",
        "derivative-at": "torch.autograd.functional.{jacobian,hessian}",
        "forward": "<module>.{forward,__call__}",
        "parameters": "<module>.{,named_}{parameters,buffers} <module>.get_{parameter,buffer}",
        "state-dict": "<module>.state_dict",
        "load-state-dict": "<module>.load_state_dict",
        "children": "<module>.{children,modules,named_children,named_modules}",
        "set-mode": "<module>.{train,eval,zero_grad,requires_grad_,flatten_parameters}",
        "cast-module": "<module>.{float,double,half,bfloat16,type}",
        "apply": "<module>.apply",
        "register": "<module>.{register_buffer,register_parameter,add_module,register_module}",
        "add-hook": "<module>.register_{forward_pre,forward,backward,full_backward}_hook <tensor>.register_hook",
        "remove-hook": "<hook>.remove",
        "autograd-function": "torch.autograd.Function.apply",
        # ---- Training
        "optimizer": "torch.optim.*",
        "optimizer-step": "<optimizer>.step <scaler>.step",
        "optimizer-load": "<optimizer>.load_state_dict",
        "scaler": "torch.{amp,cuda.amp}.GradScaler",
        "no-grad": "torch.{no_grad,inference_mode}",
        "grad-mode": "torch.{enable_grad,set_grad_enabled}",
        # ---- Data
        "tensor-dataset": "torch.utils.data.TensorDataset",
        "subset": "torch.utils.data.{Subset,ConcatDataset}",
        "split": "torch.utils.data.random_split",
        "loader": "torch.utils.data.DataLoader",
        "collate": "torch.utils.data.{default_collate,dataloader.default_collate}",
        # ---- The machine
        "device": "torch.device",
        "is-available": "torch.{cuda,mps,xpu,backends.mps,accelerator}.is_available torch.backends.{mps,cuda}.is_built",
        "device-count": "torch.{cuda,mps,xpu,accelerator}.device_count",
        "current-device": "torch.{cuda.current_device,accelerator.current_accelerator,get_default_device}",
        "set-default": "torch.{set_default_device,set_default_dtype,set_default_tensor_type}",
        "generator": "torch.{Generator,manual_seed}",
        "seeded": "<generator>.manual_seed",
        "is-tensor": "torch.is_tensor",
        # ---- They take tensors on any device, and give none
        "harmless": """torch.{cuda,mps,xpu,backends,accelerator,amp,profiler}.* torch.{autocast,set_*,use_*,seed,
            initial_seed,random.*,utils.data.*} <optimizer>.{zero_grad,state_dict}""",
        "effect": """torch.{jit.save,nn.utils.*,optim.lr_scheduler.*,optim.swa_utils.*,utils.tensorboard.*}
            <module>.register_*hook <optimizer>.* <scaler>.* <effect>.*""",
        "unknown": """torch.{utils,func,autograd,distributed,multiprocessing,quantization,ao,jit,hub,fx,ops,_C}.*
            torch.histogramdd""",
    },
    aliases={
        "torch.nn.parameter": "torch.nn",
        "torch.functional.F": "torch.nn.functional",
        "torch.utils.data.dataset": "torch.utils.data",
        "torch.utils.data.dataloader.DataLoader": "torch.utils.data.DataLoader",
        "torch.autograd.variable": "torch.autograd",
        "torch.autograd.function": "torch.autograd",
        "torch.optim.optimizer": "torch.optim",
        "torch.nn.modules.module": "torch.nn",
    },
)

# The dtypes, by each of their names: in `torch.float`, `x.float()` and `torch.FloatTensor`.
DTYPES = {
    **{name: name for name in "float16 float32 float64 bfloat16 int8 int16 int32 int64 uint8 bool".split()},
    "complex64": "complex64",
    "complex128": "complex128",
    "cfloat": "complex64",
    "cdouble": "complex128",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "byte": "uint8",
    "char": "int8",
}
# The types that some devices lack, and the nearest that they have.
NARROWER = {"float64": "float32", "complex128": "complex64"}
CAST_METHODS = {"float32": "float", "float16": "half", "int32": "int", "int64": "long", "complex64": "cfloat"}

# Attributes of a tensor that are the same data, and those that are no tensor at all.
TENSOR_VIEWS = frozenset("data T mT H real imag".split())
TENSOR_FACTS = frozenset("shape ndim requires_grad is_leaf grad_fn layout is_sparse names nbytes".split())
# The methods that no array, picture, table or model has. Whatever one is called on is a tensor.
TENSORS_ALONE = frozenset(
    """backward detach numpy unsqueeze permute contiguous softmax log_softmax sigmoid relu tanh clamp long topk numel
    view_as expand_as masked_fill type_as""".split()
)
# These take their other tensors from any device.
ONLY_THE_FIRST = frozenset(
    """torch.nn.functional.ctc_loss torch.ctc_loss torch.nn.CTCLoss torch.result_type <tensor>.resize_as_""".split()
)
# Of the calls that need a model on the CPU, those that take one on CUDA too.
ALSO_ON_CUDA = ("<module>.share_memory",)
# Of the same calls, those that change the model which they are given. The others do so only with `inplace=True`.
CHANGE_THEIR_MODEL = ("torch.utils.mkldnn.to_mkldnn", "<module>.share_memory")
# How many tensors like each weight an optimizer keeps. SGD keeps one if it has momentum.
OPTIMIZER_STATES = {
    **dict.fromkeys(("Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adadelta"), 2),
    **dict.fromkeys(("Adagrad", "RMSprop", "SGD"), 1),
}
# Attributes of a distribution that are tensors, and those that are distributions on the same device.
DISTRIBUTION_TENSORS = frozenset(
    """mean mode stddev variance loc scale probs logits rate low high concentration concentration0 concentration1
    covariance_matrix precision_matrix scale_tril""".split()
)
DISTRIBUTION_PARTS = ("base_dist", "component_distribution", "mixture_distribution")
HAVE_A_BIAS = frozenset(f"torch.nn.{name}" for name in "Linear Conv1d Conv2d Conv3d ConvTranspose2d".split())
# The layers whose `weight` has two dimensions or more.
HAVE_A_MATRIX = frozenset(listed("torch.nn.{Linear,Bilinear,Embedding,EmbeddingBag} torch.nn.Conv{,Transpose}{1,2,3}d"))
# The layers that have weights or buffers only if an option says so: the position and the default of each option.
OPTIONAL_STATE = {
    "torch.nn.BatchNorm": {"affine": (3, True), "track_running_stats": (4, True)},
    "torch.nn.InstanceNorm": {"affine": (3, False), "track_running_stats": (4, False)},
    "torch.nn.GroupNorm": {"affine": (3, True)},
    "torch.nn.LayerNorm": {"elementwise_affine": (2, True)},
    "torch.nn.RMSNorm": {"elementwise_affine": (2, True)},
}
# The calls, in any library, that fill a model from a checkpoint and refuse one that lacks some of its keys.
LOAD_WEIGHTS = ("load_state_dict", "load_from_checkpoint", "load_model", "load_state", "load_checkpoint")
# How the names end of the calls that make a model with trained weights, and the keywords that ask for those.
LOAD_PRETRAINED, PRETRAINED_KEYWORDS = (".from_pretrained", "torch.hub.load"), ("pretrained", "weights")
CLASS_METHODS = ("torch.autograd.Function.apply",)
RANDOM = frozenset("rand randn randint randperm rand_like randn_like randint_like normal multinomial bernoulli".split())
# How the names end of the methods, and the functions of `nn.init`, that fill a tensor with random numbers.
RANDOM_FILLS = ("normal_", "uniform_", "random_", "bernoulli_", "exponential_", "orthogonal_")
# What a library's module has under these names is one of its weights.
WEIGHT_PREFIXES = ("weight", "bias", "running_", "in_proj_", "pos_weight")
OTHER_STATE = ("num_batches_tracked", "q_proj_weight", "k_proj_weight", "v_proj_weight", "out_proj", "linear")
# The optimizers that have no state, unless they are given momentum; and those that make it at once.
STATELESS_OPTIMIZERS, EAGER_OPTIMIZERS = ("SGD", "LBFGS"), ("Adagrad",)
