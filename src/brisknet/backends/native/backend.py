"""Choosing a plan for a request, and binding the request's arrays to it."""

from typing import Any

import numpy as np

from brisknet import memory
from brisknet.backends.contract import (
    ColumnSums,
    Course,
    Model,
    NotFiniteError,
    Updating,
    require_width,
)
from brisknet.backends.native import sharing
from brisknet.backends.native.codegen.targets import host_target
from brisknet.backends.native.library import library_for
from brisknet.backends.native.planning import sources
from brisknet.backends.native.planning.plans import reading_plan, survey_plan
from brisknet.backends.native.planning.schedule import Plan
from brisknet.backends.native.planning.sources import Bindings
from brisknet.backends.native.run import Run
from brisknet.backends.native.stepper import NativeStepper, native_updating
from brisknet.backends.rows import Rows
from brisknet.threads import available_threads


class NativeBackend:
    def __init__(self, dtype: np.dtype, n_threads: int | None) -> None:
        target = host_target()
        assert target
        self._library = library_for(target, dtype)
        self._most_threads = int(n_threads or available_threads())

    def __reduce__(self) -> tuple[Any, ...]:
        """The kernels' addresses mean nothing in another process."""
        return NativeBackend, (self._library.dtype, self._most_threads)

    def _require_precision(self, model: Model) -> None:
        if model.theta.dtype != self._library.dtype:
            raise ValueError(
                f"These kernels are for {self._library.dtype}, not {model.theta.dtype}."
            )

    def _go_through(self, plan: Plan, bindings: Bindings, n_rows: int, step_slots: float) -> None:
        """Run over all rows, coming back now and then to let Ctrl-C through."""
        run = Run(self._library, plan, flush_subnormals=False)
        run.bind({"n_rows": n_rows, **bindings})
        stretch = plan.batch * max(1, int(sharing.SLOTS_PER_RUN // step_slots))
        for first_row in range(0, n_rows, stretch):
            run.launch(first_row, min(first_row + stretch, n_rows), wake_helpers=True)
        run.dismiss()
        if run.saw_non_finite_input:
            raise NotFiniteError(self._library.dtype)

    def column_sums(self, inputs: Rows, weights: np.ndarray | None) -> ColumnSums:
        library, width, n_rows = self._library, inputs.width, inputs.n_rows
        split = sharing.survey_split(n_rows, width, self._most_threads)
        plan, stride = survey_plan(
            library, split, sources.kind_of(inputs), width, weights is not None
        )
        parts = np.tile(ColumnSums.of_nothing(stride), (split.batch // split.chunk, 1, 1))
        bindings = {"out": parts, **sources.bindings("x", inputs, library.dtype)}
        if weights is not None:
            bindings["weights"] = np.ascontiguousarray(weights.reshape(n_rows), np.float64)
        self._go_through(plan, bindings, n_rows, split.batch * width)
        return ColumnSums.combined(parts[..., :width])

    def read(self, model: Model, inputs: Rows, readout: str) -> list[np.ndarray]:
        library, architecture, n_rows = self._library, model.architecture, inputs.n_rows
        self._require_precision(model)
        require_width("X", inputs.width, architecture.n_inputs)
        split = sharing.reading_split(architecture, library.lanes, inputs, self._most_threads)
        plan, widths = reading_plan(library, architecture, split, sources.kind_of(inputs), readout)
        memory.require(n_rows * sum(widths) * library.dtype.itemsize, "The result")
        out = np.empty(n_rows * sum(widths), library.dtype)
        bindings = sources.bindings("x", inputs, library.dtype)
        if inputs.picks is not None:
            bindings["order"] = inputs.picks
        if inputs.is_csr and not np.isfinite(bindings["values"]).all():
            raise NotFiniteError(library.dtype)

        slots = sharing.forward_slots(architecture, library.lanes, split.batch)
        self._go_through(
            plan,
            {"theta": model.theta, "running": model.running, "out": out, **bindings},
            n_rows,
            slots,
        )
        results, start = [], 0
        for width in widths:
            results.append(out[start : start + n_rows * width].reshape(n_rows, width))
            start += n_rows * width
        return results

    def stepper(self, course: Course) -> NativeStepper:
        self._require_precision(course.model)
        return NativeStepper(self._library, course, self._most_threads)

    def updating(self, course: Course, gradient: np.ndarray) -> Updating:
        self._require_precision(course.model)
        return native_updating(self._library, course, gradient)
