"""Classification and regression: what the targets are, and what is predicted."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.metaestimators import available_if

from brisknet.backends.contract import Objective
from brisknet.backends.rows import Labels, Rows, Scaling
from brisknet.estimators.inputs import Data, Request, opened, require_target
from brisknet.estimators.labels import LabelCoding, checked_labels
from brisknet.estimators.learner import Learner
from brisknet.training.rescaling import scaling_for_targets
from brisknet.training.validation import level_of

BOTH_SIGNS = np.array([-1, 1], np.float32)


def _takes_steps(estimator: Any) -> bool:
    return getattr(estimator, "solver", None) in ("adam", "sgd")


def _is_none_or(given: Any, classes: np.ndarray) -> bool:
    return given is None or (type(given) is np.ndarray and given.tolist() == classes.tolist())


class Classifier(ClassifierMixin, Learner):
    _labels: LabelCoding
    class_weight: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(_takes_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes` to come."""
        return self._fit(
            Request(opened(X), opened(y), sample_weight, is_partial=True, classes=classes)
        )

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row, or for multilabel data a column of 0 or 1 per label."""
        return self._read(X, "identity", lambda logits: self._labels.decode(logits))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted right."""
        return float(super().score(X, opened(y), sample_weight))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        labels = self.__dict__.get("_labels")
        if labels and self.n_outputs_ > 1:
            return self._read(X, "logistic" if labels.is_multilabel else "softmax")
        # Each from its own logit, since 1 - p would round small probabilities to zero.
        logits = self._read(X, "identity") * BOTH_SIGNS
        probabilities: np.ndarray = special.expit(logits, logits)
        return probabilities

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, taken from the logits where that underflows."""
        probabilities = self.predict_proba(X)
        underflows = probabilities < np.finfo(self._network.theta.dtype).tiny
        logarithms: np.ndarray = np.log(np.where(underflows, 1, probabilities))
        if underflows.any():
            logits = self._read(X, "identity")
            if self._labels.is_softmax:
                exact = special.log_softmax(logits, axis=1)
            else:
                exact = special.log_expit(
                    np.hstack([-logits, logits]) if self.n_outputs_ == 1 else logits
                )
            logarithms[underflows] = exact[underflows]
        return logarithms

    def _checked_target(self, y: Any) -> np.ndarray:
        return checked_labels(y)

    def _learn_target(self, y: np.ndarray, request: Request, is_fresh: bool) -> None:
        if is_fresh:
            if request.is_partial and request.classes is None and y.ndim == 1:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._adopt_labels(LabelCoding.of(y, request.classes))
        elif not request.is_partial or not _is_none_or(request.classes, self.classes_):
            classes = LabelCoding.of(y, request.classes).classes
            if not np.array_equal(classes, self.classes_):
                raise ValueError(
                    f"`classes={classes}` is not the same as on last call to partial_fit, "
                    f"was: {self.classes_}"
                    if request.is_partial
                    else "warm_start can only be used where `y` has the same classes as in the "
                    f"previous call to fit. Previously got {self.classes_}, `y` has {classes}"
                )

    def _adopt_labels(self, labels: LabelCoding) -> None:
        self._labels, self.classes_, self.n_outputs_ = labels, labels.classes, labels.n_outputs

    def _encode_target(self, y: np.ndarray, scaling: Scaling | None) -> Rows | Labels:
        return self._labels.encode(y)

    def _weighted(self, data: Data, counted: Data, request: Request) -> Data:
        setting, labels = self.class_weight, self._labels
        if setting is None:
            return super()._weighted(data, counted, request)
        if request.is_partial and isinstance(setting, str):
            raise ValueError(
                'class_weight="balanced" needs all of the data, so partial_fit cannot use it. '
                "Pass a dictionary, such as sklearn.utils.compute_class_weight helps to make."
            )
        if labels.is_multilabel:
            weights = labels.multilabel_weights(setting, data.y)
        else:
            per_class = labels.class_weights(setting, counted.y, counted.sample_weights)
            weights = per_class[labels.numbers(data.y)]
        if data.sample_weights is not None:
            weights = weights * data.sample_weights
        return replace(data, weights=weights)

    def _scoring(self) -> Any:
        """scikit-learn's own log loss fails if the held-out rows lack a class."""
        if self.scoring != "neg_log_loss" or self._labels.is_multilabel:
            return self.scoring
        from sklearn.metrics import log_loss, make_scorer

        return make_scorer(
            log_loss, response_method="predict_proba", greater_is_better=False, labels=self.classes_
        )

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        return None if self._labels.is_multilabel else self._labels.numbers(y)

    def _output(self) -> tuple[str, str | None]:
        return "log_loss", None if self._labels.is_softmax else "logistic"

    def _target_scaling(self, data: Data, always: bool) -> Scaling | None:
        return None

    def _objective(self) -> Objective:
        # scikit-learn reports the loss of probabilities clipped at the machine's epsilon.
        ceiling = -math.log(np.finfo(self._training.model.theta.dtype).eps)
        return Objective(self._loss_name(), ceiling)

    def _loss_name(self) -> str:
        return "softmax_log_loss" if self._labels.is_softmax else "binary_log_loss"

    def _loss_factor(self) -> float:
        return 1.0


