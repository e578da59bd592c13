"""What a back end is given and what it offers. The records check their arrays as they are made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from brisknet import memory
from brisknet.architecture import Architecture, architecture_of
from brisknet.backends.rows import STORED_DTYPES, Examples, Rows
from brisknet.formulas.updates import Rule

CACHE_LINE = 64
_DESCRIPTION = ("layers", "input_shape", "n_outputs")


def padded_zeros(size: int, dtype: np.dtype) -> np.ndarray:
    """An aligned vector with room behind it, since kernels read whole vectors."""
    n_bytes = size * dtype.itemsize
    block = np.zeros(n_bytes + 2 * CACHE_LINE, np.uint8)
    start = -block.ctypes.data % CACHE_LINE
    return block[start : start + n_bytes].view(dtype)


def aligned_rows(n_rows: int, like: np.ndarray) -> np.ndarray:
    """Zeros, in rows that each start a cache line."""
    stride = -(-like.nbytes // CACHE_LINE) * CACHE_LINE // like.itemsize
    return padded_zeros(n_rows * stride, like.dtype).reshape(n_rows, stride)[:, : like.size]


def padded_copy(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    copy = padded_zeros(len(values), dtype)
    copy[:] = values
    return copy


class Model:
    """An architecture and its numbers, which can be edited but never replaced.

    `state` is `theta`, then the `running` means and variances of batch normalisation.
    """

    def __init__(self, architecture: Architecture, dtype: np.dtype) -> None:
        memory.require(
            architecture.size * dtype.itemsize, f"A network of {architecture.size:,} parameters"
        )
        self.architecture = architecture
        self._state = padded_zeros(architecture.size + architecture.n_running, dtype)
        self._theta = self._state[: architecture.size]

    @property
    def state(self) -> np.ndarray:
        return self._state

    @property
    def theta(self) -> np.ndarray:
        return self._theta

    @property
    def running(self) -> np.ndarray:
        return self._state[self.architecture.size :]

    def copy(self, dtype: np.dtype | None = None) -> Model:
        twin = Model(self.architecture, self.theta.dtype if dtype is None else dtype)
        twin.state[:] = self.state
        return twin

    def __getstate__(self) -> dict[str, Any]:
        described = {name: getattr(self.architecture, name) for name in _DESCRIPTION}
        return {**described, "theta": self.theta, "running": self.running}

    def __setstate__(self, state: dict[str, Any]) -> None:
        architecture = architecture_of(*(state[name] for name in _DESCRIPTION))
        theta, running = state["theta"], state["running"]
        expected = ((architecture.size,), (architecture.n_running,))
        if (theta.shape, running.shape) != expected or theta.dtype not in STORED_DTYPES[:2]:
            raise ValueError(f"{architecture.size} parameters were expected; got {theta.shape}.")
        # A loaded array has no padding, and may be a read-only map.
        Model.__init__(self, architecture, theta.dtype)
        self.theta[:], self.running[:] = theta, running


@dataclass(frozen=True)
class Objective:
    """A loss from `formulas.losses`. Its `setting` and a `gain` on it may differ by output."""

    loss: str
    setting: float | np.ndarray = np.inf
    gain: float | np.ndarray = 1.0
    smoothing: float = 0.0

    def blend(self, n_outputs: int) -> tuple[float, float]:
        """Label smoothing makes targets y * kept + spread."""
        n_classes = n_outputs if self.loss == "softmax_log_loss" else 2
        return 1.0 - self.smoothing, self.smoothing / n_classes


@dataclass(frozen=True)
class Update:
    """`moments` has one row like theta for each moment of the rule, and is changed in place.

    The L2 penalty is `alpha` over the batch's rows. Neither it nor `decay` touches biases.
    """

    rule: Rule
    moments: np.ndarray
    constants: tuple[float, ...] = ()
    alpha: float = 0.0
    decay: float = 0.0


@dataclass
class Share:
    """This process's part in a batch that several take together, one step per run.

    The whole batch has `n_rows` now, and `batch_size` when full. Its row `places[i]` is row i
    here. `add_up` sums an array over the processes, once in each pass of a batch normalisation.
    """

    batch_size: int
    places: np.ndarray
    add_up: Callable[[np.ndarray], np.ndarray]
    n_rows: int = 0


@dataclass(frozen=True)
class Course:
    """Everything that stays fixed over a run of steps. `seed` keys the dropout.

    With `uses_bfloat16`, products may round their factors to that type.
    """

    model: Model
    examples: Examples
    objective: Objective
    update: Update
    batch_size: int
    training: bool = True
    seed: int = 0
    uses_bfloat16: bool = False
    share: Share | None = None

    def __post_init__(self) -> None:
        architecture, theta, update = self.model.architecture, self.model.theta, self.update
        require_width("X", self.examples.inputs.width, architecture.n_inputs)
        require_width("y", self.examples.targets.width, architecture.n_outputs)
        moments = update.moments
        if (
            (moments.shape, moments.dtype) != ((update.rule.n_moments, theta.size), theta.dtype)
            or not all(each.flags.carray for each in moments)
            or len(update.constants) != update.rule.n_constants
        ):
            raise ValueError("The optimiser's state does not fit this network.")


def require_width(name: str, width: int, expected: int) -> None:
    if width != expected:
        raise ValueError(f"{name} has {width} values per row, but the network has {expected}.")


class Totals(NamedTuple):
    """The loss summed over rows, and the squared weights summed over steps."""

    loss: float
    squared_weights: float


class Stepper(Protocol):
    steps_per_run: int
    """The most steps that `run` takes at once: few enough that Ctrl-C is answered promptly."""

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        """Take one step per batch of the rows in `order`. `first_step` steps came before."""


type Updating = Callable[[float, int, int], float]
"""Applies a gradient, given the rate, the steps before and the batch's rows. Gives the sum of
the squared weights as they were."""


class ColumnSums(NamedTuple):
    """By column, over the rows that have any weight. The last two are weighted sums."""

    lowest: np.ndarray
    highest: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @staticmethod
    def of_nothing(width: int) -> np.ndarray:
        return np.repeat([[np.inf], [-np.inf], [0], [0]], width, axis=1)

    @classmethod
    def combined(cls, parts: np.ndarray) -> ColumnSums:
        """From an array of shape (parts, 4, columns)."""
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(parts[:, 0].min(axis=0), parts[:, 1].max(axis=0), *parts[:, 2:].sum(axis=0))


class NotFiniteError(ValueError):
    def __init__(self, dtype: np.dtype) -> None:
        super().__init__(f"Input X contains NaN, infinity or a value too large for {dtype}.")


type Reader = Callable[[np.ndarray], np.ndarray]
"""A `read` of one matrix, for arrays of one width and dtype, in one thread at a time."""


class Backend(Protocol):
    @property
    def has_bfloat16(self) -> bool: ...

    def shuffle(self, order: np.ndarray, random: np.random.RandomState) -> None:
        """Exactly as `random.shuffle` does."""

    def reader(self, model: Model, inputs: Rows, readout: str) -> Reader:
        """For dense arrays like `inputs`, whose values do not matter, of at most as many rows."""

    def read(self, model: Model, inputs: Rows, readout: str) -> list[np.ndarray]:
        """The matrices of `Architecture.read`. Raises NotFiniteError for NaN or infinite input."""

    def column_sums(self, inputs: Rows, weights: np.ndarray | None) -> ColumnSums:
        """Raises NotFiniteError for NaN or infinite input."""

    def stepper(self, course: Course) -> Stepper: ...

    def updating(self, course: Course, gradient: np.ndarray) -> Updating:
        """For a gradient that is found elsewhere, and written to this padded vector."""
