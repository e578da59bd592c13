"""Finding out, while training, whether threads pay.

For short steps that depends on whether the cores share a cache and on what else runs, and both can
change at any time. Results are the same either way, so the faster way is found by trying.
"""

import math

FIRST_TRIAL_SECONDS = 0.01
TRIAL_SECONDS = 0.00025  # once to warm the caches or wake the helpers, and once more to measure
SLICE_SECONDS = 0.002
STAY_PER_TRIAL = 40


class Governor:
    """Alternates long stays in the better way with short trials of the other."""

    def __init__(self, step_seconds: float) -> None:
        """`step_seconds` is a first guess."""
        self.uses_helpers = True
        self._step_seconds = self._stay_step_seconds = step_seconds
        self._stage, self._duration = "stay", FIRST_TRIAL_SECONDS
        self._seconds, self._steps = 0.0, 0.0

    def steps_left(self) -> int:
        """How many steps to take before calling `record`, at most."""
        # In slices, since the time of a step is at first only a guess, and may change.
        seconds = min(self._duration - self._seconds, SLICE_SECONDS)
        return max(1, math.ceil(seconds / self._step_seconds))

    def record(self, steps: float, seconds: float) -> None:
        self._seconds += seconds
        self._steps += steps
        self._step_seconds = max(self._seconds / self._steps, 1e-9)
        if self._seconds < self._duration:
            return
        if self._stage == "stay":
            self._stay_step_seconds = self._step_seconds
            self.uses_helpers = not self.uses_helpers
            self._stage, self._duration = "warm up", TRIAL_SECONDS
        elif self._stage == "warm up":
            self._stage = "measure"
        else:
            if self._step_seconds > self._stay_step_seconds:
                self.uses_helpers = not self.uses_helpers
            self._stage = "stay"
            self._duration = STAY_PER_TRIAL * 2 * max(TRIAL_SECONDS, self._step_seconds)
        self._seconds, self._steps = 0.0, 0.0
