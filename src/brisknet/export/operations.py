"""The layers' forward operations as ONNX nodes, on flat rows with channels last."""

from typing import Any, cast

import numpy as np

from brisknet.backends.array.namespace import xp
from brisknet.backends.contract import Model
from brisknet.export.graph import Graph, Value
from brisknet.formulas import normalisation
from brisknet.formulas.activations import Nonlinearity
from brisknet.formulas.interpolation import neighbours
from brisknet.formulas.namespace import Namespace
from brisknet.layers.operations import Lookup, Parameters
from brisknet.layers.window import Window


class OnnxOperations:
    training = False

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph, self._model, self._xp = graph, model, cast(Namespace, graph)

    def _arrays(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        theta = self._model.theta
        return theta[parameters.weights].reshape(parameters.shape), theta[parameters.biases]

    def _slide(
        self, kind: str, x: Value, window: Window, *operands: Any, **attributes: Any
    ) -> Value:
        """ONNX's windows take channels first, and ONNX Runtime's only float32."""
        graph, rank = self._graph, len(window.grid)
        grids = x.astype(np.float32).reshape(*window.grid, window.channels)
        grids = graph.add("Transpose", grids, perm=[0, rank + 1, *range(1, rank + 1)])
        after = np.subtract(window.padded, window.grid) - window.before
        geometry: dict[str, Any] = {
            "kernel_shape": window.size,
            "strides": window.stride,
            "pads": [*window.before, *after.tolist()],
        }
        found = graph.add(kind, grids, *operands, **geometry, **attributes)
        return graph.add(
            "Flatten", graph.add("Transpose", found, perm=[0, *range(2, rank + 2), 1])
        ).astype(x.dtype)

    def linear(self, x: Value, parameters: Parameters, window: Window | None) -> Value:
        weights, biases = self._arrays(parameters)
        if window is None:
            return x @ weights + biases
        filters = np.moveaxis(weights, (-1, -2), (0, 1))
        return self._slide("Conv", x, window, filters, biases, dilations=window.dilation)

    def max_pool(self, x: Value, window: Window) -> tuple[Value, None]:
        return self._slide("MaxPool", x, window), None

    def average_pool(self, x: Value, window: Window) -> Value:
        return self._slide("AveragePool", x, window)

    def activate(self, h: Nonlinearity, z: Value) -> Value:
        return cast(Value, h.forward(self._xp, z))

    def add(self, a: Value, b: Value) -> Value:
        return a + b

    def normalise(self, x: Value, parameters: Parameters, running: slice) -> tuple[Value, None]:
        (weights, biases), (mean, variance) = (
            self._arrays(parameters),
            self._model.running[running].reshape(2, -1),
        )
        scale = weights * normalisation.inverse_deviation(xp, variance)
        return self._graph.add(
            "Flatten", normalisation.normalise(x.reshape(-1, len(mean)), mean, scale, biases)
        ), None

    def embed(self, x: Value, parameters: Parameters, lookup: Lookup) -> Value:
        graph = self._graph
        last, gains = (
            graph.constant(each, x.dtype) for each in (np.subtract(lookup.rows, 1), lookup.gains)
        )
        below, *shares = neighbours(self._xp, x, last, gains)
        vectors, rows = (
            graph.constant(self._arrays(parameters)[0], x.dtype),
            below.astype(np.int64) + lookup.starts[:-1],
        )
        first, second = (
            graph.add("Gather", vectors, rows + offset) * share.along("Unsqueeze", 2)
            for offset, share in enumerate(shares)
        )
        n_features = len(lookup.tables_per_feature)
        owners = np.eye(n_features).repeat(lookup.tables_per_feature, axis=1)
        return graph.add("Flatten", graph.add("MatMul", owners, first + second))
