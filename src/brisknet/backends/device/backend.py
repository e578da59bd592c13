"""Whole steps on a device of PyTorch's."""

import torch

from brisknet.backends.array.backend import ArrayBackend
from brisknet.backends.contract import Course, Model
from brisknet.backends.device.operations import TorchOperations
from brisknet.backends.device.stepper import TorchStepper
from brisknet.backends.device.tensors import Tensors


def device_obstacle(name: str) -> str | None:
    """Why nothing can be computed on this device, if that is so."""
    try:
        device = torch.device(name)
    except RuntimeError:
        return "PyTorch knows no such device"
    if device.type == "cpu":
        return None
    present = torch.accelerator.current_accelerator(check_available=True)
    count = torch.accelerator.device_count() if present and present.type == device.type else 0
    if (device.index or 0) >= count:
        return f"PyTorch {torch.__version__} finds {count} {device.type} device(s) on this machine"
    return None


class TorchBackend(ArrayBackend):
    has_bfloat16 = True

    def __init__(self, device: str) -> None:
        self._device = torch.device(device)
        if self._device.type != "cpu":
            self.rows_per_read = 8192

    def _operations(self, model: Model, course: Course | None = None) -> TorchOperations:
        return TorchOperations(Tensors(self._device), model, course)

    def stepper(self, course: Course) -> TorchStepper:
        return TorchStepper(course, self._operations(course.model, course))
