"""The layers' primitive operations, on matrices with one row per example."""

import numpy as np

from brisknet.backends.array.arrays import Arrays
from brisknet.backends.array.draws import Draws
from brisknet.backends.array.windows import fold, shares, unfold
from brisknet.backends.contract import Course, Model
from brisknet.formulas import noise, normalisation
from brisknet.formulas.activations import Nonlinearity
from brisknet.formulas.interpolation import neighbours
from brisknet.layers.operations import Lookup, Parameters, Tensor
from brisknet.layers.window import Window


class ArrayOperations:
    """With a `course`, they also keep the gradient. `state` is the model's, where `arrays` work."""

    def __init__(self, arrays: Arrays, model: Model, course: Course | None = None) -> None:
        self.arrays, self.xp, self.dtype = arrays, arrays.xp, model.theta.dtype
        self.state, size = arrays.place(model.state), model.theta.size
        self.theta, self.running = self.state[:size], self.state[size:]
        self.training, self._course = bool(course and course.training), course
        self._share = course.share if course else None
        self.draws = Draws(arrays, course.seed if course else 0, self._share)
        self.gradient = arrays.zeros((size if course else 0,), self.dtype)

    def _weights(self, parameters: Parameters) -> Tensor:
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

    def _picks(self, x: Tensor, lookup: Lookup) -> list[tuple[Tensor, Tensor]]:
        """For each of a position's two neighbours: its row of the weights, and its share."""
        constant = self.arrays.constant
        last, gains = (
            constant(each, self.dtype) for each in (np.subtract(lookup.rows, 1), lookup.gains)
        )
        below, *shares = neighbours(self.xp, x, last, gains)
        rows = self.arrays.cast(below, np.int64) + constant(lookup.starts[:-1], np.int64)
        return [(rows + offset, share[..., None]) for offset, share in enumerate(shares)]

    def _feature_of_each_table(self, lookup: Lookup) -> Tensor:
        counts = lookup.tables_per_feature
        return self.arrays.constant(np.repeat(np.arange(len(counts)), counts), np.int64)

    def embed(self, x: Tensor, parameters: Parameters, lookup: Lookup) -> Tensor:
        weights, n_features = self._weights(parameters), len(lookup.tables_per_feature)
        below, above = (share * weights[rows] for rows, share in self._picks(x, lookup))
        sums = self.arrays.zeros((n_features, len(x), parameters.outputs), self.dtype)
        tables = (below + above).swapaxes(0, 1)
        self.arrays.add_at(sums, self._feature_of_each_table(lookup), tables)
        return sums.swapaxes(0, 1).reshape(len(x), -1)

    def embedding_gradient(
        self, x: Tensor, dq: Tensor, parameters: Parameters, lookup: Lookup
    ) -> None:
        width = parameters.outputs
        by_table = dq.reshape(len(dq), -1, width)[:, self._feature_of_each_table(lookup)]
        gradient = self.arrays.zeros(parameters.shape, self.dtype)
        for rows, share in self._picks(x, lookup):
            self.arrays.add_at(gradient, rows.ravel(), (share * by_table).reshape(-1, width))
        self.gradient[parameters.weights] = gradient.ravel()

    def activate(self, h: Nonlinearity, z: Tensor) -> Tensor:
        return self.arrays.elementwise(lambda xp, z: [h.forward(xp, z)], z)[0]

    def activation_gradient(self, h: Nonlinearity, kept: Tensor, dq: Tensor) -> Tensor:
        return self.arrays.elementwise(lambda xp, *x: [h.backward(xp, *x)], kept, dq)[0]

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def dropout(self, x: Tensor, rate: float, stream: int) -> Tensor:
        bits = self.draws.bits(stream, *x.shape)
        return noise.dropout(self.xp, x, bits, noise.dropout_threshold(rate), 1 / (1 - rate))

    def log_softmax(self, z: Tensor) -> Tensor:
        return self.arrays.log_softmax(z)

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

    def _batch_mean(self, values: Tensor, n_rows: int, dtype: np.dtype) -> Tensor:
        """Over the whole batch, wherever its rows are, of two arrays that are means over ours."""
        if not self._share:
            return values
        sums = np.array([self.arrays.to_host(each) for each in values], np.float64) * n_rows
        means = self._share.add_up(sums) / self._share.n_rows
        return self.arrays.place(means.astype(dtype))

    def _batch_statistics(self, values: Tensor, n_rows: int) -> tuple[Tensor, Tensor]:
        arrays, mean = self.arrays, values.mean(axis=0)
        variance = ((values - mean) ** 2).mean(axis=0)
        if self._share:
            mean, variance = (arrays.cast(each, np.float64) for each in (mean, variance))
            mean, square = self._batch_mean((mean, variance + mean * mean), n_rows, np.dtype(float))
            variance = self.xp.maximum(square - mean * mean, 0.0)
            mean, variance = (arrays.cast(each, self.dtype) for each in (mean, variance))
        return mean, variance

    def _move_averages(self, x: Tensor, running: slice, mean: Tensor, variance: Tensor) -> None:
        """`mean` and `variance` are those of the batch, of which `x` holds our rows."""
        assert self._course
        arrays, share, averages = self.arrays, self._share, self.running[running].reshape(2, -1)
        whole, full = (
            (share.n_rows, share.batch_size) if share else (len(x), self._course.batch_size)
        )
        count, fullness = (
            arrays.constant(each, self.dtype)
            for each in (x.shape[1] // len(mean) * whole, whole / full)
        )
        number = arrays.cast(self.draws.step + 1, self.dtype)
        averages[0], averages[1] = arrays.elementwise(
            lambda xp, *x: normalisation.running_averages(xp, x[:2], *x[2:]),
            *averages, mean, variance, count, number, fullness,
        )  # fmt: skip

    def normalise(self, x: Tensor, parameters: Parameters, running: slice) -> tuple[Tensor, Tensor]:
        values = x.reshape(-1, parameters.outputs)
        if self.training:
            mean, variance = self._batch_statistics(values, len(x))
            self._move_averages(x, running, mean, variance)
        else:
            mean, variance = self.running[running].reshape(2, -1)
        inverse = normalisation.inverse_deviation(self.xp, variance)
        scale, bias = self.theta[parameters.weights] * inverse, self.theta[parameters.biases]
        return normalisation.normalise(values, mean, scale, bias).reshape(x.shape), (mean, inverse)

    def normalise_gradient(
        self, x: Tensor, dq: Tensor, parameters: Parameters, used: Tensor
    ) -> Tensor:
        mean, inverse = used
        centred, dq = x.reshape(-1, parameters.outputs) - mean, dq.reshape(-1, parameters.outputs)
        sums, moments = self._batch_mean(
            (dq.sum(axis=0), (dq * centred).sum(axis=0)), len(x), self.dtype
        )
        moments = moments * inverse
        self.gradient[parameters.biases], self.gradient[parameters.weights] = sums, moments
        drift, spread = 0.0, 0.0
        if self.training:
            drift, spread = normalisation.through_statistics(sums, moments, inverse, len(dq))
        scale = self.theta[parameters.weights] * inverse
        return normalisation.normalise_backward(dq, centred, scale, drift, spread).reshape(x.shape)
