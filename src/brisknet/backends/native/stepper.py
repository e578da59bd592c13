"""Training steps on the native kernels."""

import time

import numpy as np

from brisknet.backends.contract import CACHE_LINE, Course, Totals, padded_copy, padded_zeros
from brisknet.backends.native import sharing
from brisknet.backends.native.governor import Governor
from brisknet.backends.native.library import Library
from brisknet.backends.native.planning import sources
from brisknet.backends.native.planning.plans import training_plan
from brisknet.backends.native.run import Run

LINE_WORDS = CACHE_LINE // 8


class NativeStepper:
    def __init__(self, library: Library, course: Course, most_threads: int) -> None:
        self._runs: dict[int, Run] = {}
        self._library, self._course = library, course
        model, examples, update = course.model, course.examples, course.update
        architecture, dtype, batch = model.architecture, library.dtype, course.batch_size
        self._step_slots = sharing.step_slots(architecture, library.lanes, batch)
        worth = sharing.training_threads(self._step_slots, most_threads)
        self._threads = sharing.training_split(architecture, library.lanes, batch, worth).threads
        self._slots_so_far = 0.0
        self._governor = None
        if self._threads > 1 and self._step_slots < sharing.SLOTS_SURE_TO_SHARE:
            self._governor = Governor(self._step_slots / self._threads / sharing.SLOTS_PER_SECOND)

        n_examples = examples.inputs.n_rows
        worth_a_run = int(sharing.SLOTS_PER_RUN // self._step_slots)
        self.steps_per_run = max(1, min(worth_a_run, -(-n_examples // batch)))
        self._rates = np.empty(self.steps_per_run)
        self._order = np.empty(min(self.steps_per_run * batch, n_examples), np.int64)
        per_output = np.empty((2, architecture.n_outputs))
        per_output[0], per_output[1] = course.objective.setting, course.objective.gain
        weights, (kept, spread) = examples.weights, course.objective.blend(architecture.n_outputs)
        self._bindings: sources.Bindings = {
            "theta": model.theta,
            "running": model.running,
            "kept": float(kept),
            "spread": float(spread),
            "moments": update.moments,
            "constants": np.array(update.constants, np.float64),
            "alpha": float(update.alpha),
            "decay": float(update.decay),
            "settings": padded_copy(per_output[0], dtype),
            "gains": padded_copy(per_output[1], dtype),
            "weights": 0 if weights is None else np.ascontiguousarray(weights, np.float64),
            "seed": course.seed,
            "rates": self._rates,
            "order": self._order,
            **sources.bindings("x", examples.inputs, dtype),
            **sources.bindings("y", examples.targets, dtype),
        }
        self._run_on(self._threads)

    def _run_on(self, threads: int) -> Run:
        if threads not in self._runs:
            course, examples = self._course, self._course.examples
            architecture, lanes = course.model.architecture, self._library.lanes
            plan = training_plan(
                self._library, architecture,
                sharing.training_split(architecture, lanes, course.batch_size, threads),
                sources.kind_of(examples.inputs), sources.kind_of(examples.targets),
                course.objective.loss, course.update.rule, course.training,
            )  # fmt: skip
            if not self._runs:
                # Plans for any number of threads have the same totals, and add to them in turn.
                totals = padded_zeros(LINE_WORDS * plan.n_totals, np.dtype(np.float64))
                self._bindings["totals"], self._totals = totals, totals[::LINE_WORDS]
            self._runs[threads] = Run(self._library, plan, flush_subnormals=True)
            self._runs[threads].bind(self._bindings)
        return self._runs[threads]

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        n_rows, batch, governor = len(order), self._course.batch_size, self._governor
        n_steps, rows = -(-n_rows // batch), self._order[:n_rows]
        rows[:] = order
        if np.maximum.reduce(rows.view(np.uint64)) >= self._course.examples.inputs.n_rows:
            raise ValueError("The order names rows that the examples do not have.")
        self._rates[:n_steps] = rates
        self._totals.fill(0)
        self._slots_so_far += n_steps * self._step_slots
        is_worth_waking = self._slots_so_far > sharing.SLOTS_WORTH_WAKING
        start = 0
        while start < n_rows:
            run = self._run_on(1 if governor and not governor.uses_helpers else self._threads)
            stop = min(n_rows, start + batch * governor.steps_left()) if governor else n_rows
            run.bind({"first_step": first_step})
            began = time.perf_counter()
            run.launch(start, stop, is_worth_waking)
            if governor:
                governor.record((stop - start) / batch, time.perf_counter() - began)
            start = stop
        loss, *squares = self._totals.tolist()
        return Totals(loss, sum(squares))

    def __del__(self) -> None:
        for run in self._runs.values():
            run.dismiss()
