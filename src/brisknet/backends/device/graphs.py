"""Recording a step as a CUDA graph, which then runs at the cost of one launch."""

import threading
from collections.abc import Callable

import torch

type Work = Callable[[], None]

_RECORDING = threading.Lock()  # PyTorch allows a process one recording at a time


def run_and_record(step: Work, device: torch.device) -> Work:
    """Take the step once, and give the quickest way to take it again.

    The first, real run makes the step's constants and lets libraries choose their kernels,
    neither of which may happen while recording. Recording itself runs nothing.
    """
    if device.type != "cuda":
        step()
        return step
    with _RECORDING, torch.cuda.device(device):
        side, main = torch.cuda.Stream(), torch.cuda.current_stream()  # type: ignore[no-untyped-call]
        side.wait_stream(main)
        with torch.cuda.stream(side):
            step()
        main.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            step()
    return graph.replay
