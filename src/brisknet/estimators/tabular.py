"""Estimators for raw tables, with nothing to tune."""

from dataclasses import dataclass
from typing import Any, ClassVar

from brisknet.estimators import parameters
from brisknet.estimators.ensemble import Ensemble
from brisknet.estimators.tasks import Classifier, Regressor

_DESCRIPTION = """\
X is a pandas or polars frame, as it comes: numbers, text, categories, booleans, dates and
    missing values. `summary()` says how each column was read.

    Parameters
    ----------
    n_members : int, default=5
        The number of networks. Each holds out another fold, and their outputs are averaged.
    time_limit : float, optional
        Seconds after which no further epoch is begun. It makes the result depend on the clock.
    column_types : dict, optional
        "number", "category", "date" or "ignore" for any columns that should not be inferred.
    scoring : str or callable, optional
        A scikit-learn scorer to choose the best epoch by, instead of the loss.
    random_state, verbose, n_threads, backend, device, checkpoint
        As for the MLP estimators.
    precision : {None, "float32", "float64", "bfloat16"}
        None is float32."""


@dataclass(eq=False, repr=False, kw_only=True)
class TabularClassifier(Classifier, Ensemble):
    __doc__ = f"""An ensemble of networks with calibrated probabilities.

    {_DESCRIPTION}
    class_weight : dict or "balanced", optional
    """

    _ALLOWED: ClassVar = Ensemble._ALLOWED | parameters.CLASSIFYING

    class_weight: dict[Any, float] | str | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class TabularRegressor(Regressor, Ensemble):
    __doc__ = f"""An ensemble of networks for one or several numeric targets.

    {_DESCRIPTION}
    """
