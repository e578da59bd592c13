"""Export to ONNX. Only the modules inside need the `onnx` package."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from brisknet.layers.window import Shape
from brisknet.network import Network

if TYPE_CHECKING:
    from brisknet.tables.encoding import Encoding


@dataclass(frozen=True)
class Exported:
    """What prediction needs of an estimator. Input is of `shape`, or the `encoding`'s columns."""

    networks: list[Network]
    classes: np.ndarray | None
    is_multilabel: bool
    shape: Shape
    channels_first: bool = False
    encoding: Encoding | None = None
    needs_float64: bool = False
