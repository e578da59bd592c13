"""Making sure that the ranks of a fit have all been asked for the same thing."""

import copy
import zlib
from typing import Any

import numpy as np
from scipy import sparse

from brisknet.backends.contract import Model
from brisknet.estimators.inputs import Request
from brisknet.training.ranks import Ranks

# The first rank's seed serves them all.
MAY_DIFFER = ("comm", "random_state", "verbose", "n_threads", "device", "backend")


def require_same_request(estimator: Any, request: Request, is_fresh: bool, ranks: Ranks) -> None:
    if ranks.count == 1:
        return
    facts = {
        name: "a function" if callable(value) else repr(value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in MAY_DIFFER
    }
    ranks.require_alike(
        {
            "the estimator": type(estimator).__name__,
            "the method": "partial_fit" if request.is_partial else "fit",
            "the network": "a new one" if is_fresh else "a fitted one",
            "X_val": "none" if request.X_val is None else "some",
            "classes": None if request.classes is None else np.unique(request.classes).tolist(),
            **facts,
        }
    )


def require_same_layout(given: Any, flat: Any, ranks: Ranks) -> None:
    storage = "sparse" if sparse.issparse(flat) else "dense"
    ranks.require_alike(
        {
            "the shape of an example": getattr(given, "shape", flat.shape)[1:],
            "the columns": list(getattr(given, "columns", ())),
            "the type of X": f"{storage} {flat.dtype}",
        }
    )


def require_same_weights(model: Model, ranks: Ranks) -> None:
    ranks.require_alike({"the weights to start from": f"checksum {zlib.crc32(model.state.data)}"})


def own_generator(random: np.random.RandomState, ranks: Ranks) -> np.random.RandomState:
    """A copy of the first rank's, from which nothing else will draw. The original moves on."""
    shared = ranks.first(copy.deepcopy(random))
    random.random_sample()
    return shared
