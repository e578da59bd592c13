"""Back ends run whole steps: on NumPy, as generated vector code, or on PyTorch."""

import functools
import warnings
from typing import NamedTuple

import numpy as np

from brisknet.backends.array import ArrayBackend
from brisknet.backends.contract import Backend
from brisknet.checks import COUNT, NONE, Allowed, one_of

BACKENDS = one_of("auto", "native", "numpy", "torch")
THREADS = NONE | COUNT
DEVICES = Allowed('a name such as "cpu", "cuda" or "cuda:1"', lambda value: isinstance(value, str))


class Platform(NamedTuple):
    """Where to compute. "auto" is PyTorch off the CPU, and on it the native back end, or NumPy
    with a warning where no code can be generated.
    """

    backend: str = "auto"
    device: str = "cpu"
    n_threads: int | None = None

    @property
    def needs_torch(self) -> bool:
        return self.backend == "torch" or self.device != "cpu"

    def on_host(self) -> Platform:
        return Platform(n_threads=self.n_threads) if self.needs_torch else self

    def for_reading(self) -> Platform:
        """A model predicts on any machine, whatever trained it."""
        return self.on_host() if self.needs_torch and torch_obstacle(self.device) else self

    def require_device(self) -> None:
        """Refuse one that is absent now, before any work is done for it."""
        if self.needs_torch:
            self.select(np.dtype(float))

    def select(self, dtype: np.dtype) -> Backend:
        BACKENDS.check("backend", self.backend)
        DEVICES.check("device", self.device)
        THREADS.check("n_threads", self.n_threads)
        if self.needs_torch:
            return self._torch()
        if self.backend != "numpy":
            obstacle = native_obstacle()
            if obstacle is None:
                from brisknet.backends.native import NativeBackend

                return NativeBackend(dtype, self.n_threads)
            if self.backend == "native":
                raise ValueError(f'backend="native" cannot run here: {obstacle}. Use "auto".')
            warnings.warn(f"Using the slower NumPy back end: {obstacle}.", RuntimeWarning, 2)
        return ArrayBackend()

    def _torch(self) -> Backend:
        if self.backend not in ("auto", "torch"):
            raise ValueError(
                f"backend={self.backend!r} runs only on the CPU. For device={self.device!r}, "
                'use "auto".'
            )
        if obstacle := torch_obstacle(self.device):
            raise ValueError(
                f"device={self.device!r} with backend={self.backend!r} cannot run here: "
                f'{obstacle}. Use device="cpu" with backend="auto".'
            )
        from brisknet.backends.device import TorchBackend

        return TorchBackend(self.device)


@functools.cache
def torch_obstacle(device: str) -> str | None:
    try:
        from brisknet.backends.device.backend import device_obstacle
    except ImportError as error:
        return f"it needs PyTorch, which the extra `torch` installs ({error})"
    return device_obstacle(device)


@functools.cache
def native_obstacle() -> str | None:
    """Why this process cannot run generated code, if it cannot."""
    try:
        from brisknet.backends.native.codegen import compiler, targets

        compiler.require_executable_memory()
    except (ImportError, OSError) as error:
        return str(error)
    return None if targets.runnable_targets() else "the CPU has neither AVX2 nor NEON"
