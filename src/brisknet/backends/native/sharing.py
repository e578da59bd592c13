"""How many threads a piece of work is worth, and how a batch is cut up between them."""

import math
from typing import NamedTuple

from brisknet.architecture import Architecture
from brisknet.backends.rows import Rows, rounded_rows

MOST_THREADS = 1024
MOST_CHUNK_ROWS = 256
LEAST_CHUNK_ROWS = 16
GRID_CHUNKS, MOST_GRID_CHUNKS = 8, 64
MOST_CHUNK_VALUES = 2**20  # of one layer's output, in prediction
LEAST_FIXED_CHUNK_ROWS, LEAST_THIN_CHUNK_ROWS = 64, 32
MOST_SLOTS_IN_A_FIXED_CHUNK = 500_000  # more would be worth more threads than there are chunks
# Work is counted in slots, each of which is one vector multiply-add.
SLOTS_PER_SECOND = 8e9
SLOTS_WORTH_A_THREAD = 25_000
THREADS_AT_LEAST_COST = 4
SLOTS_PER_CHUNK, CHUNK_SLOTS_PER_VECTOR, SHARE_SPENT_ON_CHUNKS = 5000, 30, 0.02
SLOTS_WORTH_WAKING = 1_500_000
SLOTS_OF_A_LONG_STEP = 4_000_000
SLOTS_PER_RUN = 500_000_000
VALUES_PER_RUN = 2**23  # of input, which may all have to be fetched from disk first
SLOTS_PER_ROW = 100
SLOTS_PER_UPDATE = 24  # of one vector of theta
READING_CHUNKS_PER_THREAD = 4
SURVEY_CHUNKS = 4
VALUES_PER_SURVEY_CHUNK = 2**17


class Split(NamedTuple):
    """Each step takes `batch` rows, and each task `chunk` of them.

    With `has_fixed_chunks`, those do not depend on the threads, so they may make partial sums.
    """

    batch: int
    chunk: int
    threads: int
    has_fixed_chunks: bool = False


def forward_slots(architecture: Architecture, lanes: int, rows: int) -> float:
    return rows * (architecture.multiply_adds / lanes + SLOTS_PER_ROW)


def step_slots(architecture: Architecture, lanes: int, rows: int) -> float:
    return (
        3 * forward_slots(architecture, lanes, rows) + SLOTS_PER_UPDATE * architecture.size / lanes
    )


def even_chunk(rows: int, threads: int) -> int:
    """Each chunk reads all the weights, so many threads do not get one each if it would be thin."""
    takers = min(threads, max(rows // LEAST_CHUNK_ROWS, 2))
    rounds = -(-rows // (takers * MOST_CHUNK_ROWS))
    return -(-rows // (takers * rounds))


def threads_worth(slots: float, slots_per_thread: int, most_threads: int) -> int:
    """A phase's end costs each thread a look at all the others, so many need more work each."""
    shares = slots / slots_per_thread
    return max(1, int(min(most_threads, shares, math.sqrt(THREADS_AT_LEAST_COST * shares))))


def _grid_chunks(architecture: Architecture, lanes: int, batch: int) -> int:
    """More chunks feed more cores, but each has a pass over the weights and a partial gradient."""
    per_chunk = SLOTS_PER_CHUNK + CHUNK_SLOTS_PER_VECTOR * architecture.size / lanes
    affordable = SHARE_SPENT_ON_CHUNKS * step_slots(architecture, lanes, batch) / per_chunk
    return min(max(1 << max(int(affordable).bit_length() - 1, 0), GRID_CHUNKS), MOST_GRID_CHUNKS)


def _dense_chunks(architecture: Architecture, lanes: int, batch: int) -> int:
    """How many chunks make partial gradients, or 0 if threads had better share activations."""
    usual = max(2, 2 * (batch // (2 * LEAST_FIXED_CHUNK_ROWS)))
    needed = 2 * math.ceil(step_slots(architecture, lanes, batch) / MOST_SLOTS_IN_A_FIXED_CHUNK / 2)
    n_chunks = max(usual, needed)
    activations = 2 * batch * sum(each.outputs for each in architecture.parameters)
    pays = needed <= usual or n_chunks * architecture.size < activations
    return n_chunks if pays and batch >= n_chunks * LEAST_THIN_CHUNK_ROWS else 0


def training_split(architecture: Architecture, lanes: int, batch: int, threads: int) -> Split:
    if architecture.sums_over_batch:
        least_rows = 1 if architecture.has_grids else LEAST_FIXED_CHUNK_ROWS
        n_chunks = max(
            min(_grid_chunks(architecture, lanes, batch), batch // least_rows),
            2 * -(-batch // (2 * MOST_CHUNK_ROWS)),
        )
    else:
        n_chunks = _dense_chunks(architecture, lanes, batch)
    if n_chunks:
        return Split(batch, -(-batch // n_chunks), min(threads, n_chunks), has_fixed_chunks=True)
    return Split(batch, even_chunk(batch, threads), threads)


def survey_split(n_rows: int, width: int, most_threads: int) -> Split:
    """Each chunk has sums of its own, so the chunks do not depend on the number of threads."""
    chunk = max(VALUES_PER_SURVEY_CHUNK // width, 1)
    is_long = n_rows >= SURVEY_CHUNKS * chunk
    n_chunks = SURVEY_CHUNKS if is_long else 1
    return Split(n_chunks * chunk, chunk, min(most_threads, n_chunks))


def reading_split(architecture: Architecture, inputs: Rows, threads: int) -> Split:
    """A power of two serves most numbers of rows, but may leave the last thread little to do."""
    rows = 1 << (inputs.n_rows - 1).bit_length()
    if threads > 1 and not architecture.has_grids:
        rows = rounded_rows(inputs.n_rows)
    # A convolution's method, and so its rounding, follows the chunk: threads must not change that.
    chunk = min(
        -(-rows // GRID_CHUNKS) if architecture.has_grids else even_chunk(rows, threads),
        MOST_CHUNK_ROWS,
        architecture.rows_within(MOST_CHUNK_VALUES, inputs.is_sparse),
    )
    return Split(min(rows, threads * READING_CHUNKS_PER_THREAD * chunk), chunk, threads)
