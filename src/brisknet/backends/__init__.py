"""Back ends run whole steps: on NumPy, or as generated vector code."""

import functools
import warnings

import numpy as np

from brisknet.backends.array import ArrayBackend
from brisknet.backends.contract import Backend
from brisknet.checks import COUNT, NONE, one_of

BACKENDS = one_of("auto", "native", "numpy")
THREADS = NONE | COUNT


def select_backend(name: str, dtype: np.dtype, n_threads: int | None) -> Backend:
    """ "auto" is the native back end, or NumPy with a warning where no code can be generated."""
    BACKENDS.check("backend", name)
    THREADS.check("n_threads", n_threads)
    if name != "numpy":
        obstacle = native_obstacle()
        if obstacle is None:
            from brisknet.backends.native import NativeBackend

            return NativeBackend(dtype, n_threads)
        if name == "native":
            raise ValueError(f'backend="native" cannot run here: {obstacle}. Use "auto".')
        warnings.warn(f"Using the slower NumPy back end: {obstacle}.", RuntimeWarning, 2)
    return ArrayBackend()


@functools.cache
def native_obstacle() -> str | None:
    """Why this process cannot run generated code, if it cannot."""
    try:
        from brisknet.backends.native.codegen import compiler, targets

        compiler.require_executable_memory()
    except (ImportError, OSError) as error:
        return str(error)
    return None if targets.runnable_targets() else "the CPU has neither AVX2 nor NEON"
