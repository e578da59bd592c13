"""A 4 x 3 grid on Fashion-MNIST, beside GridSearchCV over scikit-learn's MLP, set alike."""

import argparse
import functools
import time
import warnings

import numpy as np

import brisknet
import racing

DEPTHS, WIDTHS = (0, 1, 2, 3), (16, 64, 256)


def _ours(X, y, settings, n_jobs, precision=None):
    model = brisknet.MLPClassifier(precision=precision, **settings)
    return brisknet.sweep(model, X, y, DEPTHS, WIDTHS, n_jobs, n_seeds=1)["score"].max()


def _theirs(X, y, settings, n_jobs):
    from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
    from sklearn.neural_network import MLPClassifier

    grid = {
        "hidden_layer_sizes": sorted({(width,) * depth for depth in DEPTHS for width in WIDTHS})
    }
    split = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)
    return (
        GridSearchCV(MLPClassifier(**settings), grid, cv=split, n_jobs=n_jobs, refit=False)
        .fit(X, y)
        .best_score_
    )


def _measure(search, options):
    warnings.simplefilter("ignore")
    X, y, _, _ = brisknet.datasets.load_fashion_mnist(options.fashion)
    X = X.reshape(len(X), -1).astype(options.dtype) / 255
    # Small first, so that neither side is timed compiling or starting workers.
    search(X[:500], y[:500], {"max_iter": 1}, options.jobs)
    start = time.perf_counter()
    score = search(
        X,
        y,
        {"max_iter": options.epochs, "n_iter_no_change": np.inf, "random_state": 0},
        options.jobs,
    )
    return time.perf_counter() - start, score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    searches = {
        "`GridSearchCV`": _theirs,
        "`brisknet.sweep`": _ours,
        "`brisknet.sweep` in bfloat16": functools.partial(_ours, precision="bfloat16"),
    }
    rounds = [[_measure(each, options) for each in searches.values()] for _ in range(2)]
    found = np.min(rounds, axis=0)
    racing.print_header("Search", "Seconds", "Ratio", "Best accuracy")
    for name, (seconds, score) in zip(searches, found, strict=True):
        racing.print_row(name, f"{seconds:.1f}", f"{found[0, 0] / seconds:.2f}", f"{score:.3f}")


if __name__ == "__main__":
    with racing.track():
        main()
