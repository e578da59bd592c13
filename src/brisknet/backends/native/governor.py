"""Finding out, while training, whether threads pay.

That depends on whether the cores share a cache and on what else runs, and both can change at any
time. Results are the same either way, so the faster way is found by trying.
"""

import math

TRIAL_SECONDS = 0.00025
# A short trial can miss the stalls that come when another process takes a core in turns.
PROBATION_SECONDS = 0.012
SLICE_SECONDS = 0.002
STAY_PER_TRIAL = 20
MOST_PATIENCE = 8
MOST_SECONDS_LOST = 0.002  # after which a probation has failed


class Governor:
    """Alternates long stays in the better way with trials of the other.

    A trial warms the caches or wakes the helpers, measures, and if that went well serves a
    probation. Each one that fails makes the next stay longer.
    """

    def __init__(self, step_seconds: float, n_threads: int) -> None:
        """`step_seconds` is a first guess."""
        self.uses_helpers = True
        self._step_seconds = self._stay_step_seconds = step_seconds
        self._stage = "stay"
        self._duration = max(PROBATION_SECONDS, STAY_PER_TRIAL * n_threads * step_seconds)
        self._seconds = self._steps = self._trial_seconds = 0.0
        self._patience = 1

    def steps_left(self) -> int:
        """How many steps to take before calling `record`, at most."""
        # In slices, since the time of a step is at first only a guess, and may change.
        seconds = min(self._duration - self._seconds, SLICE_SECONDS)
        return max(1, math.ceil(seconds / self._step_seconds))

    def record(self, steps: float, seconds: float) -> None:
        self._seconds += seconds
        self._steps += steps
        self._step_seconds = max(self._seconds / self._steps, 1e-9)
        lost = self._seconds - self._steps * self._stay_step_seconds
        has_failed = self._stage == "probation" and lost > MOST_SECONDS_LOST
        if has_failed or self._seconds >= self._duration:
            self._trial_seconds += self._seconds
            self._stage, self._duration = self._next_stage()
            self._seconds = self._steps = 0.0

    def _next_stage(self) -> tuple[str, float]:
        if self._stage == "stay":
            self._stay_step_seconds, self._trial_seconds = self._step_seconds, 0.0
            self.uses_helpers = not self.uses_helpers
            return "warm up", TRIAL_SECONDS
        if self._stage == "warm up":
            return "measure", TRIAL_SECONDS
        if self._step_seconds >= self._stay_step_seconds:
            self.uses_helpers = not self.uses_helpers
            self._patience = min(2 * self._patience, MOST_PATIENCE)
            return "stay", self._patience * STAY_PER_TRIAL * self._trial_seconds
        if self._stage == "measure":
            return "probation", PROBATION_SECONDS
        self._patience = 1
        return "stay", STAY_PER_TRIAL * 2 * max(TRIAL_SECONDS, self._step_seconds)
