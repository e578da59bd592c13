"""The network itself, for learning, teaching and bringing your own optimiser."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, check_random_state

from brisknet.architecture import architecture_of
from brisknet.backends import Platform
from brisknet.backends.contract import Backend, Model, Objective, Reader
from brisknet.backends.rows import (
    Arrangement,
    Examples,
    Labels,
    Rows,
    Scaling,
    accepted_dtypes,
    as_csr,
)
from brisknet.checks import COUNT, one_of, sequence_of
from brisknet.gradient import FullGradient
from brisknet.initialisation import draw_seed, initialise
from brisknet.layers import Dense, Layer
from brisknet.layers.base import LAYERS
from brisknet.layers.window import Shape
from brisknet.summary import Text, summarise

PRECISIONS = one_of("float64", "float32")
# By loss and output activation. The formulas halve the squared error, and a Network does not.
OBJECTIVES = {
    ("log_loss", None): Objective("softmax_log_loss"),
    ("log_loss", "logistic"): Objective("binary_log_loss"),
    ("squared_error", None): Objective("squared_error", gain=2.0),
    ("squared_error", "logistic"): Objective("logistic_squared_error", gain=2.0),
    ("poisson", "exp"): Objective("poisson"),
}
CHECKED_PER_ARRAY = 200


class Views(list[np.ndarray]):
    """Views of theta. Assigning to an item writes into theta, as editing it in place does."""

    def __setitem__(self, index: Any, values: Any) -> None:
        self[index][...] = values


class Network:
    """A stack of layers with a linear output layer on top, and one flat vector of parameters.

    Parameters
    ----------
    layers : sequence of layers
        The hidden layers, from `brisknet.layers`. None at all makes a linear model.
    input_shape : int or tuple of int
        The shape of one example.
    n_outputs : int
        The number of classes or regression targets.
    loss : {"log_loss", "squared_error", "poisson"}
        Summed over outputs and averaged over rows. The squared error is not halved.
    output_activation : {None, "logistic"}
        With the squared error, "logistic" bounds the outputs to [0, 1]. With the log loss it
        makes each output a yes-or-no answer, as a single output always is.
    precision : {"float64", "float32"}
    random_state : None, int or numpy.random.RandomState
        Seeds the initial weights and the dropout.
    backend : {"auto", "native", "numpy", "torch"}
    device : str, default="cpu"
    n_threads : int, optional
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        input_shape: int | Shape,
        n_outputs: int,
        loss: str = "log_loss",
        output_activation: str | None = None,
        precision: str = "float64",
        random_state: int | np.random.RandomState | None = None,
        *,
        backend: str = "auto",
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        LAYERS.check("layers", layers)
        COUNT.check("n_outputs", n_outputs)
        PRECISIONS.check("precision", precision)
        architecture = architecture_of(tuple(layers), as_shape(input_shape), int(n_outputs))
        self._adopt(Model(architecture, np.dtype(precision)), loss, output_activation)
        self.backend, self.device, self.n_threads = backend, device, n_threads
        self._platform.require_device()
        random = check_random_state(random_state)
        initialise(self._model, random)
        self._seed = draw_seed(random)

    def _adopt(self, model: Model, loss: str, output_activation: str | None) -> None:
        one_of("log_loss", "squared_error", "poisson").check("loss", loss)
        if loss == "poisson":
            one_of(None, "exp").check("With the Poisson loss, output_activation", output_activation)
            output_activation = "exp"
        else:
            one_of(None, "logistic", "sigmoid").check("output_activation", output_activation)
            is_binary = loss == "log_loss" and model.architecture.n_outputs == 1
            output_activation = "logistic" if output_activation or is_binary else None
        self._model, self.loss, self.output_activation = model, loss, output_activation
        self.backend, self.device, self.n_threads, self._seed = "auto", "cpu", None, 0
        # An estimator's scaling of the input, where the first layer's weights cannot carry it.
        self._scaling: Scaling | None = None
        self._readers: dict[Any, Reader] = {}  # kept here by an estimator, for as long as the model

    @classmethod
    def _around(cls, model: Model, loss: str, output_activation: str | None) -> Self:
        """A network on existing parameters."""
        network = cls.__new__(cls)
        network._adopt(model, loss, output_activation)
        return network

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self._model.architecture.layers

    @property
    def input_shape(self) -> Shape:
        return self._model.architecture.input_shape

    @property
    def n_outputs(self) -> int:
        return self._model.architecture.n_outputs

    @property
    def theta(self) -> np.ndarray:
        """Each layer's weights, then its biases. Edit it or assign to it."""
        return self._model.theta

    @theta.setter
    def theta(self, values: ArrayLike) -> None:
        if np.shape(values) != self.theta.shape:
            raise ValueError(f"theta must have shape {self.theta.shape}; got {np.shape(values)}.")
        self.theta[:] = values

    @property
    def weights(self) -> list[np.ndarray]:
        """Views of theta, for each layer that has them: (inputs, outputs) for a dense layer,
        (*kernel, channels, filters) for a convolution, and (channels,) for batch normalisation.
        """
        parameters = self._model.architecture.parameters
        return Views(self.theta[each.weights].reshape(each.shape) for each in parameters)

    @property
    def biases(self) -> list[np.ndarray]:
        return Views(self.theta[each.biases] for each in self._model.architecture.parameters)

    def forward(self, X: ArrayLike) -> np.ndarray:
        """Logits, or a regression's outputs, of shape (rows, n_outputs)."""
        link = None if self.loss == "log_loss" else self.output_activation
        return self._read(self._checked(X), link or "identity")[0]

    def activations(self, X: ArrayLike, pre: bool = False) -> list[np.ndarray]:
        """Every layer's output, ending with `forward`'s; or with `pre`, their pre-activations."""
        found = self._read(self._checked(X), "pre_activations" if pre else "activations")
        if not pre and self.loss != "log_loss" and self.output_activation:
            found[-1] = self.forward(X)
        stack = self._model.architecture.stack
        return [each.reshape(-1, *bound.shape) for each, bound in zip(found, stack, strict=True)]

    def loss_and_gradient(
        self, X: ArrayLike, y: ArrayLike, training: bool = False
    ) -> tuple[float, np.ndarray]:
        """The cost and its gradient, laid out like theta.

        For the log loss, `y` is class numbers or one-hot rows. `training` turns on dropout, with
        new masks at each call, and batch statistics, which then update the running averages.
        """
        if training:
            self._seed = (self._seed + 1) % 2**32
        return self._gradient(self._model, X, y, training)()

    def check_gradient(self, X: ArrayLike, y: ArrayLike, training: bool = False) -> float:
        """The largest relative error of the gradient against central differences.

        Works on a float64 copy, at up to 200 entries of each layer's weights and of its biases.
        """
        model = self._model.copy(np.dtype(np.float64))
        evaluate, theta = self._gradient(model, X, y, training), model.theta
        cost, gradient = evaluate()
        # Below this size, a derivative is lost in the rounding of the cost.
        floor = 1e-4 * max(abs(cost), 1.0)

        def error(index: int, step: float) -> float:
            centre, costs = theta[index], []
            for side in (step, -step):
                theta[index] = centre + side
                costs.append(evaluate()[0])
            theta[index] = centre
            slope = (costs[0] - costs[1]) / (2 * step)
            return float(
                abs(slope - gradient[index]) / max(abs(slope), abs(gradient[index]), floor)
            )

        random, errors = np.random.default_rng(0), []
        for parameters in model.architecture.parameters:
            for part in (parameters.weights, parameters.biases):
                size = part.stop - part.start
                for index in part.start + random.choice(size, min(size, CHECKED_PER_ARRAY), False):
                    # A step that crosses a kink of ReLU is no fault of the gradient.
                    wide = error(index, 1e-5)
                    errors.append(wide if wide < 1e-6 else min(wide, error(index, 1e-7)))
        return float(np.max(errors))

    def summary(self) -> Text:
        """A table of layers, shapes and parameter counts."""
        return summarise(self._model.architecture)

    def __repr__(self) -> str:
        return (
            f"Network({list(self.layers)}, input_shape={self.input_shape}, "
            f"n_outputs={self.n_outputs}, loss={self.loss!r})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._model, "seed": self._seed, "scaling": self._scaling} | {
            name: getattr(self, name)
            for name in ("loss", "output_activation", "backend", "n_threads")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(state["model"], state["loss"], state["output_activation"])
        self._scaling = state["scaling"]
        self.backend, self.n_threads, self._seed = (
            state["backend"],
            state["n_threads"],
            state["seed"],
        )

    @property
    def _platform(self) -> Platform:
        return Platform(self.backend, self.device, self.n_threads)

    def _backend(self, model: Model) -> Backend:
        return self._platform.for_reading().select(model.theta.dtype)

    def _rows(
        self, X: Any, arrangement: Arrangement | None = None, scaling: Scaling | None = None
    ) -> Rows:
        """`X` is a checked matrix of flat rows. Only a dense layer can take them sparse."""
        if self._scaling:
            channels_first = bool(arrangement and arrangement.channels_first)
            scaling = self._scaling.over(X.shape[1], channels_first)
        starts_dense = isinstance(self._model.architecture.stack[0].layer, Dense)
        return Rows(X, scaling, arrangement, may_stay_sparse=starts_dense)

    def _read(self, rows: Rows, readout: str) -> list[np.ndarray]:
        if rows.is_sparse and readout == "features" and not self.layers:
            rows = Rows(rows.values, rows.scaling, may_stay_sparse=False)
        return self._backend(self._model).read(self._model, rows, readout)

    def _checked(self, X: ArrayLike) -> Rows:
        X = as_csr(X) if sparse.issparse(X) else X
        array = check_array(
            X, accept_sparse="csr", dtype=accepted_dtypes(X), allow_nd=True, input_name="X"
        )
        flat = (math.prod(self.input_shape),)
        if array.shape[1:] not in (
            self.input_shape,
            flat,
            (*self.input_shape, 1),
            self._model.architecture.first_shape,
        ):
            raise ValueError(
                f"X has rows of shape {array.shape[1:]}, but the network takes {self.input_shape}."
            )
        return self._rows(array if array.ndim == 2 else array.reshape(-1, *flat))

    def _targets(self, y: ArrayLike) -> Rows | Labels:
        values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        columns = values.reshape(len(values), -1)
        if self.loss == "log_loss" and columns.shape[1] == 1 < self.n_outputs:
            if (values != np.round(values)).any():
                raise ValueError("y must be class numbers or one-hot rows; it has fractions.")
            return Labels(values, self.n_outputs)
        if self.loss != "squared_error" and values.min() < 0:
            raise ValueError(f"With loss={self.loss!r}, y cannot be negative.")
        if self.loss == "log_loss" and self.output_activation and values.max() > 1:
            raise ValueError("With logistic outputs, y must lie in [0, 1].")
        is_softmax = self.loss == "log_loss" and not self.output_activation
        if is_softmax and not np.allclose(columns.sum(axis=1), 1, atol=1e-4):
            raise ValueError("Each row of a one-hot y must add up to 1.")
        return Rows(columns)

    def _gradient(self, model: Model, X: ArrayLike, y: ArrayLike, training: bool) -> FullGradient:
        examples = Examples(self._checked(X), self._targets(y))
        objective = OBJECTIVES[self.loss, self.output_activation]
        return FullGradient(self._backend(model), model, examples, objective, training, self._seed)


def as_shape(sizes: Any) -> Shape:
    (COUNT | sequence_of(COUNT)).check("input_shape", sizes)
    return (int(sizes),) if isinstance(sizes, Integral) else tuple(map(int, sizes))
