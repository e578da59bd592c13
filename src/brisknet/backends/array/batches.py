"""Taking a batch from the data, and its loss."""

import numpy as np
from scipy import sparse, special

from brisknet.backends.array.namespace import xp
from brisknet.backends.array.operations import row_keys
from brisknet.backends.contract import Arrangement, Labels, Objective, Rows
from brisknet.formulas import augmentation
from brisknet.formulas.losses import LOSSES
from brisknet.layers.operations import Tensor


def take(
    source: Rows | Labels, rows: np.ndarray | slice, dtype: np.dtype, seed: int = 0, step: int = 0
) -> Tensor:
    """Some rows, as the network sees them. `seed` and `step` key any shifts and flips."""
    batch = source.values[rows]
    if isinstance(source, Labels):
        return (batch[:, None] == np.arange(source.width)).astype(dtype)
    if source.scaling and source.is_sparse:
        batch = batch @ sparse.diags_array(source.scaling.factor)
    elif source.scaling:
        batch = (batch - source.scaling.shift) * source.scaling.factor
    if source.arrangement:
        keys = row_keys(seed, augmentation.STREAM, step, len(batch))
        batch = _arranged(batch, source.arrangement, keys)
    return batch.astype(dtype, copy=False)


def _arranged(batch: np.ndarray, arrangement: Arrangement, keys: np.ndarray) -> np.ndarray:
    grid, draws = arrangement.grid, np.arange(augmentation.FLIP_DRAW + 1, dtype=np.uint32)[:, None]
    if arrangement.channels_first:
        batch = np.moveaxis(batch.reshape(len(batch), -1, *grid), 1, -1)
    batch = batch.reshape(len(batch), *grid, -1)
    for axis, (length, reach) in enumerate(zip(grid, arrangement.reaches, strict=True)):
        shifts = augmentation.shift_draw(keys, draws[axis], 2 * reach + 1).astype(int) - reach
        may_flip = arrangement.flips and axis == len(grid) - 1
        flips = may_flip & (augmentation.flip_draw(keys, draws[augmentation.FLIP_DRAW]) > 0)
        index = augmentation.source_index(
            xp, np.arange(length), length, shifts[:, None], flips[:, None]
        )
        others = [each for each in range(1, batch.ndim) if each != axis + 1]
        batch = np.take_along_axis(batch, np.expand_dims(index, others), axis + 1)
    return batch.reshape(len(batch), -1)


def loss_terms(objective: Objective, z: np.ndarray, y: np.ndarray) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its derivative by z."""
    setting, gain = (np.asarray(each, z.dtype) for each in (objective.setting, objective.gain))
    if objective.loss == "softmax_log_loss":
        z = special.log_softmax(z, axis=1)
    kept, spread = objective.blend(z.shape[1])
    cost, dz = LOSSES[objective.loss](xp, z, y * kept + spread, setting)
    return (gain * cost).sum(axis=1), gain * dz
