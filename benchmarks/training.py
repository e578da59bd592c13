"""Training speed and memory beside scikit-learn, PyTorch and JAX.

Contenders take turns, each in a process of its own, so that no thread pool disturbs another. Each
keeps its best time. Peers also get a turn on one core, which suits some small networks better.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

import contenders
import memory
import workloads

LEARNING_MARGIN = 0.03  # of accuracy, between seeds and initialisations
REPEAT_SECONDS = 1.5
# A virtual machine's cores move when they idle, and threads gain more where cores share a cache.
REST_SECONDS = 0.05


class Result(NamedTuple):
    seconds: float
    accuracy: float
    megabytes: float


def _measure(name, workload, dtype, fashion):
    X, y, X_test, y_test = workload.load(fashion, dtype)
    train = getattr(contenders, name)(workload, X, y)
    train(1, rows=min(len(X), 2 * workload.batch))  # any compiling happens here
    seconds, predictors = [], []

    def timed_fit():
        start = time.perf_counter()
        predictors[:] = [train(workload.epochs)]
        seconds.append(time.perf_counter() - start)

    megabytes = memory.peak_added(timed_fit)
    while sum(seconds) + len(seconds) * REST_SECONDS < REPEAT_SECONDS:
        time.sleep(REST_SECONDS)
        timed_fit()
    guesses = np.concatenate([predictors[0](part) for part in np.array_split(X_test, 20)])
    return Result(min(seconds), float(np.mean(guesses == y_test)), megabytes)


def in_new_process(cores, function, *arguments):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        os.sched_setaffinity(0, allowed)


def race(workload, entries, fashion, rounds):
    """The best result of each (contender, dtype)."""
    results = {entry: [] for entry in entries}
    for number in range(rounds):
        for name, dtype in entries:
            is_small = number == 0 and name != "brisknet" and workload.is_small
            for cores in (None, 1) if is_small else (None,):
                result = in_new_process(cores, _measure, name, workload, dtype, fashion)
                results[name, dtype].append(result)
    return {entry: min(found) for entry, found in results.items()}


def report(suite, peers, doubles, fashion, rounds):
    """Print a Markdown table. Returns whether everyone learned as much."""
    entries = [(name, "float32") for name in ("brisknet", *peers)]
    entries += [(name, "float64") for name in ("brisknet", "sklearn") if doubles]
    rival = "sklearn" if doubles else "pytorch"
    titles = [name if dtype == "float32" else f"{name} {dtype}" for name, dtype in entries]
    print(f"| Workload | Batch | {' | '.join(titles)} | Ratio | Accuracy | MB: ours / {rival} |")
    print("|---" * (len(entries) + 5) + "|")
    ratios, all_learned = {}, True
    for workload in suite:
        found = race(workload, entries, fashion, rounds)
        ours = found["brisknet", "float32"]
        ratio = min(found[peer, "float32"].seconds for peer in peers) / ours.seconds
        ratios.setdefault("the best float32 peer", []).append(ratio)
        for dtype in ("float32", "float64") if doubles else ():
            against = found["sklearn", dtype].seconds / found["brisknet", dtype].seconds
            ratios.setdefault(f"scikit-learn in {dtype}", []).append(against)
        accuracies = [result.accuracy for result in found.values()]
        learned = max(accuracies) - min(accuracies) <= LEARNING_MARGIN
        all_learned &= learned
        steps = " | ".join(f"{each.seconds / workload.steps * 1e6:,.1f}" for each in found.values())
        print(
            f"| {workload.name} | {workload.batch} | {steps} | {ratio:.2f} "
            f"| {ours.accuracy:.3f} ({min(accuracies):.3f} to {max(accuracies):.3f})"
            f"{'' if learned else ' UNEQUAL'} "
            f"| {ours.megabytes:.1f} / {found[rival, 'float32'].megabytes:.1f} |",
            flush=True,
        )
    print("\nTimes are microseconds per step.")
    for against, values in ratios.items():
        mean = statistics.geometric_mean(values)
        print(f"Against {against}: geometric mean {mean:.2f}, least {min(values):.2f}.")
    return all_learned


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["mlp", "cnn"])
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--random", type=int, metavar="N", help="N random shapes instead")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    # These would hold OpenBLAS to an old kernel.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    is_mlp = options.suite == "mlp"
    suite = workloads.MLPS if is_mlp else workloads.CNNS
    if options.random:
        draw = workloads.random_mlps if is_mlp else workloads.random_cnns
        suite = draw(options.random, options.seed)
    # On a CPU, JAX's convolutions take up to five times as long as PyTorch's.
    peers = ("jax", "pytorch", "sklearn") if is_mlp else ("pytorch",)
    if not report(suite, peers, is_mlp, options.fashion, options.rounds):
        sys.exit("The contenders did not all learn as much, so their times cannot be compared.")


if __name__ == "__main__":
    main()
