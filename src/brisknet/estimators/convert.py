"""Bringing a trained scikit-learn MLP over."""

import copy
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from brisknet.backends.contract import Model
from brisknet.estimators.labels import LabelCoding
from brisknet.estimators.mlp import MLPClassifier, MLPRegressor
from brisknet.training.rescaling import Rescaling
from brisknet.training.state import TrainingState

THEIRS = (neural_network.MLPClassifier, neural_network.MLPRegressor)
COPIED = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "n_iter_", "t_", "loss_"),
    *("best_loss_", "validation_scores_", "best_validation_score_"),
)


def from_sklearn(fitted: Any) -> Any:
    """A fitted scikit-learn MLP, or a pipeline that holds one, as ours with the same predictions.

    The original is left alone. Further training starts with fresh optimiser moments.
    """
    if not _holds_mlp(fitted):
        raise ValueError(
            "from_sklearn takes scikit-learn's MLPClassifier or MLPRegressor, or a Pipeline that "
            f"holds one; got {type(fitted).__module__}.{type(fitted).__name__}."
        )
    if isinstance(fitted, THEIRS):
        return _convert(fitted)
    pipeline = copy.copy(fitted)
    pipeline.steps = [
        (name, from_sklearn(step) if _holds_mlp(step) else copy.deepcopy(step))
        for name, step in fitted.steps
    ]
    return pipeline


def _holds_mlp(candidate: Any) -> bool:
    if isinstance(candidate, Pipeline):
        return any(_holds_mlp(step) for _, step in candidate.steps)
    return isinstance(candidate, THEIRS)


def _convert(theirs: Any) -> MLPClassifier | MLPRegressor:
    check_is_fitted(theirs)
    ours = MLPClassifier() if hasattr(theirs, "classes_") else MLPRegressor()
    shared = ours.get_params().keys() & theirs.get_params().keys()
    for name in (*shared, *COPIED):
        if hasattr(theirs, name):
            setattr(ours, name, copy.deepcopy(getattr(theirs, name)))
    if isinstance(ours, MLPClassifier):
        is_multilabel = theirs.out_activation_ == "logistic" and theirs.n_outputs_ > 1
        ours._adopt_labels(LabelCoding(theirs.classes_.copy(), is_multilabel))

    dtype = np.result_type(*theirs.coefs_, np.float32)
    random = check_random_state(ours.random_state)
    state = TrainingState(
        Model(ours._architecture(), dtype), Rescaling(), random, rows_seen=theirs.t_
    )
    for loss in getattr(theirs, "loss_curve_", [theirs.loss_]):
        state.record(loss=float(loss))
    state.validation_scores = list(getattr(theirs, "validation_scores_", None) or [])
    ours._adopt(state, features_are_float32=True)
    ours.history_, ours.loss_curve_ = state.history, state.history["loss"]
    ours.coefs_, ours.intercepts_ = theirs.coefs_, theirs.intercepts_
    ours._pull_weights()
    return ours
