"""The Tabular estimators at their defaults, beside recorded peers on a folder of public tables.

The folder holds the tables, `tables.json` (targets), `anchors.json` (the peers' errors and CPU
seconds) and `protocol.py` (splits and scores). Times are CPU seconds per split, on one thread.
"""

import argparse
import json
import runpy
import statistics
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from brisknet import TabularClassifier, TabularRegressor

TOO_SMALL_TO_COMPARE = ("penguins_raw",)  # its errors are a row or two


def ours(is_classification):
    return (TabularClassifier if is_classification else TabularRegressor)(
        n_threads=1, random_state=0
    )


def realmlp(is_classification):
    import pytabkit

    kind = pytabkit.RealMLP_TD_Classifier if is_classification else pytabkit.RealMLP_TD_Regressor
    return kind(n_threads=1, device="cpu", random_state=0)


def without_gaps(frame):
    """RealMLP takes neither dates nor missing numbers."""
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("datetime"), "int64"))
    return frame.fillna(frame.median(numeric_only=True))


def measure(make, protocol, folder, entry):
    """The mean error, log loss and CPU seconds."""
    found, is_classification = [], entry["task"] == "classification"
    for X, X_test, y, y_test in protocol["splits"](folder, entry):
        X, X_test = (each if make is ours else without_gaps(each) for each in (X, X_test))
        start = time.process_time()
        model = make(is_classification).fit(X, y)
        error = protocol["error"](entry["task"], y_test, model.predict(X_test))
        seconds = time.process_time() - start
        found.append(
            (
                error,
                log_loss(y_test, model.predict_proba(X_test)) if is_classification else np.nan,
                seconds,
            )
        )
    return np.mean(found, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--realmlp", nargs="*", default=[], metavar="TABLE", help="time RealMLP on these too"
    )
    options = parser.parse_args()
    tables, anchors = (
        json.loads((options.folder / f"{name}.json").read_text()) for name in ("tables", "anchors")
    )
    protocol = runpy.run_path(str(options.folder / "protocol.py"))
    peers = list(next(iter(anchors.values())))
    print(
        f"| Table | Error | Log loss | CPU seconds | {' | '.join(peers)} |\n"
        + "|---" * (len(peers) + 4)
        + "|"
    )
    errors, seconds = {}, {}
    for name, entry in tables.items():
        errors[name], loss, seconds[name] = measure(ours, protocol, options.folder, entry)
        theirs = " | ".join(f"{anchors[name][peer]['error']:.4f}" for peer in peers)
        shown_loss = "" if np.isnan(loss) else f"{loss:.4f}"
        print(
            f"| {name} | {errors[name]:.4f} | {shown_loss} | {seconds[name]:.1f} | {theirs} |",
            flush=True,
        )
    for peer in peers:
        ratios = [
            errors[name] / anchors[name][peer]["error"]
            for name in tables
            if name not in TOO_SMALL_TO_COMPARE
        ]
        their_seconds = sum(anchors[name][peer]["cpu_seconds"] for name in tables)
        print(
            f"Against {peer}: errors {statistics.geometric_mean(ratios):.3f} of theirs, at worst "
            f"{max(ratios):.3f}; {sum(seconds.values()):.0f} s against {their_seconds:.0f} s."
        )
    for name in options.realmlp:
        error, _, spent = measure(realmlp, protocol, options.folder, tables[name])
        print(
            f"RealMLP on {name}: error {error:.4f} in {spent:.1f} s, "
            f"{spent / seconds[name]:.1f} times ours."
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
