"""What the text of an error says of its kind. PyTorch rewords its messages, so each row is a family."""

import re

from ..model.kinds import Kind

_GPU = r"(?:CUDA|HIP|ROCm|MPS|XPU|NPU|HPU|MUSA|MTIA|XLA|PrivateUse1)"
# A convolution whose input is on the CPU is sent to a CPU-only kernel, which the weights' backend then lacks.
_CPU_CONVOLUTION = r"aten::(?:_?slow_conv|thnn_conv|mkldnn_conv|_nnpack_spatial)"

# The first row that matches wins, so the narrow families come first.
FAMILIES: list[tuple[Kind, str]] = [
    ("loader", r"_share_(?:filename|fd)_\w*: only available on CPU|Cannot re-initialize \w+ in forked subprocess"),
    ("loader", r"(?s)(?:DataLoader worker|_worker_loop).*CUDA error:? \(?(?:3\): )?initiali[sz]ation error"),
    ("fatal", r"device-side assert triggered|illegal (?:memory access|instruction) was encountered"),
    ("fatal", rf"{_GPU} (?:runtime )?error.{{0,8}}(?:unspecified launch failure|uncorrectable|misaligned address)"),
    ("fatal", rf"{_GPU} error: (?:the launch timed out|an illegal|hardware stack error)"),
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
    ("out-of-memory", r"CU(?:BLAS|DNN|SOLVER|FFT|SPARSE)_(?:STATUS_)?ALLOC_FAILED|Tried to allocate [\d.]+ \w+ \(GPU"),
    ("out-of-memory", r"kIOGPUCommandBufferCallbackErrorOutOfMemory|UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY"),
    ("generator", r"device type for generator but found|generator device but found|from a generator of type"),
    ("generator", r"not supported for torch\.Generator|Placeholder storage .{0,40}generator"),
    ("host-conversion", r"can't convert (?:\S+ device type|CUDA) tensor to numpy|Use Tensor\.cpu\(\) to copy"),
    ("cpu-required", r"should be a 1D CPU int64 tensor(?!, but got \S+ cpu )|only dense CPU tensors can be pinned"),
    ("cpu-required", r"expected \w+ to be on (?:the )?cpu, but|must be (?:a CPU tensor|on (?:the )?CPU)\b"),
    ("cpu-required", r"should always be on CPU|Expected scalars to be on CPU"),
    ("dtype", r"Cannot convert an? MPS Tensor to|to the MPS backend but it does not have support"),
    ("dtype", rf"{_GPU}(?: Device| framework| backend)? does(?: not|n't) support .*?(?:float|int|complex|double)"),
    ("dtype", rf"(?:float\d+|int64|double) (?:is|are) (?:not|only) supported on (?:the )?(?:{_GPU}|macOS)"),
    ("dtype", r"Required aspect fp64 is not supported"),
    ("unavailable", rf"'aten::empty(?:\.memory_format|_strided)' with arguments from the '{_GPU}' backend"),
    ("mismatch", rf"'{_CPU_CONVOLUTION}\w*(?:\.\w+)?' (?:with arguments from the '{_GPU}'|is not current)"),
    ("operator", rf"not (?:current(?:ly)? )?(?:implemented|supported) (?:for|on|at|by) (?:the )?{_GPU}\b"),
    ("operator", rf"' with arguments from the '(?:Sparse|Quantized|Nested)?\w{{0,6}}{_GPU}'"),
    ("operator", r"Adaptive pool MPS"),
    ("operator", r"than currently supported by the MPS backend|\bMPS:? .{0,40}(?:unsupported|not supp)"),
    ("operator", r"PYTORCH_ENABLE_MPS_FALLBACK"),
    ("unavailable", rf"not (?:compiled|linked|built) with (?:support for )?{_GPU}|No (?:{_GPU} GPUs|XPU devices) are"),
    ("unavailable", r"Found no NVIDIA driver|NVIDIA driver on your system is too old|CUDA driver (?:init|version is)"),
    ("unavailable", r"CUDA unknown error|error from (?:cuda|hip)GetDeviceCount|libcudart functions unavailable"),
    ("unavailable", r"invalid device ordinal|no kernel image is available|device kernel image is invalid"),
    ("unavailable", r"no CUDA-capable device|invalid argument to \w+Device"),
    ("unavailable", r"CUDA-capable device.{0,8} busy or unavailable|Invalid device (?:string|id)"),
    ("unavailable", r"MPS backend is supported on macOS|device type at start of device string|Cannot initialize CUDA"),
    ("unavailable", r"'torch\._C' has no attribute '_(?:cuda|mps|xpu)_|Cannot access accelerator device when none"),
    ("unavailable", r"No supported gpu backend"),
    ("unavailable", r"(?s:You requested gpus?:.*your machine only has)|Accelerator`? can ?not run"),
    ("unavailable", r"type torch\.cuda\.\w+ not available"),
    ("unavailable", rf"Cannot execute \S+ without MPS backend|PyTorch was compiled without {_GPU} support"),
    ("unavailable", r"Cannot get CUDA generator without|'torch\.mps' has no attribute"),
    ("mismatch", r"(?:on|at|in) (?:the )?same device|have (?:the )?same device|(?:two|on) different devices?"),
    ("mismatch", r"expected out tensor to (?:have|be on) device|Expected \S+device\(\) == \S+device\(\) to be true"),
    ("mismatch", r"Placeholder (?:storage|tensor) has not been allocated|indices should be either on cpu"),
    ("mismatch", r"Expected object of (?:backend|device type) \w+ but got"),
    ("mismatch", r"Expected tensor to have \w+ (?:Backend|DeviceType)"),
    ("mismatch", r"expected key in DispatchKeySet"),
    ("mismatch", r"legacy constructor (?:expects|for) device type|expected device \S+ but got"),
    ("mismatch", r"is on \S+ but expected (?:it to be )?on|is not on the expected device|is not an XLA tensor"),
    ("mismatch", r"must have its parameters and buffers on device"),
    ("mismatch", r"cannot be accessed from Triton|Passed CPU tensor to MPS op"),
    ("mismatch", rf"(?:must be|Expected .{{0,30}}to be) an? {_GPU} tensor|Encountered different devices in metric"),
    ("mismatch", r"all input tensors must be on"),
    ("mismatch", r"assign a gradient with device type|Expected \w+\.is_(?:cuda|mps)\(\) to be true"),
]  # fmt: skip

# These are device errors only when the two types are of different backends.
_TWO_TYPES = re.compile(
    r"Input type \((\S+)\) and (?:weight|bias) type \((\S+)\) should be the same"
    r"|Expected object of type (\S+) but found type (\S+)"
)


def kind_of(message: str) -> Kind | None:
    if found := _TWO_TYPES.search(message):
        backends = {tuple(re.findall(_GPU, name.upper())) for name in found.groups() if name}
        return "mismatch" if len(backends) > 1 else None
    return next((kind for kind, pattern in FAMILIES if re.search(pattern, message, re.IGNORECASE)), None)
