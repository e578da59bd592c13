"""The formulas' namespace for NumPy arrays."""

from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from scipy import special

from brisknet.formulas.namespace import Namespace


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Unlike NumPy's, it does not make float64 of two Python numbers."""
    chosen = np.where(condition, if_true, if_false)
    return chosen.astype(np.float32) if type(if_true) is type(if_false) is float else chosen


_NUMPY_NAMES = (
    "abs",
    "exp",
    "expm1",
    "floor",
    "log",
    "log1p",
    "sqrt",
    "tanh",
    "maximum",
    "minimum",
)
_FUNCTIONS = {name: getattr(np, name) for name in _NUMPY_NAMES}
xp = cast(Namespace, SimpleNamespace(**_FUNCTIONS, where=_where, normal_cdf=special.ndtr))
