"""Building an ONNX graph with NumPy's operators, so that the formulas can be traced into it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _operator(kind: str, swapped: bool = False) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        return self.graph.add(kind, *((other, self) if swapped else (self, other)))

    return apply


class Value:
    """A tensor in the graph. Plain numbers that meet it become constants of its `dtype`."""

    __array_ufunc__ = None

    def __init__(self, graph: Graph, name: str, dtype: np.dtype) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __matmul__ = _operator("MatMul")
    __gt__ = _operator("Greater")

    def __neg__(self) -> Value:
        return self.graph.add("Neg", self)

    def astype(self, dtype: Any) -> Value:
        if self.dtype == dtype:
            return self
        return self.graph.add("Cast", self, dtype=dtype, to=element_type(dtype))

    def reshape(self, *shape: int) -> Value:
        """The shape of one row; the number of rows stays."""
        return self.graph.add("Reshape", self, self.graph.constant([0, *shape], np.int64))

    def along(self, kind: str, axis: int) -> Value:
        """Apply an operator that takes its axes as an input, such as ReduceSum or Unsqueeze."""
        extra: dict[str, Any] = {"keepdims": 0} if kind.startswith("Reduce") else {}
        return self.graph.add(kind, self, self.graph.constant([axis], np.int64), **extra)


class Graph:
    """Also the formulas' namespace, as far as prediction uses it."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[Any] = []

    def input(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Value:
        self.inputs.append(
            helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])
        )
        return Value(self, name, np.dtype(dtype))

    def constant(self, values: Any, dtype: Any) -> Value:
        name = f"brisknet/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return Value(self, name, np.dtype(dtype))

    def add(
        self, kind: str, *operands: Any, dtype: Any = None, name: str = "", **attributes: Any
    ) -> Value:
        """A node. Its result has the type of its first operand that is not a condition."""
        typed = [each.dtype for each in operands if isinstance(each, Value)]
        common = next((each for each in typed if each.kind != "b"), typed[0])
        names = [
            (each if isinstance(each, Value) else self.constant(each, common)).name
            for each in operands
        ]
        name = name or f"brisknet/{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return Value(
            self, name, np.dtype(dtype or (bool if kind in ("Greater", "IsNaN") else common))
        )

    def exp(self, x: Value) -> Value:
        return self.add("Exp", x)

    def tanh(self, x: Value) -> Value:
        return self.add("Tanh", x)

    def floor(self, x: Value) -> Value:
        return self.add("Floor", x)

    def maximum(self, x: Value, floor: Any) -> Value:
        return (
            self.add("Relu", x)
            if type(floor) is float and floor == 0
            else self.add("Max", x, floor)
        )

    def minimum(self, x: Value, ceiling: Any) -> Value:
        return self.add("Min", x, ceiling)

    def where(self, condition: Value, if_true: Any, if_false: Any) -> Value:
        return self.add("Where", condition, if_true, if_false)

    def normal_cdf(self, x: Value) -> Value:
        # ONNX Runtime has no Erf in float64.
        return 0.5 + 0.5 * self.add("Erf", (x * math.sqrt(0.5)).astype(np.float32)).astype(x.dtype)
