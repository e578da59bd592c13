"""Pictures of what a network learned.

Each function draws on the `ax` or `fig` that it is given, or else on a new pyplot figure, and
returns it. None changes matplotlib's settings.
"""

from brisknet.plot.curves import history, sweep
from brisknet.plot.diagram import network
from brisknet.plot.errors import mistakes
from brisknet.plot.insides import activations, filters
from brisknet.plot.spaces import decision_boundary, features

__all__ = [
    "activations",
    "decision_boundary",
    "features",
    "filters",
    "history",
    "mistakes",
    "network",
    "sweep",
]
