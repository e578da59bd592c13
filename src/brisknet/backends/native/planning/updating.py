"""The last phase of a step: tasks that each find the gradient of part of theta, and apply it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from brisknet.backends.contract import CACHE_LINE
from brisknet.backends.native.kernels.update import UPDATE
from brisknet.backends.native.planning.graph import Graph, Job, Region, ceil_div, round_up
from brisknet.backends.native.planning.program import BATCH, STEP, Affine, Piece, Size
from brisknet.backends.native.sharing import SLOTS_PER_UPDATE
from brisknet.formulas.updates import Rule
from brisknet.layers.operations import Parameters

CACHED_BYTES = 8 * 2**20  # from any cache, the hardware fetches a stretch well enough by itself
VALUES_PER_UPDATE = 4096


class Apply(Protocol):
    def __call__(
        self, position: Size, gradient: Affine, count: Size, width: int = 0, gap: int = 0
    ) -> None:
        """Update `count` values of theta. The gradient may skip a `gap` after each `width`."""


class Updater:
    def __init__(self, graph: Graph, rule: Rule, theta_size: int) -> None:
        self._graph, self._rule, self.theta_size = graph, rule, theta_size

    def _moments(self, position: Size) -> Affine:
        return self._graph.named("moments") + position * self._graph.item

    def fetching(
        self, position: Size, count: Size, most: int, is_contended: bool
    ) -> AbstractContextManager[None]:
        """Products emitted inside fetch this stretch of theta if other threads have read it, and
        with its moments if they lie in main memory.
        """
        graph, item = self._graph, self._graph.item
        is_far = self.theta_size * item * (1 + self._rule.n_moments) > CACHED_BYTES
        starts = [graph.theta(position)] if is_far or is_contended else []
        for moment in range(self._rule.n_moments if is_far else 0):
            starts.append(self._moments(position) + graph.named("moment_bytes") * moment)
        return graph.wishing([Region(start, count * item, most * item) for start in starts], is_far)

    @contextmanager
    def tasks(
        self, total: int, size: int, cost: float, regularised: bool
    ) -> Iterator[tuple[Piece, Apply]]:
        graph = self._graph
        named = graph.named
        totals = graph.totals(ceil_div(total, size))
        with graph.writer.tasks(total, size, cost) as task:

            def apply(
                position: Size, gradient: Affine, count: Size, width: int = 0, gap: int = 0
            ) -> None:
                graph.writer.call(
                    UPDATE[self._rule.name],
                    theta=graph.theta(position),
                    moments=self._moments(position),
                    moment_bytes=named("moment_bytes"),
                    gradient=gradient,
                    width=width,
                    gap=gap,
                    count=count,
                    rate=named("rates") + STEP * 8,
                    step_number=named("first_step") + STEP + 1,
                    constants=named("constants"),
                    regularised=regularised,
                    alpha=named("alpha"),
                    decay=named("decay"),
                    batch=BATCH,
                    squared_weights=totals + task.number * CACHE_LINE,
                )

            yield task, apply

    def add_jobs(
        self, parameters: Parameters, find: Callable[[int, Piece], Affine], slots: float = 0
    ) -> None:
        """For a gradient laid out like theta. `find(first, task)` emits any work that a task's
        part of it needs, at `slots` per vector, and gives its address. `first` is in theta.
        """
        graph = self._graph

        def update(part: slice, regularised: bool) -> None:
            total = part.stop - part.start
            size = round_up(ceil_div(total, ceil_div(total, VALUES_PER_UPDATE)), graph.lanes)
            cost = total / graph.lanes * (SLOTS_PER_UPDATE + slots)
            with self.tasks(total, size, cost, regularised) as (task, apply):
                apply(task.start + part.start, find(part.start, task), task.size)

        graph.last.append(Job(lambda: update(parameters.weights, parameters.is_regularised)))
        if parameters.has_biases:
            graph.last.append(Job(lambda: update(parameters.biases, False)))
