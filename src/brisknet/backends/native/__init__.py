"""The native back end: whole steps as generated vector code, on threads, without the GIL."""

from brisknet.backends.native.backend import NativeBackend

__all__ = ["NativeBackend"]
