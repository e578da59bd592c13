"""How many threads a piece of work is worth, and how a batch is cut up between them."""

from typing import NamedTuple

from brisknet.architecture import Architecture

MOST_CHUNK_ROWS = 256
# In multiply-add slots, of which a core has about 8,000 a microsecond.
SLOTS_WORTH_A_THREAD = 40_000
SLOTS_WORTH_WAKING = 1_500_000
SLOTS_PER_RUN = 500_000_000
SLOTS_PER_ROW = 100
SLOTS_PER_UPDATE = 24  # of one vector of theta
READING_CHUNKS_PER_THREAD = 4


class Split(NamedTuple):
    """Each step takes `batch` rows, and each task `chunk` of them."""

    batch: int
    chunk: int
    threads: int


def forward_slots(architecture: Architecture, lanes: int, rows: int) -> float:
    return rows * (architecture.multiply_adds / lanes + SLOTS_PER_ROW)


def step_slots(architecture: Architecture, lanes: int, rows: int) -> float:
    return 3 * forward_slots(architecture, lanes, rows) + SLOTS_PER_UPDATE * architecture.size / lanes


def _even_chunk(rows: int, threads: int) -> int:
    rounds = -(-rows // (threads * MOST_CHUNK_ROWS))
    return -(-rows // (threads * rounds))


def training_split(architecture: Architecture, lanes: int, batch: int, most_threads: int) -> Split:
    worth = int(step_slots(architecture, lanes, batch) // SLOTS_WORTH_A_THREAD)
    threads = max(1, min(most_threads, worth))
    return Split(batch, _even_chunk(batch, threads), threads)


def reading_split(architecture: Architecture, lanes: int, n_rows: int, most_threads: int) -> Split:
    """Rounded to powers of two, so that a few plans serve every number of rows."""
    rows = 1 << (n_rows - 1).bit_length()
    worth = int(forward_slots(architecture, lanes, rows) // SLOTS_WORTH_WAKING)
    threads = max(1, min(most_threads, worth, rows))
    batch = min(rows, threads * READING_CHUNKS_PER_THREAD * MOST_CHUNK_ROWS)
    return Split(batch, _even_chunk(batch, threads), threads)
