"""Seeded random convolutional networks with awkward sizes."""

import numpy as np

from brisknet import Network, layers
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.layers.convolution import CONVOLUTIONS

SMOOTH = ("identity", "tanh", "silu")


def random_network(seed, smooth=False, dropout=True):
    """Layers, X and y of three classes. A smooth network has no kink for rounding to cross."""
    random, rank = np.random.default_rng(seed), seed % 3 + 1

    def pick(*options):
        return options[random.integers(len(options))]

    def sizes(*options):
        return pick(pick(*options), tuple(pick(*options) for _ in range(rank)))

    def activation():
        return pick(*SMOOTH) if smooth else pick(*HIDDEN_ACTIVATIONS, *["relu"] * 5)

    def candidate(channels):
        filters, convolution = pick(1, 3, 4, 6, 8, 16, 17, 24, 32, 70), CONVOLUTIONS[rank]
        pool = layers.AvgPool if smooth else pick(layers.MaxPool, layers.MaxPool, layers.AvgPool)
        padding = pick("valid", "same", sizes(0, 1, 2))
        return pick(
            convolution(filters, sizes(1, 2, 3, 3, 4, 5, 7), 1, padding, 1, activation()),
            convolution(filters, 3, 1, padding, 1, activation()),
            convolution(
                filters, sizes(1, 2, 3, 5), sizes(1, 2, 3), padding, sizes(1, 1, 2), activation()
            ),
            pool(sizes(1, 2, 3), pick(None, sizes(1, 2, 3)), pick("valid", "same", 1)),
            layers.BatchNorm(),
            layers.Dropout(0.2) if dropout else layers.Activation(activation()),
            layers.Residual(
                [
                    convolution(filters, 1),
                    layers.BatchNorm(),
                    convolution(channels, 3, padding="same"),
                ]
            )
            if not smooth
            else layers.Residual([convolution(channels, 3, padding="same", activation="tanh")]),
        )

    shape = (*random.integers(2, (0, 200, 26, 10)[rank], rank).tolist(), pick(1, 1, 3, 5, 16))
    stack, channels, depth = [], shape[-1], random.integers(1, 6)
    while len(stack) < depth or not any(layer.grid_rank() for layer in stack):
        layer = candidate(channels)
        try:
            Network([*stack, layer, CONVOLUTIONS[rank](1, 1)], shape, 1, backend="numpy")
        except ValueError:
            continue
        stack.append(layer)
        channels = getattr(layer, "filters", channels)
    stack += pick(
        [], [layers.GlobalAvgPool()], [layers.Dense(pick(5, 40), activation()), layers.BatchNorm()]
    )
    n_rows = pick(3, 5, 19, 37)
    return stack, random.normal(size=(n_rows, *shape)), random.integers(3, size=n_rows)
