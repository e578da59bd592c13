"""Taking a batch from the data, and its loss."""

from typing import Any

import numpy as np
from scipy import sparse

from brisknet.backends.array.arrays import NUMPY, Arrays
from brisknet.backends.array.draws import Draws
from brisknet.backends.contract import Objective
from brisknet.backends.rows import Arrangement, Labels, Rows
from brisknet.formulas import augmentation
from brisknet.formulas.losses import LOSSES
from brisknet.formulas.namespace import Namespace
from brisknet.layers.operations import Tensor


def stored_rows(source: Rows | Labels, rows: np.ndarray | slice) -> Any:
    """Some rows, on the host. Those that stay sparse are scaled here."""
    if isinstance(source, Labels):
        return source.values[rows]
    batch = source.values[rows if source.picks is None else source.picks[rows]]
    if source.is_sparse:
        return batch @ sparse.diags_array(source.scaling.factor) if source.scaling else batch
    return batch.toarray() if source.is_csr else batch


def prepared(
    arrays: Arrays, source: Rows | Labels, batch: Tensor, dtype: np.dtype, draws: Draws
) -> Tensor:
    """Stored rows, as the network sees them."""
    if isinstance(source, Labels):
        batch = batch[:, None] == arrays.constant(np.arange(source.width), np.int32)
    elif not source.is_sparse:
        if source.scaling:
            shift, factor = (arrays.constant(each, np.float64) for each in source.scaling)
            batch = (batch - shift) * factor
        if source.arrangement:
            batch = _arranged(arrays, batch, source.arrangement, draws)
    return arrays.cast(batch, dtype)


def take(source: Rows | Labels, rows: np.ndarray | slice, dtype: np.dtype) -> Tensor:
    return prepared(NUMPY, source, stored_rows(source, rows), dtype, Draws(NUMPY))


def _arranged(arrays: Arrays, batch: Tensor, arrangement: Arrangement, draws: Draws) -> Tensor:
    grid, n_rows = arrangement.grid, len(batch)
    keys = draws.row_keys(augmentation.STREAM, n_rows)
    is_flipped = augmentation.flip_draw(keys, draws.words(augmentation.FLIP_DRAW)) > 0
    if arrangement.channels_first:
        batch = batch.reshape(n_rows, -1, np.prod(grid)).swapaxes(1, 2)
    batch = batch.reshape(n_rows, *grid, -1)
    for axis, (length, reach) in enumerate(zip(grid, arrangement.reaches, strict=True)):
        shifts = augmentation.shift_draw(keys, draws.words(axis), 2 * reach + 1)
        index = augmentation.source_index(
            arrays.xp, arrays.constant(np.arange(length), np.int64), length,
            arrays.cast(shifts, np.int64) - reach,
            is_flipped & (arrangement.flips and axis == len(grid) - 1),
        )  # fmt: skip
        along = (length if each == axis else 1 for each in range(len(grid) + 1))
        batch = arrays.take_along_axis(batch, index.reshape(n_rows, *along), axis + 1)
    return batch.reshape(n_rows, -1)


def loss_terms(
    objective: Objective, z: Tensor, y: Tensor, dtype: np.dtype, arrays: Arrays = NUMPY
) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its derivative by z."""
    setting, gain = (arrays.constant(each, dtype) for each in (objective.setting, objective.gain))
    if objective.loss == "softmax_log_loss":
        z = arrays.log_softmax(z)
    kept, spread = map(float, objective.blend(z.shape[1]))

    def formula(xp: Namespace, z: Tensor, y: Tensor, setting: Tensor, gain: Tensor) -> list[Tensor]:
        y = y * kept + spread if objective.smoothing else y
        return [gain * each for each in LOSSES[objective.loss](xp, z, y, setting)]

    cost, dz = arrays.elementwise(formula, z, y, setting, gain)
    return cost.sum(axis=1), dz
