"""What the two MLP estimators share: scikit-learn's parameters, start and `coefs_`."""

import operator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import validate_data

from brisknet.architecture import Architecture, architecture_of
from brisknet.backends.contract import STORED_DTYPES, Model
from brisknet.checks import COUNT, FRACTION, one_of, sequence_of
from brisknet.estimators import parameters
from brisknet.estimators.trainable import Data, Request, Trainable, clipped_batch_size
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.initialisation import initialise_like_sklearn
from brisknet.layers import Dense, Dropout, Layer
from brisknet.network import Network
from brisknet.training.recipe import Recipe
from brisknet.training.rescaling import Rescaling, is_well_scaled, scaling_for_features
from brisknet.training.state import TrainingState
from brisknet.training.statistics import Survey

AUTOMATIC_BATCH_SIZE = 200
LEAST_ROWS_TO_RESCALE_A_STREAM = 16


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(Trainable):
    _ALLOWED: ClassVar = parameters.RUNNING | parameters.TRAINING | {
        "hidden_layer_sizes": COUNT | sequence_of(COUNT),
        "activation": one_of(*HIDDEN_ACTIVATIONS),
        "solver": one_of("adam", "sgd", "lbfgs"),
        "learning_rate": one_of("constant", "invscaling", "adaptive"),
        "max_fun": COUNT,
        "dropout": FRACTION | sequence_of(FRACTION),
    }  # fmt: skip

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: Any = 0.0
    scale: str | bool = "auto"
    scoring: Any = None
    n_threads: int | None = None
    precision: str | None = None
    backend: str = "auto"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _flat_rows(self, X: Any, reset: bool = False) -> Any:
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in STORED_DTYPES
        if is_plain and not reset and "feature_names_in_" not in vars(self):
            if X.shape[1] == self.n_features_in_:
                return X
        return validate_data(
            self, X, reset=reset, accept_sparse=("csr", "csc"), dtype=STORED_DTYPES,
            ensure_all_finite=False,
        )  # fmt: skip

    def _read(self, X: Any, readout: str) -> np.ndarray:
        """As in scikit-learn, float64 input gives float64 output, whatever the weights are."""
        found = super()._read(X, readout)
        is_single = self.precision or found.dtype == np.float64 or _is_float32(X)
        return found if is_single else found.astype(np.float64)

    def _architecture(self) -> Architecture:
        sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
        rates = [self.dropout] * len(sizes) if np.isscalar(self.dropout) else list(self.dropout)
        if len(rates) != len(sizes):
            raise ValueError(
                f"dropout has {len(rates)} rates for {len(sizes)} hidden layers: give one rate, "
                "or one for each."
            )
        if any(rates) and self.solver == "lbfgs":
            raise ValueError(
                'dropout needs solver="adam" or "sgd": L-BFGS needs an exact gradient.'
            )
        layers: list[Layer] = []
        for size, rate in zip(sizes, rates, strict=True):
            layers += [Dense(size, self.activation), *([Dropout(rate)] if rate else [])]
        return architecture_of(tuple(layers), (self.n_features_in_,), self.n_outputs_)

    def _start(
        self, data: Data, survey: Survey, random: np.random.RandomState, request: Request
    ) -> None:
        is_single = data.X.dtype == np.float32
        dtype = np.dtype(self.precision or (np.float32 if is_single else np.float64))
        model = Model(self._architecture(), dtype)
        initialise_like_sklearn(model, self.activation, random)
        rescaling = Rescaling()
        if self.scale and len(data.y) >= (
            LEAST_ROWS_TO_RESCALE_A_STREAM if request.is_partial else 2
        ):
            always = self.scale != "auto"
            keeps_features = not always and is_well_scaled(survey)
            rescaling = Rescaling(
                None if keeps_features else scaling_for_features(survey),
                self._target_scaling(data, always),
            )
        by_hand = (vars(self).get("coefs_"), vars(self).get("intercepts_"))
        continues_by_hand = (self.warm_start or request.is_partial) and all(
            each is not None for each in by_hand
        )
        self._adopt(TrainingState(model, rescaling, random), rescaling.raw_dtype(dtype, is_single))
        if continues_by_hand:
            self.coefs_, self.intercepts_ = by_hand
            self._pull_weights()

    def _adopt(self, state: TrainingState, raw_dtype: np.dtype) -> None:
        is_raw = state.rescaling.is_identity and raw_dtype == state.model.theta.dtype
        raw = state.model if is_raw else Model(state.model.architecture, raw_dtype)
        self._training, self._network = state, Network._around(raw, *self._output())
        self._push_weights()
        self._expose_weights()
        self.n_layers_ = len(self.coefs_) + 1
        fallback = "softmax" if self._network.loss == "log_loss" else "identity"
        self.out_activation_ = self._network.output_activation or fallback

    def _resume(self) -> None:
        super()._resume()
        state, architecture = self._training, self._architecture()
        dtype = np.dtype(self.precision or state.model.theta.dtype)
        if (architecture.layers, dtype) == (
            state.model.architecture.layers,
            state.model.theta.dtype,
        ):
            return
        if architecture.parameters != state.model.architecture.parameters:
            raise ValueError(
                f"hidden_layer_sizes is now {self.hidden_layer_sizes}, so the fitted weights no "
                "longer fit. Call fit without warm_start."
            )
        theta, state.model = state.model.theta, Model(architecture, dtype)
        state.model.theta[:] = theta
        self._adopt(state, state.rescaling.raw_dtype(dtype, features_are_float32=False))

    def _stops_early(self) -> bool:
        return bool(self.early_stopping) and self.solver != "lbfgs"

    def _recipe(self, n_rows: int) -> Recipe:
        rule, constants = parameters.update_rule(self)
        return Recipe(
            rule=rule,
            constants=constants,
            rate=self.learning_rate_init,
            schedule=self.learning_rate if self.solver == "sgd" else "constant",
            power=self.power_t,
            alpha=self.alpha,
            batch_size=clipped_batch_size(
                self.batch_size if rule else "auto", AUTOMATIC_BATCH_SIZE, n_rows
            ),
            epochs=self.max_iter,
            shuffle=self.shuffle,
            tolerance=self.tol,
            patience=self.n_iter_no_change,
            early_stopping=self._stops_early(),
            loss_factor=self._loss_factor(),
            most_evaluations=self.max_fun,
        )

    def _expose_weights(self) -> None:
        self.coefs_, self.intercepts_ = list(self._network.weights), list(self._network.biases)
        self._exposed = [*self.coefs_, *self.intercepts_]

    def _current_network(self) -> Network:
        """Take in any arrays that were assigned to `coefs_` or `intercepts_`."""
        network = super()._current_network()
        current = [*self.coefs_, *self.intercepts_]
        if len(current) == len(self._exposed) and all(map(operator.is_, current, self._exposed)):
            return network
        # Into new memory, so that the arrays they replaced keep their values.
        edited = Network._around(network._model.copy(), network.loss, network.output_activation)
        _assign("coefs_", self.coefs_, edited.weights)
        _assign("intercepts_", self.intercepts_, edited.biases)
        self._network = edited
        self._expose_weights()
        return super()._current_network()

    def __getstate__(self) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return super().__getstate__()
        self._current_network()
        views = ("coefs_", "intercepts_", "_exposed")
        return {name: value for name, value in super().__getstate__().items() if name not in views}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._expose_weights()


def _is_float32(X: Any) -> bool:
    dtypes = getattr(X, "dtypes", None) if hasattr(X, "columns") else [getattr(X, "dtype", None)]
    return dtypes is not None and all(str(dtype).lower() == "float32" for dtype in dtypes)


def _assign(name: str, arrays: Any, views: list[np.ndarray]) -> None:
    given, expected = ([np.shape(array) for array in each] for each in (arrays, views))
    if given != expected:
        raise ValueError(f"{name} has arrays of shape {given}, but this network's are {expected}.")
    for layer, array in enumerate(arrays):
        views[layer] = array
        if not np.isfinite(views[layer]).all():
            raise ValueError(f"{name}[{layer}] contains NaN or infinity.")
