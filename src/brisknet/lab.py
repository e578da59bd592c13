"""The lab: how depth and width change what a network learns."""

import functools
import time
import warnings
from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state
from tqdm import tqdm

from brisknet.backends.rows import as_csr
from brisknet.checks import COUNT, NONE, Allowed, number, sequence_of, whole_number
from brisknet.estimators.inputs import checked_groups, last_step, opened, require_rows, rows_of
from brisknet.layers import Dense
from brisknet.threads import available_threads, jobs_run_elsewhere
from brisknet.training.progress import is_watched
from brisknet.training.splitting import hold_out

JOBS = NONE | Allowed(
    "a whole number other than 0", lambda value: isinstance(value, int) and value != 0
)


def _resized(estimator: Any, depth: int, width: int, **settings: Any) -> Any:
    """A copy with these hidden layers. In a pipeline, that is its last step's."""
    model = clone(estimator)
    last = last_step(model)
    parameters = last.get_params()
    if "hidden_layer_sizes" in parameters:
        last.set_params(hidden_layer_sizes=(width,) * depth)
    elif "layers" in parameters:
        last.set_params(layers=[Dense(width) for _ in range(depth)])
    else:
        raise ValueError(f"sweep needs an MLP or Net estimator, and got a {type(last).__name__}.")
    last.set_params(**{name: value for name, value in settings.items() if name in parameters})
    return model


def _trial(cell: tuple[int, int], model: Any, scoring: Any, *data: Any) -> dict[str, Any]:
    X, y, X_val, y_val = data
    found: dict[str, Any] = {
        "depth": cell[0],
        "width": cell[1],
        "score": np.nan,
        "parameters": np.nan,
        "error": None,
        "was_cut_short": False,
    }
    start = time.perf_counter()
    try:
        model.fit(X, y)
        last = last_step(model)
        arrays = (
            [last.network_.theta] if hasattr(last, "network_") else last.coefs_ + last.intercepts_
        )
        found |= {
            "score": check_scoring(model, scoring)(model, X_val, y_val),
            "parameters": sum(each.size for each in arrays),
            "was_cut_short": hasattr(last, "coefs_") and last.n_iter_ == last.max_iter,
        }
    except Exception as error:  # one cell's failure, of any kind, must not lose the others
        found["error"] = f"{type(error).__name__}: {error}"
    return found | {"seconds": time.perf_counter() - start}


def sweep(
    estimator: Any,
    X: Any,
    y: Any,
    depths: Sequence[int] = (0, 1, 2, 3),
    widths: Sequence[int] = (16, 64, 256),
    n_jobs: int | None = None,
    *,
    n_seeds: int = 3,
    validation_fraction: float = 0.2,
    groups: Any = None,
    scoring: Any = None,
    verbose: bool | None = None,
) -> pd.DataFrame:
    """Train an MLP or Net estimator at each depth and width, and score it on held-out rows.

    Depth 0 is the linear model, which has one row, of width 0. The columns are `depth`, `width`,
    the mean `score` over seeds and its `score_std`, `parameters`, `seconds` per fit, and the
    `error` of a cell that failed. All fits share one split, drawn by the estimator's
    `random_state`.

    `n_jobs` fits run at once through joblib, and share the cores; None is one per core.
    `verbose=None` shows a progress bar in a terminal or notebook.
    """
    sequence_of(whole_number(0)).check("depths", depths)
    sequence_of(COUNT).check("widths", widths)
    COUNT.check("n_seeds", n_seeds)
    JOBS.check("n_jobs", n_jobs)
    number(0, 1, "()").check("validation_fraction", validation_fraction)
    cells = sorted({(int(depth), int(width) * (depth > 0)) for depth in depths for width in widths})
    if not cells:
        raise ValueError("sweep needs at least one depth and one width.")

    X, y = opened(X), opened(y)
    X = as_csr(X) if sparse.issparse(X) else X
    X, y = X if hasattr(X, "shape") else np.asarray(X), np.asarray(y)
    require_rows("y", y, X.shape[0])
    last = last_step(estimator)
    random = check_random_state(getattr(last, "random_state", None))
    strata = (
        np.unique(y, return_inverse=True)[1] if is_classifier(estimator) and y.ndim == 1 else None
    )
    split = hold_out(len(y), validation_fraction, random, strata, checked_groups(groups, len(y)))
    data = [rows_of(each, rows) for rows in split for each in (X, y)]

    n_jobs = n_jobs or (-1 if jobs_run_elsewhere() else available_threads())
    workers = min(joblib.effective_n_jobs(n_jobs), len(cells) * n_seeds)
    resized = functools.partial(
        _resized, estimator, n_threads=max(available_threads() // workers, 1), verbose=False
    )
    seeds = random.randint(2**31, size=n_seeds).tolist()
    # The largest first, so that no core is left with a long fit at the end.
    trials = [
        joblib.delayed(_trial)(cell, resized(*cell, random_state=seed), scoring, *data)
        for cell in sorted(cells, key=lambda cell: cell[::-1], reverse=True)
        for seed in seeds
    ]
    # Threads, unless the caller has chosen a back end: the kernels release the GIL, and share X.
    parallel = joblib.Parallel(workers, prefer="threads", return_as="generator_unordered")
    is_hidden = not (is_watched() if verbose is None else verbose)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = pd.DataFrame(
            tqdm(parallel(trials), total=len(trials), unit="fit", disable=is_hidden)
        )
    if cut_short := sorted(set(found["depth"][found["was_cut_short"]])):
        message = (
            f"Fits of depth {cut_short} were still improving at max_iter, so they score too low."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return _summarised(found)


def _summarised(trials: pd.DataFrame) -> pd.DataFrame:
    by_cell = trials.sort_values(["score"]).groupby(["depth", "width"], as_index=False)
    results = by_cell.agg(
        score=("score", "mean"), score_std=("score", "std"), parameters=("parameters", "max"),
        seconds=("seconds", "mean"), error=("error", "first"),
    )  # fmt: skip
    errors = results["error"].dropna()
    if results["score"].isna().all() and len(errors):
        raise ValueError(f"Every fit failed. {errors.iloc[0]}")
    if len(errors):
        warnings.warn(
            f"Fits failed in {len(errors)} of {len(results)} cells. {errors.iloc[0]}", stacklevel=3
        )
    return results.astype({"parameters": "Int64"})
