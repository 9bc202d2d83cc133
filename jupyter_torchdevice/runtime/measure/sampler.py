"""Look at the stack of a running cell from another thread, and add up the time by line and activity.

Nothing is hooked, so the cell runs the very code that it would have run.
"""

import random
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ...boundary import boundary
from ...model.timing import Activity
from ...source.files import is_installed
from .. import private
from ..notebook import MAGIC_FILENAMES

# The pause between samples is this share of the time so far, within these bounds.
_PAUSE_SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.03, 0.004, 0.1
# A thread that runs Python keeps the GIL for this long. With the usual 5 ms, most samples would be put off until the
# next operator releases it, and that operator would get the blame.
_SWITCH_INTERVAL = 0.0005


class Sample(NamedTuple):
    """What a line of the user's code was seen doing."""

    code: CodeType
    line: int
    activity: Activity


class Sampler:
    """Samples the main thread from its making until `stop`. It keeps one number for each distinct `Sample`."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.seconds: dict[Sample, float] = defaultdict(float)
        self.total = 0.0  # until the cell was last seen running, so without its traceback
        self.count = 0
        self.faults: list[str] = []
        self._namespace, self._stopped = namespace, threading.Event()
        self._usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL)
        self._thread = threading.Thread(target=self._watch, name="torchdevice-profile", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        sys.setswitchinterval(self._usual_interval)
        self._thread.join()

    def _watch(self) -> None:
        jitter = random.Random()  # even pauses could fall in step with a loop
        started = last = time.perf_counter()
        with boundary("sampling the cell", self.faults):
            while not self._stopped.wait(_pause(last - started) * jitter.uniform(0.5, 1.5)):
                now = time.perf_counter()
                with suppress(RuntimeError):  # the cell has gone on, and changed a container that was being read
                    if sample := self._sample():
                        self.seconds[sample] += now - last
                        self.total, self.count = now - started, self.count + 1
                last = now

    def _sample(self) -> Sample | None:
        if not (stack := self._stack()):
            return None
        lines = [(frame.f_code, frame.f_lineno or 0) if self._is_the_users(frame) else None for frame in stack]
        activity: Activity = "rest"
        if _has_torch():
            from .activity import activity_of, is_loading

            activity = activity_of(stack)
            # The line that asks for a batch is the one to show, and not a line of the data set.
            lines = lines[: next((index for index, frame in enumerate(stack) if is_loading(frame)), None)]
        code, line = next(filter(None, reversed(lines)), (stack[0].f_code, stack[0].f_lineno or 0))
        return Sample(code, line, activity)

    def _stack(self) -> list[FrameType]:
        """Return the frames from the cell's down to the innermost, or none if the cell is not running."""
        stack, frame = [], private.main_frame()
        while frame:
            stack.append(frame)
            frame = frame.f_back
        while stack and stack[-1].f_globals is not self._namespace:
            stack.pop()
        return stack[::-1]

    def _is_the_users(self, frame: FrameType) -> bool:
        filename = frame.f_code.co_filename
        if frame.f_globals is self._namespace:
            return filename not in (*MAGIC_FILENAMES, "<string>")
        return filename.endswith(".py") and not is_installed(filename)


def _pause(elapsed: float) -> float:
    return min(max(elapsed * _PAUSE_SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _has_torch() -> bool:
    """Tell whether torch is imported to its end. The cell itself may be importing it."""
    spec = getattr(sys.modules.get("torch"), "__spec__", None)
    return spec is not None and not getattr(spec, "_initializing", False)
