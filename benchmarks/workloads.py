"""The networks and data that every contender trains."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification

from brisknet import datasets
from brisknet.architecture import architecture_of
from brisknet.layers import (
    Activation,
    BatchNorm,
    Conv1D,
    Conv2D,
    Conv3D,
    Dense,
    Dropout,
    GlobalAvgPool,
    MaxPool,
)

FORMS = {"array": np.asarray, "frame": pd.DataFrame, "fortran": np.asfortranarray}

_fashion = functools.cache(datasets.load_fashion_mnist)


@dataclass(frozen=True)
class Workload:
    """`source` is "rings", "fashion", or "synthetic" for generated rows of `shape`."""

    name: str
    source: str
    shape: tuple
    layers: tuple
    classes: int
    batch: int
    rows: int
    epochs: int
    solver: str = "adam"
    rate: float = 0.001
    activation: str = "relu"
    dropout: float = 0.0
    early_stopping: bool = False
    form: str = "array"

    @property
    def training_rows(self):
        return self.rows * 9 // 10 if self.early_stopping else self.rows

    @property
    def steps(self):
        return self.epochs * -(-self.training_rows // self.batch)

    @property
    def stack(self):
        """The layers, with an MLP's activation and dropout."""
        if not self.is_mlp:
            return self.layers
        dropout = [Dropout(self.dropout)] * bool(self.dropout)
        return [
            each
            for layer in self.layers
            for each in (Dense(layer.units, self.activation), *dropout)
        ]

    @property
    def multiply_adds(self):
        """Of a fit, by the textbook: three products a layer, but no gradient of the input."""
        network = architecture_of(self.layers, self.shape, self.classes)
        per_row = 3 * network.multiply_adds - network.stack[0].multiply_adds
        return per_row * self.training_rows * self.epochs

    @property
    def is_small(self):
        return sum(getattr(layer, "units", 1000) for layer in self.layers) <= 400

    def load(self, fashion_folder, dtype):
        """X_train, y_train, X_test, y_test. Rows fill whole batches, as a scan in JAX needs."""
        if self.source == "rings":
            X, y = datasets.make_rings()
            return X.astype(dtype), y, X.astype(dtype), y
        if self.source == "fashion":
            X, y, X_test, y_test = _fashion(fashion_folder)
            X, X_test = (
                each.reshape(-1, *self.shape).astype(dtype) / 255
                for each in (X[: self.rows], X_test)
            )
            return X, y[: self.rows], X_test, y_test
        X, y = self._synthetic(self.rows + (4000 if self.is_mlp else 1000))
        X = X.astype(dtype)
        return (
            FORMS.get(self.form, sparse.csr_array)(X[: self.rows]),
            y[: self.rows],
            X[self.rows :],
            y[self.rows :],
        )

    @property
    def is_mlp(self):
        return len(self.shape) == 1

    def _patterns(self, n_rows):
        """Each class is a coarse pattern under noise."""
        random, grid = np.random.default_rng(0), self.shape[:-1]
        patterns = random.normal(size=(self.classes, *(-(-n // 4) for n in grid), self.shape[-1]))
        patterns += random.normal(size=(self.classes, *(1 for _ in grid), self.shape[-1]))
        for axis, length in enumerate(grid, start=1):
            patterns = patterns.repeat(4, axis).take(range(length), axis)
        y = random.integers(self.classes, size=n_rows)
        noise = random.standard_normal((n_rows, *self.shape), np.float32)
        return (patterns.astype(np.float32)[y] + noise) / 2, y

    def _synthetic(self, n_rows):
        if not self.is_mlp:
            return self._patterns(n_rows)
        (width,) = self.shape
        if self.form == "sparse":
            return words(n_rows, width, self.classes)
        X, y = make_classification(
            n_rows, width, n_informative=min(width, 12), n_redundant=0, n_classes=self.classes,
            class_sep=1.5, random_state=0,
        )  # fmt: skip
        return X / X.std(axis=0), y


def words(n_rows, n_columns, n_classes, per_row=50):
    """Counts as in texts: a few columns are common, and each class favours some of those."""
    random = np.random.default_rng(0)
    y, rows = random.integers(n_classes, size=n_rows), np.repeat(np.arange(n_rows), per_row)
    columns = (n_columns ** random.random(len(rows))).astype(int)
    columns[::5] = y[rows[::5]] * 20 + columns[::5] % 20
    values = np.full(len(rows), per_row**-0.5)
    return sparse.csr_array((values, (rows, columns)), shape=(n_rows, n_columns)), y


def mlp(source, sizes, batch, batches, epochs, label=None):
    name = f"{label or source} {'-'.join(map(str, sizes))}"
    layers = tuple(Dense(units) for units in sizes[1:-1])
    return Workload(name, source, sizes[:1], layers, sizes[-1], batch, batch * batches, epochs)


MLPS = [
    mlp("rings", (2, 100, 100, 2), 200, 1, 200),
    mlp("synthetic", (16, 64, 64, 4), 32, 300, 20, "table"),
    mlp("synthetic", (54, 100, 7), 200, 250, 20, "table"),
    mlp("synthetic", (54, 256, 256, 256, 7), 256, 200, 5, "table"),
    mlp("fashion", (784, 100, 10), 200, 300, 5),
    mlp("fashion", (784, 256, 256, 10), 128, 468, 3),
    mlp("fashion", (784, 1024, 1024, 10), 256, 234, 1),
]

USUAL = mlp("synthetic", (60, 120, 60, 6), 200, 100, 6)


def varied(name, batch=USUAL.batch, batches=100, **changes):
    return replace(USUAL, name=name, batch=batch, rows=batch * batches, **changes)


SETTINGS = [
    varied("Adam"),
    varied("SGD", solver="sgd", rate=0.05),
    varied("L-BFGS", 5000, 1, solver="lbfgs", epochs=40),
    *(varied(name, activation=name, rate=0.01, epochs=12) for name in ("tanh", "logistic")),
    *(varied(name, activation=name) for name in ("leaky_relu", "gelu", "silu")),
    varied("dropout", dropout=0.2),
    varied("early stopping", early_stopping=True),
    varied("batch of 1", 1, 8000, epochs=1),
    varied("batch of 8", 8, 2500, epochs=1),
    varied("batch of 4,096", 4096, 10, rate=0.01, epochs=8),
    varied("1,000 classes", classes=1000, rate=0.01, epochs=2),
    varied("DataFrame", form="frame"),
    varied("Fortran order", form="fortran"),
    varied("sparse, 20,000 columns", batches=20, shape=(20_000,), form="sparse", epochs=2),
]


def random_mlps(count, seed):
    """Shapes that nothing was tuned to."""
    random = np.random.default_rng(seed)

    def between(low, high):
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    for _ in range(count):
        hidden = [between(16, 700) for _ in range(random.integers(1, 4))]
        sizes, batch = (between(8, 600), *hidden, between(3, 30)), between(16, 512)
        work = sum(np.multiply(sizes[:-1], sizes[1:])) + 3000
        rows = int(np.clip(2e9 / work, 4000, 40_000))
        yield mlp("synthetic", sizes, batch, rows // batch, 8, "table")


def normalised(convolution, filters, size):
    linear = convolution(filters, size, padding="same", activation="identity")
    return (linear, BatchNorm(), Activation("relu"))


def cnn(name, source, shape, layers, batch, batches, epochs):
    return Workload(name, source, shape, tuple(layers), 10, batch, batch * batches, epochs)


def vgg_stage(filters):
    return (*normalised(Conv2D, filters, 3), *normalised(Conv2D, filters, 3), MaxPool(2))


LENET = [Conv2D(6, 5), MaxPool(2), Conv2D(16, 5), MaxPool(2), Dense(120), Dense(84)]
STRIDED = [Conv2D(4, 5, 1, "same"), Conv2D(8, 5, 2, "same"), Conv2D(12, 4, 2, "same"), Dense(200)]
TWO_BLOCK = [Conv2D(32, 3), MaxPool(2), Conv2D(64, 3), MaxPool(2)]
VGG = [*vgg_stage(32), *vgg_stage(64), *vgg_stage(128), Dense(128)]
SIGNAL = [Conv1D(32, 7), MaxPool(2), Conv1D(64, 5), MaxPool(2), Conv1D(64, 3), GlobalAvgPool()]

CNNS = [
    cnn("LeNet", "fashion", (28, 28, 1), LENET, 128, 468, 2),
    cnn("strided", "fashion", (28, 28, 1), STRIDED, 100, 600, 2),
    cnn("two-block", "fashion", (28, 28, 1), TWO_BLOCK, 128, 468, 1),
    cnn("VGG with batch normalisation", "synthetic", (32, 32, 3), VGG, 128, 40, 2),
    cnn("1-D", "synthetic", (256, 6), SIGNAL, 64, 100, 4),
]


def random_cnns(count, seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    for _ in range(count):
        rank = pick(1, 2, 2, 2, 3)
        convolution = {1: Conv1D, 2: Conv2D, 3: Conv3D}[rank]
        length = int(random.integers(*{1: (100, 1000), 2: (20, 70), 3: (12, 25)}[rank]))
        filters, uses_norm, layers, words = pick(4, 6, 8, 12, 16, 24, 32), pick(0, 1), [], []
        for _ in range(pick(2, 3)):
            size, stride = pick(*{1: (3, 5, 7, 9), 2: (3, 3, 5), 3: (3,)}[rank]), pick(1, 1, 2)
            linear = convolution(filters, size, stride, "same", activation="identity")
            layers += [linear, *[BatchNorm()] * uses_norm, Activation("relu")]
            layers += [MaxPool(2)] * (stride == 1)
            words.append(f"{filters}@{size}" + "/2" * (stride == 2))
            filters *= 2
        shape = (*[length] * rank, pick(1, 3))
        name = f"{'x'.join(map(str, shape))} {' '.join(words)}" + " BN" * uses_norm
        yield cnn(name, "synthetic", shape, [*layers, Dense(64)], pick(32, 50, 64, 128), 40, 3)
