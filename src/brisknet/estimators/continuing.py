"""Keeping the network that users see in step with the one that training carries on from."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from brisknet.architecture import Architecture
from brisknet.backends.contract import Model
from brisknet.estimators.learner import Learner
from brisknet.export import Exported
from brisknet.network import Network
from brisknet.training.state import TrainingState
from brisknet.training.trainer import Fit


class Continuing(Learner):
    """The two are one model unless the data is rescaled, or the user has replaced weights."""

    _SAVED_PRIVATELY: ClassVar[tuple[str, ...]] = (*Learner._SAVED_PRIVATELY, "_training")
    _training: TrainingState
    warm_start: bool

    def _architecture(self) -> Architecture:
        raise NotImplementedError

    def _adopt(self, state: TrainingState, features_are_float32: bool) -> None:
        """Take a state, and make the network that describes the raw data."""
        dtype = state.model.theta.dtype
        raw_dtype = state.rescaling.raw_dtype(dtype, features_are_float32)
        is_raw = state.rescaling.is_identity and raw_dtype == dtype
        raw = state.model if is_raw else Model(state.model.architecture, raw_dtype)
        self._training, self._network = state, Network._around(raw, *self._output())
        self._push_weights()

    def _resume(self) -> None:
        """Take up whatever the user changed since the last fit."""
        self._pull_weights()
        old, architecture = self._training.model, self._architecture()
        dtype = self._dtype(old.theta.dtype)
        if (architecture.layers, dtype) == (old.architecture.layers, old.theta.dtype):
            return
        if architecture.parameters != old.architecture.parameters:
            raise ValueError(
                f"The layers are now {list(architecture.layers)}, which the fitted weights do not "
                "fit. Call fit without warm_start."
            )
        model, scaling = Model(architecture, dtype), self._network._scaling
        model.state[:] = old.state
        self._adopt(replace(self._training, model=model), features_are_float32=False)
        self._network._scaling = scaling

    def _push_weights(self) -> None:
        """Bring the network, which describes raw data, up to date with training."""
        if self._network._model is not self._training.model:
            self._training.rescaling.fold(self._training.model, self._network._model)

    def _pull_weights(self) -> None:
        """Carry the user's edits of the network over to training."""
        state, raw = self._training, self.network_._model
        if raw is not state.model:
            unedited = Model(raw.architecture, raw.theta.dtype)
            state.rescaling.fold(state.model, unedited)
            if not np.array_equal(raw.theta, unedited.theta):
                state.rescaling.unfold(raw, state.model)

    def _publish(self, fit: Fit) -> None:
        self._push_weights()
        state = fit.state
        self.n_iter_, self.t_ = fit.n_epochs, state.rows_seen
        self.history_ = state.history
        self.loss_curve_ = state.history["loss"]
        self.loss_ = self.loss_curve_[-1] if self.loss_curve_ else math.nan
        self.best_loss_ = None if fit.recipe.early_stopping else -state.plateau.best
        self.validation_scores_ = state.validation_scores if fit.validation else None
        scores = [score for score in fit.val_scores if not math.isnan(score)]
        self.best_validation_score_ = max(scores, default=-math.inf) if fit.validation else None

    def _for_export(self) -> Exported:
        wide_enough = self._training.rescaling.raw_dtype(
            np.dtype(np.float32), self._network.theta.dtype == np.float32
        )
        return replace(super()._for_export(), needs_float64=wide_enough == np.float64)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = dict(super().__getstate__())
        # The row order is as long as the data, and only a warm fit needs it.
        if "_training" in state and not self.warm_start:
            state["_training"] = replace(state["_training"], order=None)
        return state
