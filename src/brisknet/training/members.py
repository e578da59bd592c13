"""Taking an ensemble's members through their epochs: in threads, or on joblib's workers."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import cloudpickle
import joblib
import numpy as np

from brisknet.backends.rows import Examples, Rows
from brisknet.training.stochastic import take_epoch
from brisknet.training.trainer import Fit

MOST_EPOCHS_AWAY = 16  # a worker sends back the weights of each


class Epoch(NamedTuple):
    """One member's. Without validation rows, a later epoch scores better."""

    loss: float
    score: float
    state: np.ndarray


def _advance(fit: Fit) -> Epoch:
    loss, rate = take_epoch(fit)
    fit.finish_epoch(loss, rate)
    return Epoch(
        loss, fit.val_scores[-1] if fit.validation else fit.n_epochs, fit.state.model.state
    )


def epochs_here(fits: Sequence[Fit], n_threads: int) -> Generator[list[list[Epoch]]]:
    """Each item is a round of epochs, and each of those lists the members."""
    with ThreadPoolExecutor(n_threads) as pool:
        while True:
            yield [list(pool.map(_advance, fits))]


def _advance_a_copy(
    pickled: bytes, X: np.ndarray, n_epochs: int
) -> tuple[list[Epoch], dict[str, Any]]:
    fit, targets, weights = cloudpickle.loads(pickled)
    fit.examples, fit.last_time = Examples(Rows(X), targets, weights), time.perf_counter()
    epochs = [each._replace(state=each.state.copy()) for each in map(_advance, [fit] * n_epochs)]
    return epochs, fit.snapshot()


def epochs_elsewhere(fits: Sequence[Fit], pauses: set[int]) -> Generator[list[list[Epoch]]]:
    """The same, in rounds that never pass an epoch of `pauses`."""
    examples = fits[0].examples
    with joblib.Parallel(n_jobs=max(len(fits), 2)) as parallel:
        while True:
            done = fits[0].n_epochs
            count = min(MOST_EPOCHS_AWAY, *(each - done for each in pauses if each > done))
            # X goes on its own, which lets joblib share it or send it once.
            bare: Any = None
            pickles = (
                cloudpickle.dumps((replace(fit, examples=bare), examples.targets, examples.weights))
                for fit in fits
            )
            job = joblib.delayed(_advance_a_copy)
            results = parallel(job(each, examples.inputs.values, count) for each in pickles)
            for fit, (_, snapshot) in zip(fits, results, strict=True):
                fit.restore(snapshot)
            yield [[epochs[index] for epochs, _ in results] for index in range(count)]
