"""Learned vectors for a table's numbers and categories. The Tabular estimators start with it."""

from dataclasses import dataclass

from brisknet.checks import COUNT, POSITIVE, whole_number
from brisknet.layers.base import Bound, Layer, Layout, Pass, settle_activation
from brisknet.layers.operations import Lookup, Operations, Tensor
from brisknet.layers.window import Shape, ShapeError


@dataclass(frozen=True, repr=False)
class Embedding(Layer):
    """Each input is a position in a table of vectors, and picks one or a blend of two neighbours.

    `features` gives the (rows, gain) of each feature's tables. A feature's output is the sum of
    what is picked from them, each times its gain: a lower gain makes a table learn more slowly.
    """

    features: tuple[tuple[tuple[int, float], ...], ...]
    width: int
    activation: str = "identity"

    def __post_init__(self) -> None:
        COUNT.check("Embedding's width", self.width)
        COUNT.check("Embedding's number of features", len(self.features))
        for tables in self.features:
            COUNT.check("A feature's number of tables", len(tables))
            for rows, gain in tables:
                whole_number(2).check("A table's rows", rows)
                POSITIVE.check("A table's gain", gain)
        settle_activation(self, self.activation)

    def __repr__(self) -> str:
        return f"Embedding({len(self.features)} features, {self.width})"

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        rows, gains = zip(*(table for tables in self.features for table in tables), strict=True)
        if shape != (len(rows),) or layout.size:
            raise ShapeError(f"it must come first, and take {len(rows)} positions")
        parameters = layout.reserve((sum(rows), self.width), has_biases=False)
        lookup = Lookup(rows, gains, tuple(map(len, self.features)))

        def run(ops: Operations, x: Tensor) -> Pass:
            return ops.embed(x, parameters, lookup), lambda dq: ops.embedding_gradient(
                x, dq, parameters, lookup
            )

        work = 2 * len(rows) * self.width
        return Bound(
            self, (len(self.features) * self.width,), run, self.activation, parameters, work
        )
