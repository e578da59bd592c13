"""What the two MLP estimators share: scikit-learn's parameters, start and `coefs_`."""

import operator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from brisknet.architecture import Architecture, architecture_of
from brisknet.backends.contract import Model
from brisknet.checks import COUNT, FRACTION, one_of, sequence_of
from brisknet.estimators import parameters
from brisknet.estimators.inputs import Data, Request
from brisknet.estimators.trainable import Trainable
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.initialisation import initialise_like_sklearn
from brisknet.layers import Dense, Dropout, Layer
from brisknet.network import Network
from brisknet.training.recipe import Recipe
from brisknet.training.rescaling import Rescaling, is_well_scaled, scaling_for_features
from brisknet.training.state import TrainingState
from brisknet.training.statistics import Survey

AUTOMATIC_BATCH_SIZE = 200


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(Trainable):
    _ALLOWED: ClassVar = parameters.RUNNING | parameters.TRAINING | {
        "hidden_layer_sizes": COUNT | sequence_of(COUNT),
        "activation": one_of(*HIDDEN_ACTIVATIONS),
        "learning_rate": one_of("constant", "invscaling", "adaptive"),
        "max_fun": COUNT,
        "dropout": FRACTION | sequence_of(FRACTION),
    }  # fmt: skip

    alpha: float = 0.0001
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    max_iter: int = 200
    max_fun: int = 15000
    dropout: Any = 0.0

    def _architecture(self) -> Architecture:
        sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
        rates = list(self.dropout) if np.ndim(self.dropout) else [self.dropout] * len(sizes)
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
        dtype = self._dtype(np.float32 if is_single else np.float64)
        model = Model(self._architecture(), dtype)
        initialise_like_sklearn(model, self.activation, random)
        rescaling = Rescaling()
        if self._may_rescale(data, request):
            always = self.scale != "auto"
            keeps_features = not always and is_well_scaled(survey)
            rescaling = Rescaling(
                None if keeps_features else scaling_for_features(survey),
                self._target_scaling(data, always),
            )
        by_hand: tuple[Any, Any] = (vars(self).get("coefs_"), vars(self).get("intercepts_"))
        continues_by_hand = (self.warm_start or request.is_partial) and all(
            each is not None for each in by_hand
        )
        self._adopt(TrainingState(model, rescaling, random), is_single)
        if continues_by_hand:
            self.coefs_, self.intercepts_ = by_hand
            self._pull_weights()

    def _adopt(self, state: TrainingState, features_are_float32: bool) -> None:
        super()._adopt(state, features_are_float32)
        self._expose_weights()
        self.n_layers_ = len(self.coefs_) + 1
        fallback = "softmax" if self._network.loss == "log_loss" else "identity"
        self.out_activation_ = self._network.output_activation or fallback

    def _recipe(self, n_rows: int, is_partial: bool) -> Recipe:
        return replace(
            self._common_recipe(n_rows, AUTOMATIC_BATCH_SIZE),
            rate=self.learning_rate_init,
            schedule=self.learning_rate if self.solver == "sgd" else "constant",
            epochs=self.max_iter,
            most_evaluations=self.max_fun,
        )

    def _expose_weights(self) -> None:
        self.coefs_, self.intercepts_ = list(self._network.weights), list(self._network.biases)
        self._exposed = [*self.coefs_, *self.intercepts_]

    def _current_network(self) -> Network:
        """Take in any arrays that were assigned to `coefs_` or `intercepts_`.

        Those stay in the lists and are read at each call, since their owner may edit them.
        """
        network = super()._current_network()
        current = [*self.coefs_, *self.intercepts_]
        # Every prediction passes here, and a keyword would slow `map` down.
        are_ours = map(operator.is_, current, self._exposed)  # noqa: B912
        if len(current) == len(self._exposed) and all(are_ours):
            return network
        if self._exposed:  # into new memory, so that the arrays they replaced keep their values
            network = Network._around(
                network._model.copy(), network.loss, network.output_activation
            )
        _assign("coefs_", self.coefs_, network.weights)
        _assign("intercepts_", self.intercepts_, network.biases)
        self._network, self._exposed = network, []
        return super()._current_network()

    @property
    def network_(self) -> Network:
        """The fitted network. It shares its memory with the estimator, so edits take effect."""
        network = self._current_network()
        if not self._exposed:
            self._expose_weights()
        return network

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


def _assign(name: str, arrays: Any, views: list[np.ndarray]) -> None:
    given, expected = ([np.shape(array) for array in each] for each in (arrays, views))
    if given != expected:
        raise ValueError(f"{name} has arrays of shape {given}, but this network's are {expected}.")
    for layer, array in enumerate(arrays):
        views[layer] = array
        if not np.isfinite(views[layer]).all():
            raise ValueError(f"{name}[{layer}] contains NaN or infinity.")