class Regressor(RegressorMixin, Learner):
    loss: str = "squared_error"
    huber_delta: float
    quantile: float

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    @available_if(_takes_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._fit(Request(opened(X), opened(y), sample_weight, is_partial=True))

    def predict(self, X: Any) -> np.ndarray:
        """Predictions of shape (n_samples,), or (n_samples, n_outputs) for several targets."""
        network = self.__dict__.get("_network")
        outputs = self._read(X, (network and network.output_activation) or "identity")
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs."""
        return float(super().score(X, opened(y), sample_weight))

    def _checked_target(self, y: Any) -> np.ndarray:
        require_target(y)
        is_plain = type(y) is np.ndarray and y.dtype == np.float64 and y.ndim == 1
        if not (is_plain and np.isfinite(y).all()):
            y = y.toarray() if sparse.issparse(y) else y
            if np.asarray(y).dtype.kind in "mM" and np.isnat(np.asarray(y)).any():
                raise ValueError("Input y contains NaT.")
            y = check_array(y, ensure_2d=False, dtype=(np.float64, np.float32), input_name="y")
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        link = self._output()[1]
        if link == "exp" and (y < 0).any():
            raise ValueError(f'With loss="poisson", y cannot be negative; it has {y.min():g}.')
        if link == "logistic" and ((y < 0) | (y > 1)).any():
            raise ValueError(
                f"With a logistic output, y must lie in [0, 1], not [{y.min():g}, {y.max():g}]."
            )
        return np.asarray(y)

    def _learn_target(self, y: np.ndarray, request: Request, is_fresh: bool) -> None:
        if is_fresh:
            self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]
        elif self._output()[1] != self._network.output_activation:
            raise ValueError("This loss needs another output activation; fit without warm_start.")

    def _encode_target(self, y: np.ndarray, scaling: Scaling | None) -> Rows:
        columns = y.reshape(len(y), -1)
        if columns.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {columns.shape[1]} columns, but the model has {self.n_outputs_}."
            )
        return Rows(columns, scaling)

    def _output(self) -> tuple[str, str | None]:
        return ("poisson", "exp") if self.loss == "poisson" else ("squared_error", None)

    def _target_scaling(self, data: Data, always: bool) -> Scaling | None:
        if self._output()[1]:
            return None
        y, level = (
            data.y.reshape(len(data.y), -1),
            level_of(self.loss, getattr(self, "quantile", None)),
        )
        return scaling_for_targets(y, data.sample_weights, self._platform(), always, level)

    def _objective(self) -> Objective:
        if self.loss != "huber":
            return Objective(self._loss_name(), self.quantile)
        scaling = self._training.rescaling.targets
        if scaling is None:
            return Objective("huber", self.huber_delta)
        # delta is in y's units. Once rescaled it can be tiny, and the loss with it, which `tol`
        # and `alpha` would swamp: the gain keeps the slope far from the target at 1.
        delta = self.huber_delta * scaling.factor
        return Objective(
            "huber", delta, gain=np.where(scaling.factor == 1, 1, 1 / np.minimum(delta, 1))
        )

    def _loss_name(self) -> str:
        return "logistic_squared_error" if self._output()[1] == "logistic" else self.loss

    def _loss_factor(self) -> float:
        """scikit-learn descends the sum over outputs, but mostly reports their mean."""
        return 1.0 if self.loss == "poisson" else 1 / int(self.n_outputs_)
