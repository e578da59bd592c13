"""The primitives for which PyTorch has kernels of its own: products, pooling and normalising."""

import math
from typing import Any

import torch

from brisknet.backends.array.operations import ArrayOperations
from brisknet.backends.device.grids import Grids, rows_of
from brisknet.formulas.normalisation import EPSILON
from brisknet.layers.operations import Parameters, Tensor
from brisknet.layers.window import Window


class TorchOperations(ArrayOperations):
    def _factors(self, *tensors: Tensor) -> list[Tensor]:
        rounds = self._course and self._course.uses_bfloat16 and not tensors[0].is_sparse
        return [each.bfloat16() if rounds else each for each in tensors]

    def _convolution(self, window: Window) -> tuple[Grids, tuple[Any, ...]]:
        grids = Grids(window, pads_evenly=True)
        none = [0] * len(grids.size)
        return grids, (grids.stride, grids.margins, grids.dilation, False, none, 1)

    def linear(self, x: Tensor, parameters: Parameters, window: Window | None) -> Tensor:
        (x, weights), biases = (
            self._factors(x, self._weights(parameters)),
            self.theta[parameters.biases],
        )
        if window is None:
            is_plain = x.dtype == biases.dtype
            return torch.addmm(biases, x, weights) if is_plain else x @ weights + biases
        grids, geometry = self._convolution(window)
        z = torch.convolution(grids.inputs(x), grids.filters(weights), None, *geometry)
        return (z.movedim(1, -1) + biases).reshape(len(x), -1)

    def input_gradient(self, dz: Tensor, parameters: Parameters, window: Window | None) -> Tensor:
        dz, weights = self._factors(dz, self._weights(parameters))
        if window is None:
            return (dz @ weights.T).to(self.theta.dtype)
        grids, geometry = self._convolution(window)
        dx, _, _ = torch.ops.aten.convolution_backward(
            grids.outputs(dz), grids.like_inputs(dz), grids.filters(weights), None, *geometry,
            [True, False, False],
        )  # fmt: skip
        return grids.unpadded_rows(dx).to(self.theta.dtype)

    def weight_gradient(
        self, x: Tensor, dz: Tensor, parameters: Parameters, window: Window | None
    ) -> None:
        torch.sum(dz.reshape(-1, parameters.outputs), 0, out=self.gradient[parameters.biases])
        out, (x, dz) = self.gradient[parameters.weights], self._factors(x, dz)
        if window is None:
            if x.dtype == out.dtype and not x.is_sparse:
                torch.mm(x.t(), dz, out=out.view(parameters.fan_in, -1))
            else:
                out.copy_((x.t() @ dz).ravel())
            return
        grids, geometry = self._convolution(window)
        _, found, _ = torch.ops.aten.convolution_backward(
            grids.outputs(dz), grids.inputs(x), grids.filters(out.to(x.dtype)), None, *geometry,
            [False, True, False],
        )  # fmt: skip
        grids.as_filters(out).copy_(found)

    def max_pool(self, x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        grids = Grids(window)
        pool = grids.kernel("max_pool{}d_with_indices")
        q, winners = pool(grids.inputs(x, -math.inf), grids.size, grids.stride)
        return rows_of(q), winners

    def max_pool_gradient(self, dq: Tensor, winners: Tensor, window: Window) -> Tensor:
        grids = Grids(window)
        dx = grids.kernel("max_pool{}d_with_indices_backward")(
            grids.outputs(dq), grids.like_inputs(dq), grids.size, grids.stride, grids.margins,
            grids.dilation, False, winners,
        )  # fmt: skip
        return grids.unpadded_rows(dx)

    @staticmethod
    def _summing(grids: Grids) -> tuple[Any, ...]:
        """Arguments that make average pooling divide by 1."""
        return grids.size, grids.stride, grids.margins, False, True, 1

    def _cells_per_window(self, window: Window) -> Tensor:
        grids = Grids(window)
        ones = self.theta.new_ones((1, window.n_cells))
        return grids.kernel("avg_pool{}d")(grids.inputs(ones), *self._summing(grids))

    def average_pool(self, x: Tensor, window: Window) -> Tensor:
        grids = Grids(window)
        sums = grids.kernel("avg_pool{}d")(grids.inputs(x), *self._summing(grids))
        return rows_of(sums / self._cells_per_window(window))

    def average_pool_gradient(self, dq: Tensor, window: Window) -> Tensor:
        grids = Grids(window)
        dx = grids.kernel("avg_pool{}d_backward")(
            grids.outputs(dq) / self._cells_per_window(window), grids.like_inputs(dq),
            *self._summing(grids),
        )  # fmt: skip
        return grids.unpadded_rows(dx)

    @property
    def _has_whole_batch(self) -> bool:
        return self.training and not self._share

    def normalise(self, x: Tensor, parameters: Parameters, running: slice) -> tuple[Tensor, Tensor]:
        if not self._has_whole_batch:
            return super().normalise(x, parameters, running)
        q, mean, inverse = torch.native_batch_norm(
            x.reshape(-1, parameters.outputs), self.theta[parameters.weights],
            self.theta[parameters.biases], None, None, True, 0.0, EPSILON,
        )  # fmt: skip
        self._move_averages(x, running, mean, (inverse**-2 - EPSILON).clamp_min(0))
        return q.reshape(x.shape), (mean, inverse)

    def normalise_gradient(
        self, x: Tensor, dq: Tensor, parameters: Parameters, used: Tensor
    ) -> Tensor:
        if not self._has_whole_batch:
            return super().normalise_gradient(x, dq, parameters, used)
        dx, self.gradient[parameters.weights], self.gradient[parameters.biases] = (
            torch.ops.aten.native_batch_norm_backward(
                dq.reshape(-1, parameters.outputs), x.reshape(-1, parameters.outputs),
                self.theta[parameters.weights], None, None, *used, True, EPSILON, [True] * 3,
            )
        )  # fmt: skip
        return dx.reshape(x.shape)
