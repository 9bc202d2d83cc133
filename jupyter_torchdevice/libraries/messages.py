"""Tell the kind of a device error from its text. PyTorch rewords its messages, so each row is a family of them."""

import re
from functools import cache

from ..model.kinds import Kind

_GPU = r"(?:CUDA|HIP|ROCm|MPS|XPU|NPU|HPU|MUSA|MTIA|XLA|PrivateUse1)"
# A convolution whose input is on the CPU is sent to a CPU-only kernel, which the weights' backend then lacks.
_CPU_CONVOLUTION = r"aten::(?:_?slow_conv|thnn_conv|mkldnn_conv|_nnpack_spatial)"
# Kernels sign their checks in several ways: "MPS device", "the MPS backend", "frac_out_mps".
_MPS = r"(?<![a-z])(?:MPS|macOS)(?![a-z']|:\d)"  # and not as in a tensor's repr
_DTYPE = (
    r"\b(?:(?:b?float|u?int|complex|[bf]f|fp)\d*|floats|floating|integer|integral|double|half|long|bool|d?types?)\b"
)
_LACKS = r"(?:(?:not|n't) (?:\w+ ){0,2}(?:support|implement)|unsupported|\bonly\b|\bsupports\b|macOS.?\d)"

# These name no device. They tell of one only if the operands, or the state of the GPU, agree.
NNPACK = r"Mismatched Tensor types in NNPack"
NO_HANDLE = r"CU(?:BLAS|DNN|SOLVER|FFT|SPARSE)_(?:STATUS_)?(?:ALLOC_FAILED|NOT_INITIALIZED)"
CUDA_LIBRARY = r"CU(?:BLAS|DNN|SOLVER|FFT|SPARSE)_[A-Z_]+"
# transformers says this whether it is the package or the GPU that is missing.
FLASH_ATTENTION = r"Flash ?Attention ?\d has been toggled on, but it cannot be used"

