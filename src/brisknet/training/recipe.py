"""The settings of one fit."""

import math
from dataclasses import dataclass

from brisknet.formulas.updates import Rule


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`rule` is None for L-BFGS.

    Training stops after more than `patience` epochs without a gain of `tolerance`: in the
    validation score with `early_stopping`, else in the loss. With `heeds_validation_loss`, a fall
    in that is a gain too, and settles ties. The loss is reported times `loss_factor`.
    """

    rule: Rule | None
    constants: tuple[float, ...]
    rate: float = 0.001
    schedule: str = "constant"
    power: float = 0.5
    alpha: float = 0.0
    batch_size: int
    epochs: int = 1
    shuffle: bool = True
    tolerance: float = 0.0
    patience: float = math.inf
    early_stopping: bool = False
    heeds_validation_loss: bool = False
    settles_statistics: bool = False
    decay: float = 0.0
    smoothing: float = 0.0
    stops_on_plateau: bool = True
    loss_factor: float = 1.0
    most_evaluations: int = 15_000
    warns_at_limit: bool = True
    uses_bfloat16: bool = False


def even_batch_size(n_rows: int, most: int) -> int:
    """The rows of a small last batch would count for more than the others."""
    return math.ceil(n_rows / math.ceil(n_rows / most))
