"""How much memory a piece of code adds to the process, on Linux with glibc."""

import ctypes
import gc
import re
from pathlib import Path


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_added(work):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    work()
    return _megabytes("VmHWM") - before
