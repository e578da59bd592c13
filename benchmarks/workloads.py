"""The networks and data that every contender trains."""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import make_classification

from brisknet import datasets
from brisknet.layers import Dense

RATE = 0.001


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

    @property
    def steps(self):
        return self.epochs * -(-self.rows // self.batch)

    @property
    def is_small(self):
        return sum(getattr(layer, "units", 1000) for layer in self.layers) <= 400

    def load(self, fashion_folder, dtype):
        """X_train, y_train, X_test, y_test. Rows fill whole batches, as a scan in JAX needs."""
        if self.source == "rings":
            X, y = datasets.make_rings()
            return X.astype(dtype), y, X.astype(dtype), y
        if self.source == "fashion":
            X, y, X_test, y_test = datasets.load_fashion_mnist(fashion_folder)
            X, X_test = (
                each.reshape(-1, *self.shape).astype(dtype) / 255
                for each in (X[: self.rows], X_test)
            )
            return X, y[: self.rows], X_test, y_test
        X, y = self._synthetic(self.rows + 4000)
        X = X.astype(dtype)
        return X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :]

    def _synthetic(self, n_rows):
        (width,) = self.shape
        X, y = make_classification(
            n_rows, width, n_informative=min(width, 12), n_redundant=0, n_classes=self.classes,
            class_sep=1.5, random_state=0,
        )  # fmt: skip
        return X / X.std(axis=0), y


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
    mlp("fashion", (784, 1024, 1024, 10), 256, 234, 2),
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
