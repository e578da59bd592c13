"""What a model file holds of an estimator."""

import os
import warnings
from typing import Any

from brisknet import layers
from brisknet.backends.contract import Model
from brisknet.backends.rows import Scaling
from brisknet.estimators.defaults import Traits
from brisknet.estimators.grids import Axes
from brisknet.estimators.labels import LabelCoding
from brisknet.io.model_file import write_model_file
from brisknet.io.spelling import Spelling
from brisknet.io.tables import TableSource
from brisknet.layers.embedding import Embedding
from brisknet.network import Network
from brisknet.tables.encoding import Column, Encoding
from brisknet.tables.features import Curve, Levels
from brisknet.training.rescaling import Rescaling
from brisknet.training.state import Plateau, TrainingState

# The only classes that loading will make. Their names and fields are part of the file format.
RECORDS: tuple[type, ...] = (
    Axes,
    Column,
    Curve,
    Embedding,
    Encoding,
    Levels,
    TableSource,
    Spelling,
    LabelCoding,
    Model,
    Network,
    Plateau,
    Rescaling,
    Scaling,
    TrainingState,
    Traits,
    *(getattr(layers, name) for name in layers.__all__ if name != "Layer"),
)


def is_saved(estimator: Any, name: str) -> bool:
    is_fitted_attribute = name.endswith("_") and not name.startswith("_")
    return is_fitted_attribute or name in estimator._SAVED_PRIVATELY


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    kind = type(estimator)
    if not kind.__module__.startswith("brisknet."):
        raise ValueError(
            f"A model file holds no code, so it cannot hold a {kind.__name__}: pickle it."
        )
    parameters = estimator.get_params(deep=False)
    # These belong to a run, and a file that is opened elsewhere should not bring them along.
    parameters |= dict.fromkeys(parameters.keys() & {"checkpoint", "comm"})
    if callable(parameters["scoring"]):
        message = "A model file holds no code, so the `scoring` function is saved as None."
        warnings.warn(message, stacklevel=3)
        parameters["scoring"] = None
    state = estimator.__getstate__()
    fitted = {name: value for name, value in state.items() if is_saved(estimator, name)}
    content = {"estimator": kind.__name__, "parameters": parameters, "fitted": fitted}
    write_model_file(path, content, RECORDS)
