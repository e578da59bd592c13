"""A whole estimator as an ONNX model: from raw input to `prediction` and `probabilities`."""

import math
import os
from pathlib import Path
from typing import cast

import numpy as np
from onnx import helper

from brisknet.export import Exported
from brisknet.export.graph import Graph, Value, element_type
from brisknet.export.operations import OnnxOperations
from brisknet.files import write_atomically
from brisknet.formulas.activations import NONLINEARITIES
from brisknet.formulas.namespace import Namespace
from brisknet.layers.operations import Operations

OPSETS = {"": 17, "ai.onnx.ml": 2}
IR_VERSION = 8  # the first that has these operator sets, so that old runtimes open the file


def _inputs(graph: Graph, exported: Exported, dtype: type) -> Value:
    """The rows that the first layer takes."""
    if exported.encoding:
        from brisknet.export.columns import positions

        return positions(graph, exported.encoding).astype(dtype)
    network = exported.networks[0]
    channels, width = network.input_shape[-1], math.prod(network.input_shape)
    x = graph.input("X", dtype, exported.shape)
    if exported.channels_first:
        x = graph.add("Transpose", x.reshape(channels, -1), perm=[0, 2, 1])
    if network._scaling:
        x = (
            x.reshape(-1, len(network._scaling.shift)) - network._scaling.shift
        ) * network._scaling.factor
    return x.reshape(width)


def _class_constant(graph: Graph, classes: np.ndarray) -> Value:
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}.get(classes.dtype.kind)
    return graph.constant(classes if dtype else list(map(str, classes)), dtype or object)


def _outputs(graph: Graph, exported: Exported, z: Value) -> dict[str, tuple[Value, list[int]]]:
    """Each output, and the shape of a row of it."""
    network, classes, n_outputs = (
        exported.networks[0],
        exported.classes,
        exported.networks[0].n_outputs,
    )

    def linked(x: Value) -> Value:
        link = network.output_activation
        return cast(Value, NONLINEARITIES[link].forward(cast(Namespace, graph), x)) if link else x

    if classes is None:
        return {
            "prediction": (linked(z), [n_outputs])
            if n_outputs > 1
            else (linked(z).along("Squeeze", 1), [])
        }
    if exported.is_multilabel:
        return {
            "prediction": ((z > 0.0).astype(np.int64), [n_outputs]),
            "probabilities": (linked(z), [n_outputs]),
        }
    if n_outputs == 1:
        z, classes = graph.add("Concat", -z, z, axis=1), classes[[0, -1]]
    likeliest = graph.add("ArgMax", z, dtype=np.int64, axis=1, keepdims=0)
    return {
        "prediction": (
            graph.add(
                "Gather", names := _class_constant(graph, classes), likeliest, dtype=names.dtype
            ),
            [],
        ),
        "probabilities": (
            linked(z) if n_outputs == 1 else graph.add("Softmax", z, axis=1),
            [len(classes)],
        ),
    }


def write_onnx(exported: Exported, path: str | os.PathLike[str]) -> None:
    graph = Graph()
    x = _inputs(graph, exported, np.float64 if exported.needs_float64 else np.float32)
    members = [
        each._model.architecture.read(
            cast(Operations, OnnxOperations(graph, each._model)), x, "identity"
        )[0]
        for each in exported.networks
    ]
    z = members[0] if len(members) == 1 else graph.add("Sum", *members) / len(members)
    outputs = []
    for name, (value, shape) in _outputs(graph, exported, z).items():
        if name in (each.name for each in graph.inputs):
            raise ValueError(
                f"ONNX needs the name {name!r} for an output. Rename that column, and fit again."
            )
        graph.add("Identity", value, name=name)
        outputs.append(
            helper.make_tensor_value_info(name, element_type(value.dtype), ["rows", *shape])
        )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "brisknet", graph.inputs, outputs, graph.constants),
        producer_name="brisknet",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
    )
    write_atomically(Path(path), model.SerializeToString())