# The first row that matches wins, so the narrow families come first.
FAMILIES: list[tuple[Kind, str]] = [
    ("loader", r"_share_(?:filename|fd)_\w*: only available on CPU|Cannot re-initialize \w+ in forked subprocess"),
    ("loader", r"(?s)(?:DataLoader worker|_worker_loop).*CUDA error:? \(?(?:3\): )?initiali[sz]ation error"),
    ("loader", r"(?s)DataLoader worker.*_new_shared.*Storage device not recognized"),
    ("fatal", r"device-side assert triggered|illegal (?:memory access|instruction) was encountered"),
    ("fatal", rf"{_GPU} (?:runtime )?error.{{0,8}}(?:unspecified launch failure|uncorrectable|misaligned address)"),
    ("fatal", rf"{_GPU} error: (?:the launch timed out|an illegal|hardware stack error)"),
    ("fatal", r"CU(?:BLAS|DNN)_STATUS_NOT_INITIALIZED|cudaError(?:Assert|IllegalAddress|LaunchFailure)"),
    ("moved-leaf", r"can't optimize a non-leaf Tensor"),
    ("meta", r"out of meta tensor|called on meta tensors|(?:on|from) (?:the )?meta device|\bmeta device type tensor"),
    ("meta", r"(?:on|expected) device:? meta\b|devices?,? (?:\S+ and )?meta\b|\bis on meta\b|other tensors on meta\b"),
    ("unmovable", r"(?:\.to|cuda\(\))`? is not supported for .{0,40}(?:bit|quantized)"),
    ("unmovable", r"not compatible with offloading|can't move a model that has some modules offloaded"),
    ("unmovable", r"(?:cannot|can't|shouldn't) (?:be )?moved?.{0,60}(?:accelerate|offload)"),
    ("load", r"Attempting to deserialize object on|know how to restore data location|torch\.load with map_location"),
    ("load", r"Storage device not recognized"),
    ("save", r"know how to determine data location|Unknown IValue type for pickling: Device"),
    ("out-of-memory", rf"{_GPU}(?: backend| error:| runtime error \(2\) :)? out of memory|Invalid buffer size"),
    ("out-of-memory", rf"{NO_HANDLE}|Tried to allocate [\d.]+ \w+ \(GPU|(?:cuda|hip)Error(?:MemoryAlloc|OutOfMem)"),
    ("out-of-memory", r"kIOGPUCommandBufferCallbackErrorOutOfMemory|UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY"),
    ("generator", r"device type for generator but found|generator device but found|from a generator of type"),
    ("generator", rf"Expected an? {_GPU} Generator|device is supported for Generator"),
    ("generator", r"not supported for torch\.Generator|Placeholder storage .{0,40}generator"),
    ("host-conversion", r"can't convert (?:\S+ device type|CUDA) tensor to numpy|Use Tensor\.cpu\(\) to copy"),
    # These want the CPU only because the other operands are there.
    ("mismatch", r"\b(?:inv_scale|found_inf|current_scale|growth_tracker|scaled_grads)\b.{0,20} (?:cpu|cuda|mps) tens"),
    ("mismatch", rf"expected '\w+' to be (?:an? |on )?(?:CPU|{_GPU})\b|tensors to be on the same device"),
    ("cpu-required", r"should be a 1D CPU int64 tensor(?!, but got \S+ cpu )|CPU tensors can be pinned"),
    ("cpu-required", r"expected \w+ to be on (?:the )?cpu, but|must be (?:a CPU tensor|on (?:the )?CPU)\b"),
    ("cpu-required", r"should (?:always )?be (?:on (?:the )?CPU|a CPU tensor)|scalar tensor and on CPU"),
    ("cpu-required", rf"only (?:implemented|available) (?:on|for) CPU tensors|should not be (?:an? )?{_GPU} tensor"),
    ("dtype", r"Cannot convert an? (?:MPS Tensor to|\w+ Tensor to MPS)|to the MPS backend but it does not have supp"),
    ("dtype", rf"{_GPU}(?: Device| framework| backend)? does(?: not|n't) support .*?{_DTYPE}"),
    ("dtype", rf"(?:float\d+|int64|double) (?:is|are) (?:not|only) supported on (?:the )?(?:{_GPU}|macOS)"),
    ("dtype", r"Required aspect fp64 is not supported"),
    ("unavailable", rf"'aten::empty(?:\.memory_format|_strided)' with arguments from the '{_GPU}' backend"),
    ("mismatch", rf"'{_CPU_CONVOLUTION}\w*(?:\.\w+)?' (?:with arguments from the '{_GPU}'|is not current)"),
    ("operator", r"The operator '\S+' is not current|PYTORCH_ENABLE_MPS_FALLBACK"),
    ("operator", rf"' with arguments from the '(?:Sparse|Quantized|Nested)?\w{{0,6}}{_GPU}'"),
    ("unavailable", rf"not (?:compiled|linked|built) with (?:support for )?{_GPU}|No (?:{_GPU} GPUs|XPU devices) are"),
    ("unavailable", r"Found no NVIDIA driver|NVIDIA driver on your system is too old|CUDA driver (?:init|version is)"),
    ("unavailable", r"CUDA unknown error|error from (?:cuda|hip)GetDeviceCount|libcudart functions unavailable"),
    ("unavailable", r"invalid device ordinal|no kernel image is available|device kernel image is invalid"),
    ("unavailable", r"no CUDA-capable device|invalid argument to \w+Device"),
    ("unavailable", r"CUDA-capable device.{0,8} busy or unavailable|Invalid device (?:string|id)"),
    ("unavailable", r"MPS backend is supported on macOS|device type at start of device string|Cannot initialize CUDA"),
    ("unavailable", r"'torch\._C' has no attribute '_(?:cuda|mps|xpu)_|Cannot access accelerator device when none"),
    ("unavailable", r"No supported gpu backend|--tf32 requires Ampere|setup doesn't support bf16/gpu"),
    ("unavailable", r"(?s:You requested gpus?:.*your machine only has)|Accelerator`? can ?not run"),
    ("unavailable", r"type torch\.cuda\.\w+ not available"),
    ("unavailable", rf"Cannot execute \S+ without MPS backend|PyTorch was compiled without {_GPU} support"),
    ("unavailable", r"without ATen_\w+ library|'torch\.mps' has no attribute"),
    ("unavailable", rf"\b{_GPU}(?: device| backend)? (?:is )?not available|requires a {_GPU} device, which is not"),
    ("unavailable", r"(?:Pinned memory|NVRTC) requires CUDA|compiled without support for the specified device"),
    ("unavailable", r"MPS backend is only supported on devices|does not support Metal \d"),
    ("unavailable", r"invalid argument to reset_\w+_stats"),
    ("unavailable", FLASH_ATTENTION),
    ("mismatch", NNPACK),
    # Two devices, named as such.
    ("mismatch", r"(?:on|at|in) (?:the )?same device|have (?:the )?same device|(?:two|on) different devices?"),
    ("mismatch", r"expected out tensor to (?:have|be on) device|Expected \S+device\(\) == \S+device\(\) to be true"),
    ("mismatch", r"Placeholder (?:storage|tensor) has not been allocated|indices should be either on cpu"),
    ("mismatch", r"Expected object of (?:backend|device type) \w+ but got"),
    ("mismatch", r"Expected tensors? to have \w+ (?:Backend|DeviceType)"),
    ("mismatch", r"expected key in DispatchKeySet"),
    ("mismatch", r"legacy constructor (?:expects|for) device type|expected device \S+ but got"),
    ("mismatch", r"is on \S+ but expected (?:it to be )?on|is not on the expected device|is not an XLA tensor"),
    ("mismatch", r"must have its parameters and buffers on device"),
    ("mismatch", r"cannot be accessed from Triton|Passed CPU tensor to MPS op"),
    ("mismatch", r"Encountered different devices in metric|all (?:input )?tensors (?:must|need to) be on"),
    ("mismatch", r"assign a gradient with device type|Expected .{0,80}\.is_(?:cuda|mps|xpu|cpu)\(\).{0,80} to be true"),
    # One operand that is not where the kernel runs.
    ("mismatch", rf"(?:must|should|needs? to|expect\w* .{{0,40}}to) (?:all |both )?be (?:an? |on (?:an? |the )?)?"
                 rf"(?:{_GPU}|GPU)s?(?: tensor| device| layout|[,.:]|$)"),
    ("mismatch", rf"(?:tensor|input)s? (?:is|are|was) not (?:on (?:the )?|an? ){_GPU}\b"),
    ("mismatch", rf"Expected .{{0,40}}(?:tensors? on|an?) {_GPU}(?: device| tensor)?,? but (?:got|found)"),
    ("mismatch", r"match (?:the )?device (?:of|type)|same (?:dtype, |GPU |CUDA |type of )device|expected same device"),
    ("mismatch", r"match other's device|mismatch between .{0,40}tensor devices|tensor device (?:index )?mismatch"),
    ("mismatch", rf"to match dense tensor, but got tensor on|expect\w* (?:an? )?{_GPU} tensor|{_GPU} device expected"),
    ("mismatch", rf"tensors? must be {_GPU}\b|tensor is not {_GPU}\b|expect\w* \w+ to be on device"),
    ("mismatch", r"must be on (?:supported devices|the current device)|function not implemented for CPU tensors"),
    ("mismatch", r"Tensors of supported devices: .* and cpu"),
    ("mismatch", r"Input device is not valid, please specify 'cuda' or 'cpu'"),  # torchsummary
    # Last, whatever else a backend says that it lacks: a dtype if it names one, and otherwise an operator.
    ("operator", r"Adaptive pool MPS|(?:only supports|supports tensors on a) CPU(?:,| and| or) .{0,60}\bgot\b"),
    ("dtype", rf"(?:not|n't) support \w+ dtypes on {_GPU}|\bon MPS, expected {_DTYPE}"),
    ("operator", rf"on {_GPU} is not implemented|{_GPU} Tensors cannot have more than"),
    ("dtype", rf"^(?=.*{_MPS})(?=.*{_LACKS}).*{_DTYPE}"),
    ("operator", rf"not (?:current(?:ly)? |yet )?(?:implemented|supported) (?:for|on|at|by|in) (?:the )?{_GPU}\b"),
    ("operator", rf"^(?=.*{_MPS}).*{_LACKS}|than currently supported by the MPS backend"),
]  # fmt: skip

# These are device errors only when the two types are of different backends.
_TWO_TYPES = re.compile(
    r"Input type \((\S+)\) and (?:weight|bias) type \((\S+)\) should be the same"
    r"|Expected object of type (\S+) but found type (\S+)"
    r"|invalid gradient at index \d+ - expected type (\S+) but got (\S+)"
)


@cache
def families() -> list[tuple[Kind, re.Pattern[str]]]:
    """Return the compiled patterns. They are compiled on first use, since that is slow."""
    return [(kind, re.compile(pattern, re.IGNORECASE)) for kind, pattern in FAMILIES]


def kind_of(message: str) -> Kind | None:
    """Return the kind of device error that a message reports, or None if it reports none."""
    if found := _TWO_TYPES.search(message):
        backends = {tuple(re.findall(_GPU, name.upper())) for name in found.groups() if name}
        return "mismatch" if len(backends) > 1 else None
    return next((kind for kind, pattern in families() if pattern.search(message)), None)
