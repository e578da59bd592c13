"""What a layer is, and how a stack of layers runs forward and backward."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace

from brisknet.checks import Allowed, one_of, sequence_of
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS, NONLINEARITIES
from brisknet.layers.operations import Operations, Parameters, Tensor
from brisknet.layers.window import Shape, ShapeError, format_shape

type Backward = Callable[[Tensor], Tensor | None]
"""From the output's gradient to the input's, or to None where no earlier layer learns."""
type Pass = tuple[Tensor, Backward]
type Run = Callable[[Operations, Tensor], Pass]


@dataclass
class Layout:
    """Hands out places in theta, and streams of random numbers, as the layers are bound."""

    parameters: list[Parameters] = field(default_factory=list)
    size: int = 0
    n_running: int = 0
    n_streams: int = 0
    sums_over_batch: bool = False  # apart from the gradients of dense layers

    def reserve(self, shape: Shape, has_biases: bool = True) -> Parameters:
        reserved = Parameters(self.size, shape, has_biases)
        self.parameters.append(reserved)
        self.size += reserved.size
        return reserved

    def reserve_running(self, channels: int) -> slice:
        """Room for running means, then variances."""
        self.n_running += 2 * channels
        return slice(self.n_running - 2 * channels, self.n_running)

    def new_stream(self) -> int:
        self.n_streams += 1
        return self.n_streams


def unchanged(ops: Operations, x: Tensor) -> Pass:
    return x, lambda gradient: gradient


@dataclass(frozen=True)
class Bound:
    """A layer that knows its shapes. `run` gives the pre-activation, and the way back from it."""

    layer: Layer
    shape: Shape
    run: Run = unchanged
    activation: str = "identity"
    parameters: Parameters | None = None
    multiply_adds: int = 0
    commutes_with_relu: bool = False
    inner: tuple[Bound, ...] = ()


@dataclass(frozen=True, repr=False)
class Layer(ABC):
    @abstractmethod
    def bind(self, shape: Shape, layout: Layout) -> Bound:
        """Fit this layer to rows of the given shape, or raise ShapeError."""

    def grid_rank(self) -> int | None:
        """The number of grid axes that it needs: 0 for any, or None if it does not use a grid."""
        return None

    def __repr__(self) -> str:
        """As it would be written, without defaults."""
        shown = []
        for each in fields(self):
            value = getattr(self, each.name)
            if each.default is MISSING:
                shown.append(repr(list(value) if each.name == "layers" else value))
            elif value != each.default:
                shown.append(f"{each.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


LAYERS = sequence_of(Allowed("one of brisknet.layers", lambda each: isinstance(each, Layer)))


def first_grid_rank(layers: Sequence[Layer]) -> int | None:
    ranks = [rank for rank in (layer.grid_rank() for layer in layers) if rank is not None]
    return next(filter(None, ranks), 0) if ranks else None


def bind_stack(layers: Sequence[Layer], shape: Shape, layout: Layout) -> list[Bound]:
    stack = []
    for number, layer in enumerate(layers, start=1):
        try:
            stack.append(layer.bind(shape, layout))
        except ShapeError as error:
            raise ShapeError(
                f"layer {number}, {layer!r}, cannot take input of shape "
                f"{format_shape(shape)}: {error}"
            ) from None
        shape = stack[-1].shape
    return stack


def flattened(stack: Sequence[Bound]) -> Iterator[Bound]:
    for bound in stack:
        yield bound
        yield from flattened(bound.inner)


def streamlined(stack: Sequence[Bound]) -> list[Bound]:
    """The same function with less work: ReLU after max pooling, where there are fewer values."""
    result = list(stack)
    for index in range(1, len(result)):
        if result[index - 1].activation == "relu" and result[index].commutes_with_relu:
            result[index - 1] = replace(result[index - 1], activation="identity")
            result[index] = replace(result[index], activation="relu")
    return result


def settle_activation(layer: Layer, name: str) -> None:
    """Check a frozen layer's `activation`, and store it under its usual name."""
    if name == "softmax":
        raise ValueError(
            "The output layer and its softmax are added for you: leave that layer out."
        )
    one_of(*HIDDEN_ACTIVATIONS, "sigmoid").check(f"{type(layer).__name__}'s activation", name)
    object.__setattr__(layer, "activation", "logistic" if name == "sigmoid" else str(name))


def activate(ops: Operations, name: str, z: Tensor) -> Pass:
    if name == "identity":
        return unchanged(ops, z)
    h = NONLINEARITIES[name]
    q = ops.activate(h, z)
    kept = z if h.keeps_input else q
    return q, lambda dq: ops.activation_gradient(h, kept, dq)


def run_stack(
    ops: Operations,
    stack: Sequence[Bound],
    x: Tensor,
    watch: Callable[[Tensor, Tensor], None] = lambda z, q: None,
) -> Pass:
    """Run the layers in turn. `watch` sees each one's pre-activation and output."""
    way_back: list[Backward] = []
    for bound in stack:
        z, through_layer = bound.run(ops, x)
        x, through_activation = activate(ops, bound.activation, z)
        way_back += [through_layer, through_activation]
        watch(z, x)

    def backward(gradient: Tensor) -> Tensor | None:
        for step in reversed(way_back):
            if gradient is not None:
                gradient = step(gradient)
        return gradient

    return x, backward
