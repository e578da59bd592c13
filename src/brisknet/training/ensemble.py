"""Training several networks side by side, an epoch at a time, and stopping them together."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from brisknet.threads import jobs_run_elsewhere
from brisknet.training.members import Epoch, epochs_elsewhere, epochs_here
from brisknet.training.progress import Progress
from brisknet.training.schedules import CYCLE_ENDS
from brisknet.training.state import Plateau
from brisknet.training.trainer import DivergenceError, Fit

TEMPERATURES = (0.5, 20.0)
# These names are part of the checkpoint format.
_IN_A_SNAPSHOT = ("plateau", "has_gained", "has_ended")


@dataclass
class Committee:
    """The members' fits, and the `plateau` of their mean validation score."""

    fits: Sequence[Fit]
    plateau: Plateau = field(default_factory=Plateau)
    has_gained: bool = True  # in this cycle of the rate
    has_ended: bool = False
    checkpoint: Callable[[bool], None] = lambda is_last: None

    def snapshot(self) -> dict[str, Any]:
        members = [fit.snapshot() for fit in self.fits]
        return {"members": members} | {name: getattr(self, name) for name in _IN_A_SNAPSHOT}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for fit, saved in zip(self.fits, snapshot["members"], strict=True):
            fit.restore(saved)
        for name in _IN_A_SNAPSHOT:
            setattr(self, name, snapshot[name])


def _judge(committee: Committee, members: list[Epoch], number: int, progress: Progress) -> None:
    first, plateau = committee.fits[0], committee.plateau
    loss, score = np.mean([(each.loss, each.score) for each in members], axis=0).tolist()
    if not math.isfinite(loss):
        raise DivergenceError(first.recipe)
    progress.epoch(number, loss, score if first.validation else None)
    if plateau.observe(score, tolerance=0) or plateau.best == -math.inf:
        committee.has_gained = True
        for fit, member in zip(committee.fits, members, strict=True):
            fit.best = member.state.copy()


def train_together(
    committee: Committee, n_threads: int, progress: Progress, should_stop: Callable[[], bool] | None
) -> None:
    """Keep the epoch with the best mean validation score, which is steadier than each one's own.

    Training ends early once a whole cycle of the rate has brought no gain.
    """
    fits, first, last = committee.fits, committee.fits[0], committee.fits[0].recipe.epochs
    cycle_ends = {round(share * last) for share in CYCLE_ENDS}
    pauses = set(range(last + 1)) if should_stop else {*cycle_ends, last}
    rounds = (
        epochs_elsewhere(fits, pauses) if jobs_run_elsewhere() else epochs_here(fits, n_threads)
    )
    with contextlib.closing(rounds):
        while not committee.has_ended:
            committee.checkpoint(False)
            next_number = first.n_epochs + 1
            for number, members in enumerate(next(rounds), start=next_number):
                _judge(committee, members, number, progress)
            if should_stop and should_stop():
                break
            ends_cycle = first.n_epochs in cycle_ends
            committee.has_ended = first.n_epochs == last or (
                ends_cycle and not committee.has_gained
            )
            committee.has_gained &= not ends_cycle
        else:
            committee.checkpoint(True)
    for fit in fits:
        fit.state.model.state[:] = fit.best


def calibrate(fits: Sequence[Fit]) -> None:
    """Divide all logits by the temperature that gives the held-out rows their least log loss."""
    held = [
        (fit.validation, fit.validation.outputs(fit.state.model)) for fit in fits if fit.validation
    ]
    if not held:
        return

    # As in Platt's scaling: n rows that are all right only show that about 1 in n may be wrong.
    smoothing = 2 / (sum(len(logits) for _, logits in held) + 2)

    def loss(temperature: float) -> float:
        return sum(each.mean_loss(logits / temperature, smoothing) for each, logits in held)

    temperature = minimize_scalar(loss, bounds=TEMPERATURES, options={"xatol": 0.01}).x
    for fit in fits:
        model = fit.state.model
        model.theta[model.architecture.parameters[-1].start :] /= temperature
