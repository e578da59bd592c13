"""The threads that help a run. They are ordinary Python threads, inside native code while busy."""

import contextlib
import ctypes
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable


@functools.cache
def _system_library() -> ctypes.CDLL:
    return ctypes.CDLL("kernel32" if sys.platform == "win32" else None)


@functools.cache
def yield_function() -> int:
    """The address of the system's function for giving a core away."""
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return ctypes.cast(_system_library()[name], ctypes.c_void_p).value or 0


class _Helper(threading.Thread):
    """Not from a ThreadPoolExecutor, which refuses work at interpreter exit and costs more."""

    def __init__(self) -> None:
        super().__init__(name="brisknet", daemon=True)
        self.requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        while True:
            self.requests.get()()
            _IDLE.append(self)

    def avoid_this_core(self) -> None:
        """In a virtual machine, Linux tends to wake a thread on its waker's core and leave it."""
        if sys.platform == "linux" and self.native_id:
            allowed = os.sched_getaffinity(0)
            others = allowed - {_system_library().sched_getcpu()}
            with contextlib.suppress(OSError):
                os.sched_setaffinity(self.native_id, others or allowed)


_IDLE: list[_Helper] = []
LEADERS: set[int] = set()
"""The threads that are taking training steps now, each for a fit of its own."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_IDLE.clear)
    os.register_at_fork(after_in_child=LEADERS.clear)


def submit(work: Callable[[], None]) -> None:
    """Run `work` on an idle helper, or on a new one."""
    try:
        helper = _IDLE.pop()
    except IndexError:
        helper = _Helper()
    helper.avoid_this_core()
    helper.requests.put(work)
