"""The `--layers` shorthand, such as "conv32 pool conv64 pool dropout0.5 128"."""

import re

from brisknet import layers
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.layers import Layer
from brisknet.layers.convolution import CONVOLUTIONS

WORDS = "128, conv32, conv32k5s2, pool, pool3, avgpool, gap, dropout0.5, bn, relu, tanh"
NUMBER = "([0-9]{1,9})"


def uses_a_grid(text: str) -> bool:
    return bool(re.search("conv|pool|gap", text.lower()))


def _layer(word: str, rank: int, activation: str) -> Layer:
    if match := re.fullmatch(f"(?:dense)?{NUMBER}", word):
        return layers.Dense(int(match[1]), activation)
    if match := re.fullmatch(f"conv{NUMBER}(?:k{NUMBER})?(?:s{NUMBER})?", word):
        filters, size, stride = int(match[1]), int(match[2] or 3), int(match[3] or 1)
        return CONVOLUTIONS[rank](filters, size, stride, "same", activation=activation)
    if match := re.fullmatch(f"(max|avg|)pool{NUMBER}?", word):
        return (layers.AvgPool if match[1] == "avg" else layers.MaxPool)(
            (int(match[2] or 2),) * rank
        )
    if match := re.fullmatch(r"dropout([0-9]*\.?[0-9]+)", word):
        return layers.Dropout(float(match[1]))
    if word in HIDDEN_ACTIVATIONS:
        return layers.Activation(word)
    if word in ("bn", "gap"):
        return layers.BatchNorm() if word == "bn" else layers.GlobalAvgPool()
    raise ValueError(f"Layers look like: {WORDS}.")


def parse_layers(text: str, rank: int) -> list[Layer]:
    """Convolutions are 3 wide and padded to keep their size, unless `k` and `s` say otherwise.

    They and dense layers end in ReLU, unless an activation follows, directly or after `bn`.
    """
    words, parsed = text.lower().replace(",", " ").split(), []
    for position, word in enumerate(words):
        following = words[position + 1 : position + 3]
        following = following[1:] if following[:1] == ["bn"] else following[:1]
        has_own = any(each in HIDDEN_ACTIVATIONS for each in following)
        try:
            parsed.append(_layer(word, rank, "identity" if has_own else "relu"))
        except ValueError as error:
            raise ValueError(f"Cannot read {word!r} in --layers. {error}") from None
    return parsed
