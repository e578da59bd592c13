"""Estimators for any stack of layers: images, signals, volumes or flat rows."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from brisknet.checks import FRACTION, one_of
from brisknet.estimators import parameters
from brisknet.estimators.stack import AUTO, Stack
from brisknet.estimators.tasks import Classifier, Regressor
from brisknet.layers import Layer

_LAYERS = """\
layers : sequence of layers, optional
        The hidden layers, from `brisknet.layers`; the output layer is added for you. None chooses
        a network from the data's shape and size, and [] is a linear model."""
_SHARED_PARAMETERS = """\
max_iter, batch_size, learning_rate_init : number or "auto"
        Epochs, rows per step, and the highest learning rate. "auto" follows the data's size.
    learning_rate : str, default="auto"
        "one_cycle" (which "auto" is), "cosine" or "exponential", all of which `partial_fit` holds
        constant; or "constant", "invscaling" or "adaptive".
    weight_decay : float or "auto"
        Decoupled from the gradient, as in AdamW. "auto" is 0 for your own layers.
    augment : "auto", None, "shift", "flip" or a sequence of those two
        Random shifts by up to 1/14 of each axis, and mirroring of the last one. "auto" shifts
        if the layers were chosen for you, unless signals are aligned, and never flips.
    input_shape : tuple of int, optional
        Reshapes 2-D input. Other input must match it.
    channels_first : bool, default=False
        Whether each example's first axis, not its last, holds the channels.
    grid_rank : {None, 1, 2, 3}
        Signals, images or volumes, where the shape leaves that open.
    scale : "auto" or bool, default="auto"
        Standardise each channel; with "auto" and your own layers, only if one is badly scaled.
    early_stopping : bool, default=False
        Without it, exactly `max_iter` epochs run on all the rows.
    precision : {None, "float32", "float64", "bfloat16"}
        None is float32.
    solver, alpha, momentum, nesterovs_momentum, beta_1, beta_2, epsilon, power_t, shuffle
        As for the MLP estimators, except that `alpha` is 0.
    tol, n_iter_no_change, validation_fraction, scoring, warm_start, random_state, verbose
        As for the MLP estimators.
    n_threads, backend, device, checkpoint, comm
        As for the MLP estimators.

    Attributes
    ----------
    network_ : brisknet.Network
    history_ : dict of list
        By epoch: loss, learning_rate, seconds, and with validation val_loss and val_score.
    loss_, loss_curve_, validation_scores_, best_validation_score_, n_iter_, n_features_in_
        As for the MLP estimators.
"""


@dataclass(eq=False, repr=False)
class NetClassifier(Classifier, Stack):
    __doc__ = f"""A network for binary, multiclass and multilabel data of any shape.

    Parameters
    ----------
    {_LAYERS}
    class_weight : dict or "balanced", optional
    label_smoothing : float or "auto"
        The share of each target that is spread over all classes. "auto" is 0 for your own layers.
    {_SHARED_PARAMETERS}"""

    _ALLOWED: ClassVar = (
        Stack._ALLOWED | parameters.CLASSIFYING | {"label_smoothing": AUTO | FRACTION}
    )

    layers: Sequence[Layer] | None = None
    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None
    label_smoothing: float | str = "auto"


@dataclass(eq=False, repr=False)
class NetRegressor(Regressor, Stack):
    __doc__ = f"""A network for one or several numeric targets, from data of any shape.

    Parameters
    ----------
    {_LAYERS}
    loss, huber_delta, quantile
        As for `MLPRegressor`.
    output_activation : {{None, "logistic"}}
        "logistic" is for targets in [0, 1], with the squared error.
    {_SHARED_PARAMETERS}"""

    _ALLOWED: ClassVar = (
        Stack._ALLOWED
        | parameters.REGRESSING
        | {"output_activation": one_of(None, "identity", "logistic", "sigmoid")}
    )

    layers: Sequence[Layer] | None = None
    _: KW_ONLY
    loss: str = "squared_error"
    huber_delta: float = 1.0
    quantile: float = 0.5
    output_activation: str | None = None

    def _output(self) -> tuple[str, str | None]:
        if self.output_activation in (None, "identity"):
            return super()._output()
        if self.loss != "squared_error":
            raise ValueError(
                f'output_activation="logistic" needs loss="squared_error", not {self.loss!r}.'
            )
        return self.loss, "logistic"
