"""From the arguments of `fit` to a run of the trainer, and from that to the fitted attributes."""

import copy
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from brisknet.backends import select_backend
from brisknet.backends.contract import Examples, Rows
from brisknet.estimators import inputs
from brisknet.estimators.continuing import Continuing
from brisknet.estimators.inputs import Data, Request
from brisknet.estimators.parameters import update_rule
from brisknet.training.lbfgs import train_by_lbfgs
from brisknet.training.progress import progress_for
from brisknet.training.recipe import Recipe
from brisknet.training.splitting import hold_out
from brisknet.training.state import Plateau
from brisknet.training.statistics import Survey
from brisknet.training.stochastic import train_by_epochs
from brisknet.training.trainer import DivergenceError, Fit
from brisknet.training.validation import Validation

LEAST_ROWS_TO_RESCALE_A_STREAM = 16


@dataclass(eq=False, repr=False, kw_only=True)
class Trainable(Continuing):
    """One network, trained by `fit` or `partial_fit`. Each family fills in the first methods."""

    solver: str = "adam"
    batch_size: int | str = "auto"
    power_t: float = 0.5
    shuffle: bool = True
    tol: float = 1e-4
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    scale: str | bool = "auto"

    def _start(
        self, data: Data, survey: Survey, random: np.random.RandomState, request: Request
    ) -> None:
        """Set a new `_network` and `_training`. `survey` is of X."""
        raise NotImplementedError

    def _recipe(self, n_rows: int, is_partial: bool) -> Recipe:
        raise NotImplementedError

    def _input_rows(self, X: Any, n_training_rows: int = 0) -> Rows:
        """Flat rows as the model in training takes them. Only training rows come with a count."""
        return Rows(X, self._training.rescaling.features)

    def _fit(self, request: Request) -> Self:
        """Bad input and divergence leave the estimator as it was. Ctrl-C keeps the last step."""
        before = dict(vars(self))
        try:
            fit = self._prepare(request)
        except BaseException:
            self.__dict__ = before
            raise
        theta = fit.state.model.state
        is_continued = "_training" in before and (self.warm_start or request.is_partial)
        theta_before = theta.copy() if is_continued else None
        n_epochs_before = len(fit.state.history["loss"])
        try:
            if fit.recipe.rule:
                train_by_epochs(fit)
            else:
                train_by_lbfgs(fit, select_backend(self.backend, np.dtype(float), self.n_threads))
            if not fit.predicts_finite_values():
                raise DivergenceError(fit.recipe)
        except DivergenceError:
            if theta_before is not None:
                theta[:], before["_training"].moments = theta_before, None
                self._push_weights()
                for column in fit.state.history.values():
                    del column[n_epochs_before:]
            self.__dict__ = before
            raise
        except BaseException:
            self._publish(fit)
            raise
        finally:
            fit.progress.close()
        self._publish(fit)
        return self

    def _prepare(self, request: Request) -> Fit:
        self._check_request(request)
        if request.is_partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        is_fresh = not (self.__sklearn_is_fitted__() and (self.warm_start or request.is_partial))
        data = self._checked_data(request.X, request.y, request.sample_weight, is_fresh)
        self._learn_target(data.y, request, is_fresh)
        if is_fresh:
            survey = self._survey(data.X, data.sample_weights)
            self._start(data, survey, check_random_state(self.random_state), request)
        else:
            inputs.require_finite("X", data.X)
            self._training = self._training.continued()
            self._resume()
        state = self._training
        if not request.is_partial:
            state.plateau, state.weight_total, state.weight_count = Plateau(), 0.0, 0

        rows, held = self._split(data, request)
        unweighted, data = data, self._weighted(data, data, request)
        mean_weight = state.mean_weight(
            None if data.weights is None else data.weights[rows], len(rows)
        )
        if not mean_weight > 0:
            raise ValueError(inputs.ALL_ZERO)
        recipe = self._recipe(len(rows), request.is_partial)
        recipe = replace(recipe, alpha=recipe.alpha / mean_weight)
        if request.is_partial:
            recipe = replace(recipe, epochs=1, warns_at_limit=False)
        if data.weights is not None or mean_weight != 1:
            weights = np.ones(len(data.y)) if data.weights is None else data.weights
            data = replace(data, weights=weights / mean_weight)

        backend = select_backend(self.backend, state.model.theta.dtype, self.n_threads)
        objective = replace(self._objective(), smoothing=recipe.smoothing)
        fit = Fit(backend, state, recipe, self._examples(data, len(rows)), rows, objective)
        if request.X_val is not None:
            given = self._checked_data(request.X_val, request.y_val, None, reset=False)
            inputs.require_finite("X_val", given.X)
            self._validate_on(fit, self._weighted(given, unweighted, request), request.X_val)
        elif held is not None:
            as_given = inputs.rows_as_given(request.X, data.X, held) if self.scoring else None
            self._validate_on(fit, data[held], as_given)
        if request.callback:
            fit.should_stop = functools.partial(self._ask, request.callback, fit)
        fit.progress = progress_for(self.verbose, recipe.epochs)
        return fit

    def _may_rescale(self, data: Data, request: Request) -> bool:
        least_rows = LEAST_ROWS_TO_RESCALE_A_STREAM if request.is_partial else 2
        return bool(self.scale) and len(data.y) >= least_rows

    def _common_recipe(self, n_rows: int, automatic_batch_size: int) -> Recipe:
        rule, constants = update_rule(self)
        return Recipe(
            rule=rule,
            constants=constants,
            power=self.power_t,
            alpha=self.alpha,
            batch_size=_clipped(self.batch_size if rule else "auto", automatic_batch_size, n_rows),
            shuffle=self.shuffle,
            tolerance=self.tol,
            patience=self.n_iter_no_change,
            early_stopping=self._stops_early(),
            loss_factor=self._loss_factor(),
        )

    def _checked_data(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Data:
        target = self._checked_target(y)
        flat = inputs.for_training(self._flat_rows(X, reset))
        inputs.require_rows("y", target, flat.shape[0])
        weights = inputs.checked_weights(sample_weight, len(target))
        if reset and weights is not None and not weights.any():
            raise ValueError(inputs.ALL_ZERO)
        return Data(flat, target, weights)

    def _examples(self, data: Data, n_training_rows: int = 0) -> Examples:
        return Examples(
            self._input_rows(data.X, n_training_rows),
            self._encode_target(data.y, self._training.rescaling.targets),
            data.weights,
        )

    def _split(self, data: Data, request: Request) -> tuple[np.ndarray, np.ndarray | None]:
        """The training rows in their current order, and the rows held out."""
        state, n_rows = self._training, len(data.y)
        groups = inputs.checked_groups(request.groups, n_rows)
        if request.is_partial:
            return np.arange(n_rows), None
        if not (self._stops_early() and request.X_val is None):
            is_reusable = state.order is not None and len(state.order) == n_rows
            state.order = np.array(state.order) if is_reusable else np.arange(n_rows)
            return state.order, None
        # A warm fit repeats the first split, so that it never validates on rows it has trained on.
        if state.split_random is None:
            state.split_random, random = copy.deepcopy(state.random), state.random
        else:
            random = copy.deepcopy(state.split_random)
        rows, held = hold_out(
            n_rows, self.validation_fraction, random, self._strata(data.y), groups
        )
        if not len(held):
            raise ValueError(
                "The validation set is too small: no row can be spared. Turn off early_stopping."
            )
        return rows, held

    def _stops_early(self) -> bool:
        return bool(self.early_stopping) and self.solver != "lbfgs"

    def _validate_on(self, fit: Fit, data: Data, X_as_given: Any) -> None:
        score = self._scorer(data, X_as_given, self._push_weights) if self.scoring else None
        examples = self._examples(data)
        fit.validation = Validation(
            fit.backend, examples, fit.objective, fit.recipe.loss_factor, score
        )

    def _ask(self, callback: Callable[[Any], object], fit: Fit) -> bool:
        self._publish(fit)
        stops = inputs.asks_to_stop(callback, self)
        self._pull_weights()
        return stops


def _clipped(requested: int | str, automatic: int, n_rows: int) -> int:
    if isinstance(requested, str):
        return min(automatic, n_rows)
    if requested > n_rows:
        message = (
            f"Got `batch_size` {requested}, larger than sample size. It is going to be clipped."
        )
        warnings.warn(message, stacklevel=2)
    return int(min(requested, n_rows))
