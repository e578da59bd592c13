"""Choosing a plan for a request, and binding the request's arrays to it."""

import numpy as np

from brisknet.backends.contract import (
    Course,
    Model,
    NotFiniteError,
    Rows,
    Totals,
    padded_copy,
    require_width,
)
from brisknet.backends.native import sharing
from brisknet.backends.native.codegen.targets import host_target
from brisknet.backends.native.library import Library, library_for
from brisknet.backends.native.planning import sources
from brisknet.backends.native.planning.plans import reading_plan, training_plan
from brisknet.backends.native.run import Run
from brisknet.threads import available_threads


class NativeStepper:
    def __init__(self, library: Library, course: Course, most_threads: int) -> None:
        model, examples, update = course.model, course.examples, course.update
        architecture, dtype = model.architecture, library.dtype
        split = sharing.training_split(architecture, library.lanes, course.batch_size, most_threads)
        plan = training_plan(
            library, architecture, split,
            sources.kind_of(examples.inputs), sources.kind_of(examples.targets),
            course.objective.loss, update.rule, course.training,
        )  # fmt: skip
        self._batch_size, self._n_examples = course.batch_size, examples.inputs.n_rows
        self._step_slots = sharing.step_slots(architecture, library.lanes, course.batch_size)
        self._slots_so_far = 0.0
        worth_a_run = int(sharing.SLOTS_PER_RUN * split.threads // self._step_slots)
        self.steps_per_run = max(1, min(worth_a_run, -(-self._n_examples // course.batch_size)))
        self._rates = np.empty(self.steps_per_run)
        self._order = np.empty(min(self.steps_per_run * course.batch_size, self._n_examples), np.int64)

        self._run = Run(library, plan, flush_subnormals=True)
        per_output = np.empty((2, architecture.n_outputs))
        per_output[0], per_output[1] = course.objective.setting, course.objective.gain
        weights = examples.weights
        self._run.bind(
            {
                "theta": model.theta,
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
        )

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        n_rows, run = len(order), self._run
        n_steps = -(-n_rows // self._batch_size)
        rows = self._order[:n_rows]
        rows[:] = order
        if rows.view(np.uint64).max() >= self._n_examples:
            raise ValueError(f"The order names rows outside the {self._n_examples} examples.")
        self._rates[:n_steps] = rates
        self._slots_so_far += n_steps * self._step_slots
        run.totals[:] = 0
        run.bind({"first_step": first_step})
        run.launch(0, n_rows, wake_helpers=self._slots_so_far > sharing.SLOTS_WORTH_WAKING)
        loss, *squares = run.totals.tolist()
        return Totals(loss, sum(squares))

    def __del__(self) -> None:
        if hasattr(self, "_run"):
            self._run.dismiss()


class NativeBackend:
    def __init__(self, dtype: np.dtype, n_threads: int | None) -> None:
        target = host_target()
        assert target
        self._library = library_for(target, dtype)
        self._most_threads = int(n_threads or available_threads())

    def _require_precision(self, model: Model) -> None:
        if model.theta.dtype != self._library.dtype:
            raise ValueError(f"These kernels are for {self._library.dtype}, not {model.theta.dtype}.")

    def read(self, model: Model, inputs: Rows, readout: str) -> list[np.ndarray]:
        library, architecture, n_rows = self._library, model.architecture, inputs.n_rows
        self._require_precision(model)
        require_width("X", inputs.width, architecture.n_inputs)
        split = sharing.reading_split(architecture, library.lanes, n_rows, self._most_threads)
        plan, widths = reading_plan(library, architecture, split, sources.kind_of(inputs), readout)
        out = np.empty(n_rows * sum(widths), library.dtype)
        bindings = sources.bindings("x", inputs, library.dtype)
        if inputs.is_sparse and not np.isfinite(bindings["values"]).all():
            raise NotFiniteError(library.dtype)

        run = Run(library, plan, flush_subnormals=False)
        run.bind({"theta": model.theta, "out": out, "n_rows": n_rows, **bindings})
        step_slots = sharing.forward_slots(architecture, library.lanes, split.batch)
        stretch = split.batch * max(1, int(sharing.SLOTS_PER_RUN * split.threads // step_slots))
        for first_row in range(0, n_rows, stretch):
            run.launch(first_row, min(first_row + stretch, n_rows), wake_helpers=True)
        run.dismiss()
        if run.saw_non_finite_input:
            raise NotFiniteError(library.dtype)

        results, start = [], 0
        for width in widths:
            results.append(out[start : start + n_rows * width].reshape(n_rows, width))
            start += n_rows * width
        return results

    def stepper(self, course: Course) -> NativeStepper:
        self._require_precision(course.model)
        return NativeStepper(self._library, course, self._most_threads)
