"""What every estimator's `fit` has in common, and what it asks of the task."""

import inspect
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from brisknet.backends.rows import Labels, Rows, Scaling
from brisknet.estimators.fitted import FittedNetwork
from brisknet.estimators.inputs import Data, Request, opened


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(FittedNetwork):
    # Routed groups should reach the internal split unless the user says otherwise.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    scoring: Any = None
    random_state: Any = None
    verbose: int = False
    n_threads: int | None = None
    precision: str | None = None
    backend: str = "auto"
    device: str = "cpu"
    checkpoint: str | os.PathLike[str] | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        callback: Callable[[Any], object] | None = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X, y : array-like
            The examples and their targets. A memory map, or the path of a `.npy` file, is read
            where it lies.
        sample_weight : array-like of shape (n_samples,), optional
            Only their ratios matter: they are divided by their mean.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of the split that early stopping makes.
        X_val, y_val : array-like, optional
            Scored after each epoch, and used by early stopping in place of its own split.
        callback : callable, optional
            Called with the estimator after each epoch. Returning True stops training.
        """
        X, y, X_val, y_val = map(opened, (X, y, X_val, y_val))
        return self._fit(Request(X, y, sample_weight, groups, X_val, y_val, callback))

    def _fit(self, request: Request) -> Self:
        raise NotImplementedError

    def _check_request(self, request: Request) -> None:
        self._check_parameters()
        self._platform().require_device()
        if (
            self.precision == "bfloat16"
            and not self._platform().select(np.dtype("f4")).has_bfloat16
        ):
            warnings.warn(
                'precision="bfloat16" computes in float32 here: it needs the native back end on '
                "a CPU with AVX512-BF16, or PyTorch.",
                stacklevel=2,
            )
        if (request.X_val is None) != (request.y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        if not (request.callback is None or callable(request.callback)):
            raise ValueError(f"callback must be a function; got {request.callback!r}.")

    def _scorer(
        self, data: Data, X_as_given: Any, update: Callable[[], None]
    ) -> Callable[[], float]:
        """`scoring` on some rows, after `update` has brought the network up to date."""
        from sklearn.metrics import check_scoring  # slow to import, and most fits do without

        scorer = check_scoring(self, self._scoring())
        takes_weights = "sample_weight" in inspect.signature(scorer).parameters
        is_weighted = takes_weights and data.sample_weights is not None
        extra = {"sample_weight": data.sample_weights} if is_weighted else {}

        def score() -> float:
            update()
            return float(scorer(self, X_as_given, data.y, **extra))

        return score

    def _scoring(self) -> Any:
        return self.scoring

    def _dtype(self, default: Any) -> np.dtype:
        """That of the weights."""
        return np.dtype(np.float32 if self.precision == "bfloat16" else self.precision or default)

    # The task fills in the rest.

    def _checked_target(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _learn_target(self, y: np.ndarray, request: Request, is_fresh: bool) -> None:
        """Set `n_outputs_` and the like, or check that y suits the model that is continued."""
        raise NotImplementedError

    def _encode_target(self, y: np.ndarray, scaling: Scaling | None) -> Rows | Labels:
        raise NotImplementedError

    def _weighted(self, data: Data, counted: Data, request: Request) -> Data:
        """`data` with its `weights` set. Class frequencies are those of `counted`."""
        return replace(data, weights=data.sample_weights)

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        return None

    def _output(self) -> tuple[str, str | None]:
        """The network's loss and output activation."""
        raise NotImplementedError
