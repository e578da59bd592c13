"""Batch normalisation."""

from dataclasses import dataclass

from brisknet.layers.base import Bound, Layer, Layout, Pass
from brisknet.layers.operations import Operations, Tensor
from brisknet.layers.window import Shape


@dataclass(frozen=True, repr=False)
class BatchNorm(Layer):
    """Standardise each channel (the last axis), then scale it by a weight and add a bias.

    Training uses the batch's mean and variance, and prediction their running averages.
    """

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        parameters, running = layout.reserve(shape[-1:]), layout.reserve_running(shape[-1])
        layout.sums_over_batch = True

        def run(ops: Operations, x: Tensor) -> Pass:
            q, used = ops.normalise(x, parameters, running)
            return q, lambda dq: ops.normalise_gradient(x, dq, parameters, used)

        return Bound(self, shape, run, parameters=parameters)
