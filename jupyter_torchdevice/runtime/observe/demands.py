"""A notebook's own complaint that there is no CUDA, in whatever words: `assert torch.cuda.is_available(), "..."`."""

import linecache
import re
from types import TracebackType

_DEMAND = re.compile(r"""^\s*(assert|if) .*(cuda\.is_available\(\)|[=!]= ["']cuda)""")


def demands_missing_cuda(entry: TracebackType) -> bool:
    """Whether this is where an `assert` failed, or a `raise` right under an `if`, for want of CUDA."""
    from . import devices

    above, line = (linecache.getline(entry.tb_frame.f_code.co_filename, entry.tb_lineno - n) for n in (1, 0))
    test = above if line.lstrip().startswith("raise ") else line
    return bool(_DEMAND.search(test)) and not devices.count("cuda")
