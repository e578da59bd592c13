"""The one network and recipe that the Tabular estimators use for all data."""

import math

import numpy as np

from brisknet.architecture import architecture_of
from brisknet.backends.contract import Model
from brisknet.formulas.updates import ADAM, adam_constants
from brisknet.initialisation import initialise
from brisknet.layers import Dense, Dropout, Layer
from brisknet.layers.embedding import Embedding
from brisknet.tables.encoding import Encoding
from brisknet.tables.features import Curve
from brisknet.training.recipe import Recipe, even_batch_size

EMBEDDING_WIDTH = 8
MOST_EMBEDDED_VALUES = 1024
HIDDEN_WIDTHS = (256, 256, 256)
DROPOUT = 0.1
RATE = 0.003
WEIGHT_DECAY = 0.3
SLOPE = 1.0
LEVEL_SPREAD = 0.1
BATCH_SIZES = (64, 256)
STEPS_PER_EPOCH = 40
MOST_EPOCHS, LEAST_EPOCHS = 120, 15
MOST_ROWS_FOR_MOST_EPOCHS = 8000


def new_model(
    encoding: Encoding,
    n_outputs: int,
    is_regression: bool,
    dtype: np.dtype,
    random: np.random.RandomState,
) -> Model:
    """Numbers start as straight lines, and the output at zero."""
    features = encoding.features
    width = min(EMBEDDING_WIDTH, max(MOST_EMBEDDED_VALUES // len(features), 2))
    layers: list[Layer] = [Embedding(tuple(feature.tables for feature in features), width)]
    for units in HIDDEN_WIDTHS:
        layers += [Dense(units, "relu" if is_regression else "gelu"), Dropout(DROPOUT)]
    n_tables = sum(len(feature.tables) for feature in features)
    model = Model(architecture_of(tuple(layers), (n_tables,), n_outputs), dtype)
    initialise(model, random)
    first, *_, last = model.architecture.parameters
    vectors = model.theta[first.weights].reshape(first.shape)
    vectors[:] = model.theta[last.weights] = 0
    for feature in features:
        if isinstance(feature, Curve):
            low, high = feature.knots[0]
            middle = (feature.usual - low) / (high - low)
            vectors[:2] = np.outer([-middle, 1 - middle], SLOPE * random.normal(size=width))
        else:
            vectors[1 : feature.tables[0][0]] = LEVEL_SPREAD * random.normal(
                size=(feature.tables[0][0] - 1, width)
            )
        vectors = vectors[sum(rows for rows, _ in feature.tables) :]
    return model


def recipe_for(n_rows: int, loss_factor: float) -> Recipe:
    batch_size = min(max(n_rows // STEPS_PER_EPOCH, BATCH_SIZES[0]), BATCH_SIZES[1])
    wanted = MOST_EPOCHS * min(math.sqrt(MOST_ROWS_FOR_MOST_EPOCHS / n_rows), 1)
    # In multiples of 15, so that each cycle of the rate ends with an epoch.
    epochs = max(int(wanted) // LEAST_EPOCHS, 1) * LEAST_EPOCHS
    return Recipe(
        rule=ADAM,
        constants=adam_constants(0.9, 0.95, 1e-8),
        rate=RATE,
        schedule="cycles",
        batch_size=even_batch_size(n_rows, batch_size),
        epochs=epochs,
        decay=WEIGHT_DECAY,
        loss_factor=loss_factor,
    )
