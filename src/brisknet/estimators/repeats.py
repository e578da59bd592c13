"""Small calls that repeat, whose time would mostly go into setting up the same work again."""

import copy
import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from brisknet.backends.rows import Labels, Rows, rounded_rows
from brisknet.network import Network
from brisknet.training.trainer import Fit

MOST_READERS = 32
# Setting up costs little beside more work than this, and a reader that is kept holds its scratch.
MOST_MULTIPLY_ADDS, MULTIPLY_ADDS_PER_VALUE = 2**28, 64


def read_again(
    network: Network, X: np.ndarray, readout: str, rows_of: Callable[[np.ndarray], Rows]
) -> np.ndarray | None:
    """Read the checked X with a reader that is kept for arrays like it. None, if X is too large."""
    n_rows, width = X.shape
    n_rows = rounded_rows(n_rows)
    key = (n_rows, width, X.dtype, readout, network.backend, network.device, network.n_threads)
    # Taken out while in use, so that another thread makes one of its own.
    read = network._readers.pop(key, None)
    if read is None:
        model = network._model
        per_row = MULTIPLY_ADDS_PER_VALUE * model.architecture.values_per_row
        if n_rows * (per_row + model.architecture.multiply_adds) > MOST_MULTIPLY_ADDS:
            return None
        if len(network._readers) >= MOST_READERS:
            network._readers.clear()
        rows = rows_of(np.broadcast_to(X.dtype.type(0), (n_rows, width)))
        read = network._backend(model).reader(model, rows, readout)
    found = read(X)
    network._readers[key] = read
    return found


class Stream:
    """The last `partial_fit`, which worked on copies of its rows, and can take others like them."""

    def __init__(self, estimator: Any, fit: Fit) -> None:
        self._fit, self._network = fit, estimator._network
        self._settings_of = operator.attrgetter(*estimator._ALLOWED)
        # Lists may be edited in place.
        self._settings = tuple(
            copy.copy(each) if isinstance(each, list | np.ndarray) else each
            for each in self._settings_of(estimator)
        )
        self._rows = np.sort(fit.rows)

    def is_valid_for(self, estimator: Any) -> bool:
        try:
            has_same_settings = self._settings_of(estimator) == self._settings
        except ValueError:  # an array was compared
            return False
        return has_same_settings and estimator._current_network() is self._network

    def refilled(self, X: np.ndarray, targets: Rows | Labels) -> Fit | None:
        """None, if these are not shaped like the last rows."""
        if type(X) is not np.ndarray:
            return None
        fit = self._fit
        inputs, outputs, y = fit.examples.inputs.values, fit.examples.targets.values, targets.values
        if (X.shape, X.dtype, y.shape, y.dtype) != (
            inputs.shape,
            inputs.dtype,
            outputs.shape,
            outputs.dtype,
        ):
            return None
        inputs[...], outputs[...], fit.rows[...] = X, y, self._rows
        fit.state.mean_weight(None, len(X))
        fit.n_epochs, fit.has_ended, fit.last_time = 0, False, time.perf_counter()
        return fit
