"""The data that a back end is given. The records check their arrays as they are made."""

import copy
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from brisknet import memory
from brisknet.formulas import augmentation

STORED_DTYPES = tuple(map(np.dtype, ("float64", "float32", "uint8")))


def accepted_dtypes(values: Any) -> tuple[np.dtype, ...]:
    """Other types are converted to the first, unless the array is one that must not be copied."""
    is_number = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    if is_number and values.itemsize <= 8 and not memory.may_copy(values):
        return (*STORED_DTYPES, values.dtype)
    return STORED_DTYPES


def least_precision(stored: np.dtype) -> np.dtype:
    """Values of this type are scaled in at least this one, and give results in it."""
    return STORED_DTYPES[stored in STORED_DTYPES[1:]]


class Scaling(NamedTuple):
    """Values become (value - shift) * factor, column by column."""

    shift: np.ndarray
    factor: np.ndarray

    def over(self, width: int, channels_first: bool) -> Scaling:
        """A scaling by channel, for each column of flattened grids."""
        spread: Any = np.repeat if channels_first else np.tile
        return Scaling(*(spread(each, width // len(each)) for each in self))


class Arrangement(NamedTuple):
    """How rows that are grids get rearranged as they are taken: channels last, shifted, flipped."""

    grid: tuple[int, ...]
    channels_first: bool = False
    shifts: bool = False
    flips: bool = False

    @property
    def reaches(self) -> tuple[int, ...]:
        return tuple(augmentation.reach(length) * self.shifts for length in self.grid)


class Rows:
    """A dense or CSR matrix, left where it lies. Each batch is scaled and cast as it is taken.

    Batches of CSR stay sparse if `may_stay_sparse`, and if nothing here would fill or move cells.
    """

    def __init__(
        self,
        values: Any,
        scaling: Scaling | None = None,
        arrangement: Arrangement | None = None,
        may_stay_sparse: bool = True,
    ) -> None:
        self.is_csr = sparse.issparse(values)
        if self.is_csr:
            values = as_csr(values)
        if values.dtype not in STORED_DTYPES and values.dtype not in accepted_dtypes(values):
            values = values.astype(np.uint8 if values.dtype == bool else np.float64)
        self.values: Any = values
        self.picks: np.ndarray | None = None
        self.n_rows, self.width = values.shape
        self.scaling = scaling
        self.arrangement = arrangement if arrangement and any(arrangement[1:]) else None
        self.is_sparse = (
            self.is_csr
            and may_stay_sparse
            and not (self.arrangement or (scaling and scaling.shift.any()))
        )
        if arrangement and self.width % math.prod(arrangement.grid):
            raise ValueError(f"These rows are not grids of shape {arrangement.grid}.")
        if scaling and not scaling.shift.shape == scaling.factor.shape == (self.width,):
            raise ValueError(f"The scaling is not for {self.width} columns.")

    def __getitem__(self, rows: np.ndarray | slice) -> Rows:
        """Some of the rows, for `Backend.read`. Dense ones are only noted, as `picks`."""
        twin = copy.copy(self)
        if self.picks is not None:
            twin.picks = np.ascontiguousarray(self.picks[rows])
        elif self.is_csr or isinstance(rows, slice):
            twin.values = self.values[rows]
        else:
            twin.picks = np.ascontiguousarray(rows, np.int64)
            require_within(twin.picks, self.n_rows)
        twin.n_rows = twin.values.shape[0] if twin.picks is None else len(twin.picks)
        return twin


def rounded_rows(n_rows: int) -> int:
    """Up by less than a quarter, so that what is set up for a few sizes serves them all."""
    step = (1 << n_rows.bit_length()) // 8 or 1
    return n_rows + -n_rows % step


def require_within(rows: np.ndarray, n_rows: int) -> None:
    """`rows` are int64. Read as unsigned, negative ones are too large as well."""
    unsigned = rows.view(np.uint64)
    if unsigned[unsigned.argmax()] >= n_rows:  # on a few rows, argmax is far quicker than max
        raise ValueError("The order names rows that the examples do not have.")


def as_csr(matrix: Any) -> Any:
    """Checked first, since SciPy's own conversions trust the indices and write where they say."""
    # Checking a second matrix over the same arrays leaves the caller's untouched.
    if matrix.format in ("csr", "csc", "bsr"):
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=True)
    elif matrix.format == "coo":
        matrix = type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    return matrix.tocsr()


@dataclass(frozen=True)
class Labels:
    """Class numbers, which stand for one-hot rows of `width` columns."""

    values: np.ndarray
    width: int

    def __post_init__(self) -> None:
        values = self.values.ravel()
        if values[values.argmin()] < 0 or values[values.argmax()] >= self.width:
            raise ValueError(f"Labels must be from 0 to {self.width - 1}.")
        object.__setattr__(self, "values", np.ascontiguousarray(values, np.int32))

    @property
    def n_rows(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Examples:
    """`weights` multiply each row's loss."""

    inputs: Rows
    targets: Rows | Labels
    weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        assert self.inputs.picks is None
        n_rows = self.inputs.n_rows
        if self.targets.n_rows != n_rows:
            raise ValueError(f"X has {n_rows} rows, but y has {self.targets.n_rows}.")
        if self.weights is not None and self.weights.shape != (n_rows,):
            raise ValueError(
                f"X has {n_rows} rows, but the weights' shape is {self.weights.shape}."
            )
