"""The layers' primitive operations, on matrices with one row per example."""

import numpy as np
from scipy import special

from brisknet.backends.array.namespace import xp
from brisknet.backends.array.windows import fold, shares, unfold
from brisknet.backends.contract import Model
from brisknet.formulas import noise, normalisation
from brisknet.formulas.activations import Nonlinearity
from brisknet.formulas.interpolation import neighbours
from brisknet.layers.operations import Lookup, Parameters, Tensor
from brisknet.layers.window import Window


def row_keys(seed: int, stream: int, step: int, n_rows: int) -> np.ndarray:
    # As arrays, since NumPy warns when scalars wrap around.
    seeds, streams, steps = np.array([[seed], [stream], [step % 2**32]], np.uint32)
    return np.asarray(noise.row_key(seeds, streams, steps, np.arange(n_rows, dtype=np.uint32)))


class ArrayOperations:
    """`step` counts the steps before this one. A full batch has `batch_size` rows."""

    def __init__(
        self, model: Model, training: bool = False, seed: int = 0, batch_size: int = 1
    ) -> None:
        self.theta, self.running = model.theta, model.running
        self.training, self.seed, self.batch_size = training, seed, batch_size
        self.gradient = np.zeros(self.theta.shape, self.theta.dtype)
        self.step = 0

    def _weights(self, parameters: Parameters) -> np.ndarray:
        return self.theta[parameters.weights].reshape(parameters.fan_in, parameters.outputs)

    @staticmethod
    def _inputs(x: Tensor, parameters: Parameters, window: Window | None) -> Tensor:
        """A convolution is a dense layer with one row for each position of its window."""
        return unfold(x, window).reshape(-1, parameters.fan_in) if window else x

    def linear(self, x: Tensor, parameters: Parameters, window: Window | None) -> Tensor:
        z = self._inputs(x, parameters, window) @ self._weights(parameters)
        return (z + self.theta[parameters.biases]).reshape(x.shape[0], -1)

    def input_gradient(self, dz: Tensor, parameters: Parameters, window: Window | None) -> Tensor:
        dx = dz.reshape(-1, parameters.outputs) @ self._weights(parameters).T
        return (
            fold(dx.reshape(len(dz), -1, window.n_taps, window.channels), window) if window else dx
        )

    def weight_gradient(
        self, x: Tensor, dz: Tensor, parameters: Parameters, window: Window | None
    ) -> None:
        dz = dz.reshape(-1, parameters.outputs)
        self.gradient[parameters.weights] = (self._inputs(x, parameters, window).T @ dz).ravel()
        self.gradient[parameters.biases] = dz.sum(axis=0)

    def _picks(self, x: Tensor, lookup: Lookup) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each of a position's two neighbours: its row of the weights, and its share."""
        last, gains = (
            np.array(each, x.dtype) for each in (np.subtract(lookup.rows, 1), lookup.gains)
        )
        below, *shares = neighbours(xp, x, last, gains)
        rows = below.astype(int) + lookup.starts[:-1]
        return [(rows + offset, share[..., None]) for offset, share in enumerate(shares)]

    def embed(self, x: Tensor, parameters: Parameters, lookup: Lookup) -> Tensor:
        picked = sum(
            share * self._weights(parameters)[rows] for rows, share in self._picks(x, lookup)
        )
        return np.add.reduceat(picked, lookup.firsts[:-1], axis=1).reshape(len(x), -1)

    def embedding_gradient(
        self, x: Tensor, dq: Tensor, parameters: Parameters, lookup: Lookup
    ) -> None:
        by_table = dq.reshape(len(dq), -1, parameters.outputs).repeat(
            lookup.tables_per_feature, axis=1
        )
        gradient = self.gradient[parameters.weights].reshape(parameters.shape)
        gradient[:] = 0
        for rows, share in self._picks(x, lookup):
            np.add.at(gradient, rows, share * by_table)

    def activate(self, h: Nonlinearity, z: Tensor) -> Tensor:
        return h.forward(xp, z)

    def activation_gradient(self, h: Nonlinearity, kept: Tensor, dq: Tensor) -> Tensor:
        return h.backward(xp, kept, dq)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def dropout(self, x: Tensor, rate: float, stream: int) -> Tensor:
        keys = row_keys(self.seed, stream, self.step, len(x))
        bits = noise.draw(keys[:, None], np.arange(x.shape[1], dtype=np.uint32))
        return noise.dropout(xp, x, bits, noise.dropout_threshold(rate), 1 / (1 - rate))

    def log_softmax(self, z: Tensor) -> Tensor:
        return special.log_softmax(z, axis=1)

    def max_pool(self, x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        patches = unfold(x, window, fill=-np.inf)
        return patches.max(axis=2).reshape(len(x), -1), patches.argmax(axis=2, keepdims=True)

    def max_pool_gradient(self, dq: Tensor, winners: Tensor, window: Window) -> Tensor:
        has_won = winners == np.arange(window.n_taps)[:, None]
        return fold(np.where(has_won, dq.reshape(winners.shape), 0), window)

    def average_pool(self, x: Tensor, window: Window) -> Tensor:
        return (unfold(x, window) * shares(window, x.dtype)).sum(axis=2).reshape(len(x), -1)

    def average_pool_gradient(self, dq: Tensor, window: Window) -> Tensor:
        return fold(dq.reshape(len(dq), -1, 1, window.channels) * shares(window, dq.dtype), window)

    def normalise(self, x: Tensor, parameters: Parameters, running: slice) -> tuple[Tensor, Tensor]:
        values, averages = x.reshape(-1, parameters.outputs), self.running[running].reshape(2, -1)
        mean, variance = averages
        if self.training:
            mean, variance = values.mean(axis=0), values.var(axis=0)
            averages[:] = normalisation.running_averages(
                xp,
                tuple(averages),
                mean,
                variance,
                len(values),
                self.step + 1,
                len(x) / self.batch_size,
            )
        inverse = normalisation.inverse_deviation(xp, variance)
        scale, bias = self.theta[parameters.weights] * inverse, self.theta[parameters.biases]
        return normalisation.normalise(values, mean, scale, bias).reshape(x.shape), (mean, inverse)

    def normalise_gradient(
        self, x: Tensor, dq: Tensor, parameters: Parameters, used: Tensor
    ) -> Tensor:
        mean, inverse = used
        centred, dq = x.reshape(-1, parameters.outputs) - mean, dq.reshape(-1, parameters.outputs)
        sums = self.gradient[parameters.biases] = dq.sum(axis=0)
        moments = self.gradient[parameters.weights] = (dq * centred).sum(axis=0) * inverse
        drift, spread = 0.0, 0.0
        if self.training:
            drift, spread = normalisation.through_statistics(sums, moments, inverse, len(dq))
        scale = self.theta[parameters.weights] * inverse
        return normalisation.normalise_backward(dq, centred, scale, drift, spread).reshape(x.shape)
