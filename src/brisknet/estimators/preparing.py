"""From the arguments of `fit` to a `Fit` that is ready to run."""

import copy
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state

from brisknet.backends import Platform
from brisknet.backends.contract import Backend
from brisknet.backends.rows import Examples, Rows
from brisknet.estimators import agreement, inputs
from brisknet.estimators.continuing import Continuing
from brisknet.estimators.inputs import Data, Request
from brisknet.estimators.parameters import update_rule
from brisknet.training.progress import progress_for
from brisknet.training.ranks import Ranks
from brisknet.training.recipe import Recipe
from brisknet.training.shards import Selection, Shards
from brisknet.training.splitting import hold_out, numbered
from brisknet.training.state import Plateau
from brisknet.training.statistics import Survey
from brisknet.training.trainer import Fit
from brisknet.training.validation import Validation

if TYPE_CHECKING:
    from brisknet.estimators.checkpoints import Checkpoint

LEAST_ROWS_TO_RESCALE_A_STREAM = 16


@dataclass(eq=False, repr=False, kw_only=True)
class Preparing(Continuing):
    """The settings of one network's training. Each family fills in the first methods."""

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
    comm: Any = None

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

    def _platform_for(self, ranks: Ranks) -> Platform:
        if ranks.count == 1:
            return self._platform()
        each = ranks.threads_each()
        return self._platform()._replace(n_threads=self.n_threads or each)

    def _prepare(self, request: Request, ranks: Ranks) -> Fit:
        self._check_request(request)
        if request.is_partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        is_fresh = not (self.__sklearn_is_fitted__() and (self.warm_start or request.is_partial))
        agreement.require_same_request(self, request, is_fresh, ranks)
        data, shards = self._checked_data(
            request.X, request.y, request.sample_weight, is_fresh, ranks
        )
        if request.copies_rows:
            data = replace(data, X=data.X.copy(), y=data.y.copy())
        platform = self._platform_for(ranks)
        self._learn_target(data.y, request, is_fresh)
        assigned = [vars(self).get(name) for name in ("coefs_", "intercepts_")] * bool(
            self.warm_start
        )
        self._take_up(data, shards, request, platform, is_fresh)
        groups = shards.joined("groups", inputs.checked_groups(request.groups, data.X.shape[0]))
        given, checkpoint = None, None
        if request.X_val is not None:
            given, given_shards = self._checked_data(
                request.X_val, request.y_val, None, False, ranks
            )
            inputs.require_finite("X_val", given.X)
        if self.checkpoint is not None and not request.is_partial:
            start = assigned if is_fresh else [self._training.model.state]
            checkpoint = self._open_checkpoint(data, [groups, *start], given, ranks)

        backend = platform.select(self._training.model.theta.dtype)
        rows, held = self._split(data, groups, request, backend)
        if ranks.count > 1 and not self.shuffle:
            rows = shards.interleaved(rows)
        if self._training.model.architecture.n_running and data.sample_weights is not None:
            # Rows without weight would still count in batch normalisation's statistics.
            counts = data.sample_weights[rows] > 0
            rows = rows[counts] if 0 < counts.sum() < len(rows) else rows
        recipe, weighted = self._weighted_recipe(data, rows, request)
        fit = self._new_fit(weighted, shards, rows, recipe, backend)
        if given:
            given = self._weighted(given, data, request)
            self._validate_on(fit, request.X_val, given, given_shards, numbered(len(given.y)))
        elif held is not None:
            self._validate_on(fit, request.X, weighted, shards, np.sort(held))
        if request.callback or ranks.count > 1:
            fit.should_stop = functools.partial(self._ask, request.callback, fit)
        if checkpoint:
            fit.checkpoint = checkpoint.saver(fit.snapshot)
            if checkpoint.saved:
                fit.restore(checkpoint.saved)
        fit.progress = progress_for(self.verbose * (ranks.rank == 0), recipe.epochs, fit.n_epochs)
        return fit

    def _new_fit(
        self, data: Data, shards: Shards, rows: np.ndarray, recipe: Recipe, backend: Backend
    ) -> Fit:
        state, ours = self._training, data.without_inputs()[shards.ours]
        targets = self._encode_target(ours.y, state.rescaling.targets)
        examples = Examples(self._input_rows(data.X, len(rows)), targets, ours.weights)
        objective = replace(self._objective(), smoothing=recipe.smoothing)
        return Fit(backend, state, recipe, examples, shards, rows, objective)

    def _take_up(
        self, data: Data, shards: Shards, request: Request, platform: Platform, is_fresh: bool
    ) -> None:
        """Start a network, or take up the fitted one."""
        random = check_random_state(self.random_state) if is_fresh else self._training.random
        if shards.ranks.count > 1 or (self.checkpoint is not None and self.random_state is None):
            random = agreement.own_generator(random, shards.ranks)
        if is_fresh:
            self._start(
                data, Survey(data.X, data.sample_weights, platform, shards), random, request
            )
        else:
            inputs.require_finite("X", data.X)
            self._training = replace(self._training.continued(), random=random)
            self._resume()
        if shards.ranks.count > 1:
            agreement.require_same_weights(self._training.model, shards.ranks)
        if not request.is_partial:
            state = self._training
            state.plateau, state.weight_total, state.weight_count = Plateau(), 0.0, 0

    def _open_checkpoint(
        self, data: Data, facts: list[Any], given: Data | None, ranks: Ranks
    ) -> Checkpoint:
        from brisknet.estimators.checkpoints import Checkpoint
        from brisknet.estimators.fingerprints import matrix_fingerprint

        state, architecture = self._training, self._training.model.architecture
        facts += [matrix_fingerprint(data.X), data.y, data.sample_weights]
        facts += [matrix_fingerprint(given.X), given.y] if given else []
        facts += [architecture.layers, architecture.input_shape, state.moments, state.rows_seen]
        checkpoint = Checkpoint(self, facts, ranks)
        if checkpoint.saved:
            # So that the same rows are held out, even without a seed.
            state.split_random = checkpoint.saved["state"].split_random
        return checkpoint

    def _weighted_recipe(
        self, data: Data, rows: np.ndarray, request: Request
    ) -> tuple[Recipe, Data]:
        """The recipe, and the data with weights that average 1 over the training rows."""
        data = self._weighted(data, data, request)
        mean_weight = self._training.mean_weight(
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
        return recipe, data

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
            uses_bfloat16=self.precision == "bfloat16",
        )

    def _checked_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, ranks: Ranks
    ) -> tuple[Data, Shards]:
        target = self._checked_target(y)
        flat = inputs.for_training(self._flat_rows(X, reset))
        inputs.require_rows("y", target, flat.shape[0])
        if ranks.count > 1:
            agreement.require_same_layout(X, flat, ranks)
        shards = Shards.of(len(target), ranks)
        weights = shards.joined("sample_weight", inputs.checked_weights(sample_weight, len(target)))
        if reset and weights is not None and not weights.any():
            raise ValueError(inputs.ALL_ZERO)
        return Data(flat, shards.joined("y", target), weights), shards

    def _split(
        self, data: Data, groups: Any, request: Request, backend: Backend
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The training rows in their current order, and the rows held out."""
        state, n_rows = self._training, len(data.y)
        if request.is_partial:
            return numbered(n_rows), None
        if not (self._stops_early() and request.X_val is None):
            is_reusable = state.order is not None and len(state.order) == n_rows
            state.order = np.array(state.order) if is_reusable else numbered(n_rows)
            return state.order, None
        # A warm fit repeats the first split, so that it never validates on rows it has trained on.
        if state.split_random is None:
            state.split_random, random = copy.deepcopy(state.random), state.random
        else:
            random = copy.deepcopy(state.split_random)
        rows, held = hold_out(
            n_rows, self.validation_fraction, random, self._strata(data.y), groups, backend
        )
        if not len(held):
            raise ValueError(
                "The validation set is too small: no row can be spared. Turn off early_stopping."
            )
        return rows, held

    def _stops_early(self) -> bool:
        return bool(self.early_stopping) and self.solver != "lbfgs"

    def _validate_on(
        self, fit: Fit, X_as_given: Any, data: Data, shards: Shards, rows: np.ndarray
    ) -> None:
        held, score = data.without_inputs()[rows], None
        if self.scoring:
            X = inputs.for_a_scorer(X_as_given, data.X, Selection(self._rows(data.X), shards, rows))
            score = self._scorer(held, X, self._push_weights)
        fit.validation = Validation(
            fit.backend, Selection(self._input_rows(data.X), shards, rows),
            self._encode_target(held.y, fit.state.rescaling.targets), held.weights,
            fit.objective, fit.recipe.loss_factor, score,
        )  # fmt: skip

    def _ask(self, callback: Callable[[Any], object] | None, fit: Fit) -> bool:
        """A callback on any rank stops them all."""
        self._publish(fit)
        stops = inputs.asks_to_stop(callback, self)
        self._pull_weights()
        return any(fit.shards.ranks.gather(stops))


def _clipped(requested: int | str, automatic: int, n_rows: int) -> int:
    if isinstance(requested, str):
        return min(automatic, n_rows)
    if requested > n_rows:
        message = (
            f"Got `batch_size` {requested}, larger than sample size. It is going to be clipped."
        )
        warnings.warn(message, stacklevel=2)
    return int(min(requested, n_rows))
