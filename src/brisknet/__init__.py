"""Fast neural networks on a CPU, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brisknet import datasets, layers, plot
    from brisknet.estimators.convert import from_sklearn
    from brisknet.estimators.loading import load
    from brisknet.estimators.mlp import MLPClassifier, MLPRegressor
    from brisknet.estimators.net import NetClassifier, NetRegressor
    from brisknet.estimators.tabular import TabularClassifier, TabularRegressor
    from brisknet.io.tables import read_table
    from brisknet.lab import sweep
    from brisknet.network import Network

__all__ = [
    "MLPClassifier",
    "MLPRegressor",
    "NetClassifier",
    "NetRegressor",
    "Network",
    "TabularClassifier",
    "TabularRegressor",
    "datasets",
    "from_sklearn",
    "layers",
    "load",
    "plot",
    "read_table",
    "sweep",
]

# Names are imported on first use, since scikit-learn alone takes most of a second.
_HOMES = {
    "MLPClassifier": "estimators.mlp",
    "MLPRegressor": "estimators.mlp",
    "NetClassifier": "estimators.net",
    "NetRegressor": "estimators.net",
    "Network": "network",
    "TabularClassifier": "estimators.tabular",
    "TabularRegressor": "estimators.tabular",
    "read_table": "io.tables",
    "sweep": "lab",
    "from_sklearn": "estimators.convert",
    "load": "estimators.loading",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
