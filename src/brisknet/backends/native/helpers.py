"""The threads that help a run. They are ordinary Python threads, inside native code while busy."""

import ctypes
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable


@functools.cache
def yield_function() -> int:
    """The address of the system's function for giving a core away."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Helpers:
    """Daemon threads, started as needed and asleep when idle.

    Not a ThreadPoolExecutor, which refuses work at interpreter exit and costs more per call.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle: list[None] = []

    def submit(self, work: Callable[[], None]) -> None:
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._serve, name="brisknet", daemon=True).start()
        self._requests.put(work)

    def _serve(self) -> None:
        while True:
            self._requests.get()()
            self._idle.append(None)


HELPERS = Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=HELPERS.forget)
