"""A window's geometry as tables of offsets."""

import math

import numpy as np

from brisknet.backends.native.planning.graph import Graph
from brisknet.layers.window import Shape, Window


def strides_of(grid: Shape, channels: int) -> list[int]:
    return [math.prod(grid[axis + 1 :]) * channels for axis in range(len(grid))]


def lattice(counts: Shape, steps: list[int]) -> np.ndarray:
    """The offsets of a grid of points, in row-major order."""
    offsets = np.zeros(1, np.int64)
    for count, step in zip(counts, steps, strict=True):
        offsets = (offsets[:, None] + np.arange(count) * step).ravel()
    return offsets


def links(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of a position and a grid cell that it covers, by position and then by tap."""
    cells, is_inside = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
    for axis, length in enumerate(window.grid):
        starts = np.arange(window.out[axis]) * window.stride[axis] - window.before[axis]
        along = (starts[:, None] + np.arange(window.size[axis]) * window.dilation[axis])[:, None]
        shape = (len(cells) * len(starts), -1)
        cells = (cells[:, None, :, None] * length + along).reshape(shape)
        is_inside = (is_inside[:, None, :, None] & (along >= 0) & (along < length)).reshape(shape)
    return np.nonzero(is_inside)[0], cells[is_inside]


def cell_lists(
    graph: Graph,
    n_cells: int,
    cells: np.ndarray,
    sources: np.ndarray,
    shares: np.ndarray | None = None,
) -> dict[str, int]:
    """The arguments by which the pooling kernels find each cell's sources, and their shares."""
    order, constant = np.argsort(cells, kind="stable"), graph.writer.constant
    starts = np.concatenate([[0], np.cumsum(np.bincount(cells, minlength=n_cells))])
    arguments = {"cells": n_cells, "starts": constant(starts), "sources": constant(sources[order])}
    if shares is not None:
        arguments["shares"] = constant(shares[order].astype(graph.dtype))
    return arguments


def group_for(graph: Graph, n_positions: int, least_positions: int = 128) -> int:
    """How many rows to take at once: few, to stay in cache, but enough positions for a product."""
    group = 1
    while group * n_positions < least_positions:
        group *= 4
    return min(group, graph.chunk)
