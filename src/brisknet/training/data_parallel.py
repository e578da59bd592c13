"""Steps that several ranks take together.

All ranks go through the same order of all the rows. Each finds the gradient of those rows of a
batch that it holds, one all-reduce adds those up, and each applies the same update.
"""

import math
from dataclasses import replace

import numpy as np

from brisknet.backends.contract import Backend, Course, Share, Stepper, Totals, Update, padded_zeros
from brisknet.formulas.updates import ACCUMULATE
from brisknet.training.ranks import Exchange
from brisknet.training.shards import Shards

STEPS_PER_RUN = 256
USUAL_DEVIATIONS = 2  # a rank's part of a batch is planned for up to this far above its mean


def exchange_of(size: int, dtype: np.dtype) -> Exchange:
    return Exchange(padded_zeros(size + 1, dtype), padded_zeros(size + 1, dtype))


class DataParallelStepper:
    """`course` has this rank's examples, and the size of a whole batch."""

    steps_per_run = STEPS_PER_RUN

    def __init__(self, backend: Backend, course: Course, shards: Shards) -> None:
        self._backend, self._shards, self._batch = backend, shards, course.batch_size
        theta, architecture = course.model.theta, course.model.architecture
        self._gradients = exchange_of(theta.size, theta.dtype)
        self._apply = backend.updating(course, self._gradients.received[:-1])
        # Of batch normalisation, whose weights are the only ones with a single axis.
        channels = [each.outputs for each in architecture.parameters if len(each.shape) == 1]
        self._statistics = exchange_of(2 * max(channels, default=0), np.dtype(np.float64))
        self._each_step = [self._statistics] * (2 * len(channels)) + [self._gradients]
        self._share = Share(self._batch, np.zeros(self._batch, np.int64), self._add_up)
        self._has_rows = True
        self._part = replace(
            course, update=Update(ACCUMULATE, self._gradients.sent[None, :-1]), share=self._share
        )
        fraction = course.examples.inputs.n_rows / shards.ends[-1]
        mean = self._batch * fraction
        self._usual_rows = mean + USUAL_DEVIATIONS * math.sqrt(mean * (1 - fraction))
        self._steppers: dict[int, Stepper] = {}

    def _add_up(self, sums: np.ndarray) -> np.ndarray:
        sent, received = self._statistics
        sent[: sums.size] = sums.ravel() if self._has_rows else 0
        self._shards.ranks.add_up()
        return received[: sums.size].reshape(sums.shape)

    def _stepper_for(self, n_rows: int) -> Stepper:
        size = math.ceil(self._usual_rows)
        while size < n_rows:
            size *= 2
        if size not in self._steppers:
            course = replace(self._part, batch_size=min(size, self._batch))
            self._steppers[size] = self._backend.stepper(course)
        return self._steppers[size]

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        ranks, ours, share = self._shards.ranks, self._shards.ours, self._share
        starts = range(0, len(order), self._batch)
        each_rate, rows = np.full(len(starts), rates).tolist(), order - ours.start
        is_ours = (order >= ours.start) & (order < ours.stop)
        loss = squared_weights = 0.0
        ranks.gather(None)
        ranks.expect(self._each_step * len(starts))
        for step, (start, rate) in enumerate(zip(starts, each_rate, strict=True), start=first_step):
            share.n_rows = min(self._batch, len(order) - start)
            (places,) = is_ours[start : start + share.n_rows].nonzero()
            loss += self._find_gradient(rows[start + places], places, step)
            ranks.add_up()
            squared_weights += self._apply(rate, step, share.n_rows)
        return Totals(sum(ranks.gather(loss)), ranks.first(squared_weights))

    def _find_gradient(self, rows: np.ndarray, places: np.ndarray, step: int) -> float:
        """Gives the rows' loss."""
        self._gradients.sent.fill(0)
        self._has_rows = len(rows) > 0
        if not self._has_rows:
            # Any row will do to keep the running statistics in step. Its own sums are left out.
            self._stepper_for(1).run(np.zeros(1, np.int64), 0.0, step)
            self._gradients.sent.fill(0)
            return 0.0
        self._share.places[: len(rows)] = places
        return self._stepper_for(len(rows)).run(rows, len(rows) / self._share.n_rows, step).loss
