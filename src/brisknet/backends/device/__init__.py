"""The array back end on PyTorch's tensors, for a GPU."""

from brisknet.backends.device.backend import TorchBackend

__all__ = ["TorchBackend"]
