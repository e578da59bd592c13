"""Rows that stay where they are: in memory, on disk, or with other ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from brisknet.backends.array.batches import stored_rows
from brisknet.backends.rows import Rows
from brisknet.training.ranks import ALONE, Ranks


@dataclass(frozen=True)
class Shards:
    """Rows are numbered through all the ranks in turn. Those of rank r stop at `ends[r]`."""

    ranks: Ranks
    ends: tuple[int, ...]

    @classmethod
    def of(cls, n_rows: int, ranks: Ranks = ALONE) -> Shards:
        return cls(ranks, tuple(np.cumsum(ranks.gather(n_rows)).tolist()))

    @property
    def ours(self) -> slice:
        return slice((0, *self.ends)[self.ranks.rank], self.ends[self.ranks.rank])

    def owners(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, rows, side="right")

    def joined(self, name: str, values: np.ndarray | None) -> Any:
        """All the ranks' values for their rows."""
        if self.ranks.count == 1:
            return values
        kind = None
        if values is not None:
            is_text = values.dtype.kind in "US" or isinstance(values.flat[0], str)
            kind = f"{'text' if is_text else 'numbers'} of shape {('rows', *values.shape[1:])}"
        self.ranks.require_alike({name: kind})
        parts: list[Any] = self.ranks.gather(values)
        return None if values is None else np.concatenate(parts)

    def interleaved(self, rows: np.ndarray) -> np.ndarray:
        """Each rank's rows in the same order, spread evenly, so that all share in every batch."""
        owners, progress = self.owners(rows), np.empty(len(rows))
        for rank, count in enumerate(np.bincount(owners).tolist()):
            progress[owners == rank] = np.arange(count) / max(count, 1)
        return np.asarray(rows[np.lexsort((owners, progress))])


@dataclass(frozen=True)
class Selection:
    """Some numbered `rows`, of which `inputs` has this rank's shard. Ranks read them together.

    Scorers are given one where a copy is out of the question. Our estimators take it as it is,
    and to anything else it becomes an array of `shape`.
    """

    inputs: Rows
    shards: Shards
    rows: np.ndarray
    example_shape: tuple[int, ...] = (-1,)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.example_shape)

    def read(self, find: Callable[[Rows], np.ndarray], part: slice = slice(None)) -> np.ndarray:
        """What `find` gives for each row of a part."""
        rows, shards = self.rows[part], self.shards
        if shards.ranks.count == 1:
            return find(self.inputs[rows])
        owners = shards.owners(rows)
        ours = rows[owners == shards.ranks.rank] - shards.ours.start
        parts = shards.ranks.gather(find(self.inputs[ours]) if len(ours) else None)
        by_rank = np.concatenate([each for each in parts if each is not None])
        found = np.empty_like(by_rank)
        found[np.argsort(owners, kind="stable")] = by_rank
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        def dense(rows: Rows) -> np.ndarray:
            return np.asarray(
                rows.values.toarray() if rows.is_csr else stored_rows(rows, slice(None))
            )

        return np.asarray(self.read(dense).reshape(self.shape), dtype)
