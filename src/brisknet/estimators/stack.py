"""What the two Net estimators share: any stack of layers, on rows or on grids."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.utils import check_array

from brisknet.architecture import (
    Architecture,
    architecture_of,
    channels_look_misplaced,
    with_channel_axis,
)
from brisknet.backends.contract import Model
from brisknet.backends.rows import (
    STORED_DTYPES,
    Arrangement,
    Rows,
    Scaling,
    accepted_dtypes,
    least_precision,
)
from brisknet.checks import BOOLEAN, COUNT, NONE, NOT_NEGATIVE, POSITIVE, one_of, sequence_of
from brisknet.estimators import defaults, parameters, probes
from brisknet.estimators.grids import find_axes
from brisknet.estimators.inputs import Data, Request, flattened
from brisknet.estimators.trainable import Trainable
from brisknet.export import Exported
from brisknet.initialisation import initialise
from brisknet.layers import Dense, Layer
from brisknet.layers.base import LAYERS
from brisknet.layers.window import Shape
from brisknet.network import as_shape
from brisknet.training.recipe import Recipe
from brisknet.training.rescaling import (
    Rescaling,
    is_well_scaled,
    scaling_for_channels,
    scaling_for_features,
)
from brisknet.training.schedules import CURVES
from brisknet.training.state import TrainingState
from brisknet.training.statistics import Survey

AUTO = one_of("auto")
AUGMENTATIONS = one_of("shift", "flip")
SCALE_SAMPLE = (64, 2**16)  # the least and about the most values that input's scale is judged on
PLAINLY_OTHER_SCALE = 20


def chosen(setting: Any, choice: Any) -> Any:
    return choice if isinstance(setting, str) and setting == "auto" else setting


@dataclass(eq=False, repr=False, kw_only=True)
class Stack(Trainable):
    _ALLOWED: ClassVar = parameters.RUNNING | parameters.TRAINING | {
        "layers": NONE | LAYERS,
        "max_iter": AUTO | COUNT,
        "learning_rate": one_of(
            "auto", "constant", "invscaling", "adaptive", "cosine", "one_cycle", "exponential"
        ),
        "learning_rate_init": AUTO | POSITIVE,
        "weight_decay": AUTO | NOT_NEGATIVE,
        "augment": one_of("auto", None) | AUGMENTATIONS | sequence_of(AUGMENTATIONS),
        "input_shape": NONE | COUNT | sequence_of(COUNT),
        "channels_first": BOOLEAN,
        "grid_rank": one_of(None, 1, 2, 3),
    }  # fmt: skip
    _SAVED_PRIVATELY: ClassVar = (
        *Trainable._SAVED_PRIVATELY,
        "_axes",
        "_input_size",
        "_was_flat",
        "_traits",
    )

    max_iter: int | str = "auto"
    learning_rate: str = "auto"
    learning_rate_init: float | str = "auto"
    alpha: float = 0.0
    weight_decay: float | str = "auto"
    augment: Sequence[str] | str | None = "auto"
    input_shape: Sequence[int] | int | None = None
    channels_first: bool = False
    grid_rank: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _flat_rows(self, X: Any, reset: bool = False) -> Any:
        is_plain = type(X) is np.ndarray and X.dtype in STORED_DTYPES
        if not (is_plain or sparse.issparse(X) or hasattr(X, "columns")):
            X = check_array(
                X, dtype=accepted_dtypes(X), allow_nd=True, ensure_all_finite=False, input_name="X"
            )
        shape: Shape = X.shape[1:]
        if not reset:
            self._require_shape(shape)
        flat = super()._flat_rows(flattened(X) if len(shape) > 1 else X, reset)
        if reset:
            self._was_flat = len(shape) == 1
            self._axes = find_axes(
                self._given_shape(shape), self.layers, self.grid_rank, self.channels_first
            )
        else:
            self._point_out_another_scale(flat)
        return flat

    def _given_shape(self, shape: Shape) -> Shape:
        if self.input_shape is None:
            return shape
        wanted = as_shape(self.input_shape)
        if shape not in (wanted, (math.prod(wanted),)):
            raise ValueError(f"X has examples of shape {shape}, but input_shape is {wanted}.")
        return wanted

    def _require_shape(self, shape: Shape) -> None:
        axes = self._axes
        if shape == axes.given:
            return
        alike = (
            (axes.given, axes.grid, (*axes.grid, 1))
            if axes.rank and axes.channels == 1
            else (axes.given,)
        )
        if len(shape) > 1 and shape not in alike:
            raise ValueError(
                f"X has examples of shape {shape}, but the model was fitted on {axes.given}."
            )

    def _point_out_another_scale(self, X: Any) -> None:
        least, most = SCALE_SAMPLE
        sample = X[:: 1 + X.size // most] if isinstance(X, np.ndarray) else X.data[:most]
        if sample.size < least:
            return
        typical, peak = self._input_size
        sizes = np.abs(sample, dtype=least_precision(sample.dtype))
        largest = sizes.item(sizes.argmax())
        is_smaller = 0 < largest < typical / PLAINLY_OTHER_SCALE
        is_larger = 0 < PLAINLY_OTHER_SCALE * peak < largest < math.inf
        if is_smaller or (is_larger and PLAINLY_OTHER_SCALE * peak < sizes.mean(dtype=float)):
            warnings.warn(
                f"This input is on a different scale from the training data: it reaches "
                f"{largest:.3g}, and that reached {peak:.3g}. Scale both alike.",
                stacklevel=2,
            )

    def _for_export(self) -> Exported:
        shape = (self.n_features_in_,) if self._was_flat else self._axes.given
        return replace(super()._for_export(), shape=shape, channels_first=self._axes.channels_first)

    def _choices(self, n_rows: int, is_partial: bool = False) -> defaults.Choices:
        # A batch of a stream says nothing of how many rows there are.
        traits = self._traits._replace(is_noisy=False) if is_partial else self._traits
        architecture = self._training.model.architecture
        return defaults.choose_recipe(architecture, n_rows, traits, self.layers is None)

    def _rows(
        self, X: Any, augment: Sequence[str] | str = (), scaling: Scaling | None = None
    ) -> Rows:
        axes = self._axes
        if augment and not axes.rank:
            raise ValueError("augment needs a grid: use convolutional layers, or give grid_rank.")
        moves = Arrangement(axes.grid, axes.channels_first, "shift" in augment, "flip" in augment)
        return self._network._rows(X, moves if axes.rank else None, scaling)

    def _input_rows(self, X: Any, n_training_rows: int = 0) -> Rows:
        augment = (
            chosen(self.augment, self._choices(n_training_rows).augment) if n_training_rows else ()
        )
        return self._rows(X, augment or (), self._training.rescaling.features)

    def _architecture(self, chosen_layers: tuple[Layer, ...] = ()) -> Architecture:
        axes = self._axes
        layers = chosen_layers or tuple(
            self._network.layers if self.layers is None else self.layers
        )
        shape = axes.shape
        if axes.rank and len(with_channel_axis(layers, shape)) != axes.rank + 1:
            shape = (*axes.grid, axes.channels)
            if with_channel_axis(layers, shape) != shape:
                raise ValueError(
                    "To pool signals without a convolution, give sizes as tuples: MaxPool((2,))."
                )
        architecture = architecture_of(layers, shape, self.n_outputs_)
        if self.solver == "lbfgs" and (architecture.draws_noise or architecture.n_running):
            raise ValueError('Dropout and BatchNorm need solver="adam" or "sgd".')
        return architecture

    def _point_out_habits(self, layers: Sequence[Layer]) -> None:
        widths = (self.n_outputs_, len(getattr(self, "classes_", ())))
        if layers and isinstance(layers[-1], Dense) and layers[-1].units in widths:
            warnings.warn(
                f"The last layer, {layers[-1]!r}, is as wide as the output. The output layer is "
                "added for you, so this one only narrows the network: leave it out.",
                stacklevel=2,
            )
        axes = self._axes
        if (
            axes.rank > 1
            and not self.grid_rank
            and axes.grid[0] in (1, 3)
            and channels_look_misplaced((*axes.grid, axes.channels))
        ):
            warnings.warn(
                f"Examples of shape {axes.given} are read as having {axes.channels} channels. If "
                "that is wrong, change channels_first.",
                stacklevel=2,
            )

    def _initialise(self, model: Model, data: Data, random: np.random.RandomState) -> None:
        # A linear model has no symmetry to break, and would keep noise wherever no row reaches.
        if model.architecture.layers:
            initialise(model, random)
        if self._output()[1] == "exp":  # counts cannot be rescaled, so start at their mean
            means = np.average(data.y, 0, data.sample_weights)
            model.theta[model.architecture.parameters[-1].biases] = np.log(np.maximum(means, 1e-3))

    def _start(
        self, data: Data, survey: Survey, random: np.random.RandomState, request: Request
    ) -> None:
        axes, traits, chosen_layers = self._axes, defaults.Traits(), tuple[Layer, ...]()
        if self.layers is None:
            classes = self._strata(data.y)
            traits = probes.traits_of(data, classes, survey.shards, axes, is_regressor(self))
            chosen_layers = defaults.choose_layers(axes, len(data.y), traits.is_aligned)
        self._traits = traits._replace(is_sparse=sparse.issparse(data.X))
        architecture = self._architecture(chosen_layers)
        self._point_out_habits(self.layers or ())
        model = Model(architecture, self._dtype(np.float32))
        self._initialise(model, data, random)
        peak = float(max(survey.highest.max(), -survey.lowest.min()))
        self._input_size = (min(float(np.sqrt(survey.mean_squares.mean())), peak), peak)

        rescaling, before_layers = Rescaling(), None
        if self._may_rescale(data, request):
            # Where the network is ours, or is linear, there is no reason to hold back.
            always = self.scale != "auto" or not self.layers
            if axes.rank:
                before_layers = scaling_for_channels(
                    survey.by_channel(axes.channels, axes.channels_first), always
                )
            elif always or not is_well_scaled(survey):
                before_layers = scaling_for_features(survey)
            can_fold = not axes.rank and isinstance(architecture.stack[0].layer, Dense)
            features, before_layers = (before_layers, None) if can_fold else (None, before_layers)
            rescaling = Rescaling(features, self._target_scaling(data, always))
        self._adopt(TrainingState(model, rescaling, random), data.X.dtype == np.float32)
        self._network._scaling = before_layers

    def _recipe(self, n_rows: int, is_partial: bool) -> Recipe:
        choices = self._choices(n_rows, is_partial)
        schedule = chosen(self.learning_rate, "one_cycle")
        # A stream has no end for a curve to aim at, and is best taken at a gentler rate.
        is_flat = is_partial and schedule in CURVES
        gentleness = 3 if is_flat or schedule not in CURVES else 1
        architecture = self._training.model.architecture
        automatic_rate = choices.rate
        if self.solver == "sgd":
            automatic_rate = defaults.sgd_rate(architecture, self._traits, is_regressor(self))
        if self._output()[1] == "exp":
            automatic_rate = min(automatic_rate, defaults.MOST_POISSON_RATE)
        recipe = self._common_recipe(n_rows, choices.batch_size)
        needs_others = architecture.n_running and (
            self.layers is None or not architecture.has_grids
        )
        if recipe.batch_size == 1 and needs_others and not self._training.steps:
            raise ValueError(
                "This network has BatchNorm, which learns nothing from one row at a time. "
                "Give batches of several rows, or layers without it."
            )
        return replace(
            recipe,
            rate=chosen(self.learning_rate_init, automatic_rate / gentleness),
            schedule="constant" if is_flat else schedule,
            epochs=chosen(self.max_iter, choices.epochs),
            decay=chosen(self.weight_decay, choices.weight_decay * (self.solver == "adam")),
            smoothing=chosen(getattr(self, "label_smoothing", 0.0), choices.label_smoothing),
            stops_on_plateau=self.early_stopping,
            # Accuracy can stay level for many epochs, as it does while a rare class is learned.
            heeds_validation_loss=self.scoring is None,
            settles_statistics=architecture.n_running > 0 and not is_partial,
            warns_at_limit=False,
        )
