"""The accuracy and time of `NetClassifier` at its default settings, on official test sets."""

import argparse
import time
from pathlib import Path

import numpy as np

import racing
from brisknet import NetClassifier, datasets
from brisknet.estimators.defaults import Traits, choose_recipe
from brisknet.io.idx import read_idx_folder
from brisknet.layers import Dense
from training import Training
from workloads import Workload


def report(name, X, y, X_test, y_test, **settings):
    start = time.perf_counter()
    model = NetClassifier(random_state=0, **settings).fit(X, y)
    seconds = time.perf_counter() - start
    print(
        f"| {name} | {len(y):,} | {model.n_iter_} | {seconds:.1f} "
        f"| {model.score(X_test, y_test):.2%} |",
        flush=True,
    )
    return model.network_, model.n_iter_, seconds


def compare_precisions(X, y, X_test, y_test):
    for precision in ("float32", "bfloat16"):
        model = NetClassifier([Dense(256), Dense(128)], max_iter=15, precision=precision)
        scores = [
            model.set_params(random_state=seed).fit(X, y).score(X_test, y_test) for seed in range(5)
        ]
        print(f"{precision}: {np.mean(scores):.2%} ({min(scores):.2%} to {max(scores):.2%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--mnist", type=Path, help="a folder with MNIST's 10,000 test digits alone")
    parser.add_argument("--signals", type=Path, nargs="*", default=[], help=".npz files of signals")
    parser.add_argument("--bfloat16", action="store_true", help="only that, against float32")
    options = parser.parse_args()
    if options.bfloat16:
        return compare_precisions(*datasets.load_fashion_mnist(options.fashion))
    print("| Data | Training rows | Epochs | Seconds | Test accuracy |\n|---|---|---|---|---|")
    for path in options.signals:
        arrays = (np.load(path)[name] for name in ("X_train", "y_train", "X_test", "y_test"))
        report(path.stem, *arrays, grid_rank=1, channels_first=True)
    if options.mnist:
        (X, y), _ = read_idx_folder(options.mnist)
        report("MNIST digits", X[:8000], y[:8000], X[8000:], y[8000:])
    if options.fashion:
        data = datasets.load_fashion_mnist(options.fashion)
        network, epochs, seconds = report("Fashion-MNIST", *data)
        batch = choose_recipe(network._model.architecture, len(data[1]), Traits(), True).batch_size
        same = Workload("", "fashion", (28, 28, 1), network.layers, 10, batch, len(data[1]), epochs)
        lane = racing.Lane()
        lane.prepare(Training, "pytorch", "float32", same, options.fashion)
        theirs = lane.take_turn()
        print(f"\nPyTorch, same network and epochs: {theirs:.0f} s, or {theirs / seconds:.2f}x.")


if __name__ == "__main__":
    with racing.track():
        main()
