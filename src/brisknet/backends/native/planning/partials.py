"""Sums over the batch that each chunk makes for its own rows, to be added up in a fixed order."""

from brisknet.backends.contract import CACHE_LINE
from brisknet.backends.native.kernels import layout
from brisknet.backends.native.planning.graph import Graph, Region, round_up
from brisknet.backends.native.planning.program import CHUNKS, TASK, Affine, Size


class Partials:
    """`size` values per chunk. `here` is the running task's own."""

    def __init__(self, graph: Graph, size: int) -> None:
        self._graph = graph
        self.size = round_up(size, CACHE_LINE // graph.item)
        n_bytes = self.size * graph.item
        self.base = graph.shared(graph.n_chunks * n_bytes)
        self.here = self.base + TASK.number * n_bytes
        self.region = Region(self.here, n_bytes, n_bytes)
        self.clear = graph.clearing(self.here, self.size)

    def add_up(
        self,
        out: Affine,
        first: Size,
        count: Size,
        rows: int = 1,
        strides: tuple[int, int] = (0, 0),
    ) -> None:
        """Emit the sum over chunks of some of the values. `strides` are here and in `out`."""
        self._graph.writer.call(
            layout.add_matrices, source=self.base + first * self._graph.item, source_row=strides[0],
            source_matrix=self.size, matrices=CHUNKS, out=out, out_row=strides[1], rows=rows,
            columns=count,
        )  # fmt: skip
