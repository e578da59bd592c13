"""Opening a model file."""

import os
from typing import Any

from brisknet.estimators.mlp import MLPClassifier, MLPRegressor
from brisknet.estimators.net import NetClassifier, NetRegressor
from brisknet.estimators.saving import RECORDS, is_saved
from brisknet.estimators.tabular import TabularClassifier, TabularRegressor
from brisknet.io.model_file import read_model_file

ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        MLPClassifier,
        MLPRegressor,
        NetClassifier,
        NetRegressor,
        TabularClassifier,
        TabularRegressor,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote. Nothing in the file is run as code.

    Raises ValueError if the file is damaged, or comes from a newer version of brisknet.
    """

    def rebuild(content: dict[str, Any]) -> Any:
        if "estimator" not in content and "fit" in content:
            raise ValueError("it is a checkpoint, which the fit that wrote it resumes from")
        estimator = ESTIMATORS[content["estimator"]](**content["parameters"])
        fitted = {
            name: value for name, value in content["fitted"].items() if is_saved(estimator, name)
        }
        estimator.__setstate__(fitted)
        return estimator

    return read_model_file(path, RECORDS, rebuild)
