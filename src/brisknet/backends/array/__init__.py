"""The NumPy back end: the readable reference, and the fallback where no code can be generated."""

from brisknet.backends.array.backend import ArrayBackend

__all__ = ["ArrayBackend"]
