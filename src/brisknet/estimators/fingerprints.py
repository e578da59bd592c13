"""Digests that tell whether two fits have the same settings and data.

They name checkpoints, so the same call must give the same digest in every later release.
"""

import inspect
import json
from typing import Any

import cloudpickle
import numpy as np
import xxhash
from scipy import sparse

from brisknet.estimators.saving import RECORDS
from brisknet.io.model_file import checksum
from brisknet.io.records import Encoder

BLOCK_VALUES = 2**20
WITHOUT_EFFECT = ("verbose", "n_threads", "checkpoint", "comm")


def fingerprint(value: Any) -> str:
    """Of anything that a model file could hold, or else of its pickle: a function's is its code."""
    encoder = Encoder(RECORDS)
    try:
        description = json.dumps(encoder.encode(value, ""))
    except ValueError:
        return xxhash.xxh3_128(cloudpickle.dumps(value)).hexdigest()
    return checksum(1, description, encoder.tensors)


def matrix_fingerprint(X: Any) -> str:
    """A block at a time, since X may be larger than memory."""
    digest = xxhash.xxh3_128(f"{X.shape} {X.dtype.str}".encode())
    if sparse.issparse(X):
        for part in (X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)):
            digest.update(np.ascontiguousarray(part).data)
    else:
        size = -(-BLOCK_VALUES // X.shape[1])
        for start in range(0, len(X), size):
            digest.update(np.ascontiguousarray(X[start : start + size]).view(np.uint8).data)
    return digest.hexdigest()


def settings_fingerprints(estimator: Any) -> dict[str, str]:
    """Defaults are left out, so that a parameter added later changes nothing."""
    signature = inspect.signature(type(estimator)).parameters
    found = {"estimator": type(estimator).__name__}
    for name, value in estimator.get_params(deep=False).items():
        default = signature[name].default
        if name not in WITHOUT_EFFECT and value is not default:
            digest = fingerprint(value)
            if digest != fingerprint(default):
                found[name] = digest
    return found
