"""The parameters that the estimators share, with the values that each allows."""

import math
import os
from numbers import Integral
from typing import Any

import numpy as np

from brisknet.backends import BACKENDS, DEVICES, THREADS
from brisknet.checks import (
    BOOLEAN,
    CALLABLE,
    COUNT,
    FRACTION,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    Allowed,
    number,
    one_of,
    whole_number,
)
from brisknet.formulas import updates


def _is_scorer_name(name: Any) -> bool:
    from sklearn.metrics import get_scorer_names

    return isinstance(name, str) and name in get_scorer_names()


SEED = Allowed(
    "a seed from 0 to 2**32 - 1 or a numpy.random.RandomState",
    lambda value: (
        isinstance(value, np.random.RandomState)
        or (isinstance(value, Integral) and 0 <= int(value) < 2**32)
    ),
)
WEIGHTS_BY_CLASS = Allowed(
    "a dictionary from labels to weights of at least 0",
    lambda value: isinstance(value, dict) and all(map(NOT_NEGATIVE.accepts, value.values())),
)
COMMUNICATOR = Allowed("an mpi4py communicator", lambda value: hasattr(value, "Allreduce"))

RUNNING = {
    "scoring": NONE | CALLABLE | Allowed("a scikit-learn scorer's name", _is_scorer_name),
    "random_state": NONE | SEED,
    "verbose": BOOLEAN | whole_number(0),
    "n_threads": THREADS,
    "precision": one_of(None, "float64", "float32", "bfloat16"),
    "backend": BACKENDS,
    "device": DEVICES,
    "checkpoint": NONE | Allowed("a folder", lambda value: isinstance(value, str | os.PathLike)),
}
TRAINING = {
    "comm": NONE | COMMUNICATOR,
    "solver": one_of("adam", "sgd", "lbfgs"),
    "alpha": NOT_NEGATIVE,
    "batch_size": one_of("auto") | COUNT,
    "learning_rate_init": POSITIVE,
    "power_t": NOT_NEGATIVE,
    "max_iter": COUNT,
    "shuffle": BOOLEAN,
    "tol": NOT_NEGATIVE,
    "warm_start": BOOLEAN,
    "momentum": number(0, 1, "[]"),
    "nesterovs_momentum": BOOLEAN,
    "early_stopping": BOOLEAN,
    "validation_fraction": FRACTION,
    "beta_1": FRACTION,
    "beta_2": FRACTION,
    "epsilon": POSITIVE,
    "n_iter_no_change": COUNT | one_of(math.inf),
    "scale": one_of("auto") | BOOLEAN,
}
CLASSIFYING = {"class_weight": one_of(None, "balanced") | WEIGHTS_BY_CLASS}
REGRESSING = {
    "loss": one_of("squared_error", "poisson", "absolute_error", "huber", "quantile"),
    "huber_delta": POSITIVE,
    "quantile": number(0, 1, "()"),
}


def update_rule(estimator: Any) -> tuple[updates.Rule | None, tuple[float, ...]]:
    """The rule for the estimator's `solver`, and its constants."""
    if estimator.solver == "adam":
        constants = updates.adam_constants(estimator.beta_1, estimator.beta_2, estimator.epsilon)
        return updates.ADAM, constants
    if estimator.solver == "sgd":
        rule = updates.NESTEROV if estimator.nesterovs_momentum else updates.MOMENTUM
        return rule, (estimator.momentum,)
    return None, ()
