"""Training speed and memory beside scikit-learn, PyTorch and JAX, through the public `fit`."""

import argparse
import collections
import functools
import os
import sys

import numpy as np

import contenders
import memory
import peak
import racing
import workloads
from brisknet.backends.native.codegen.targets import host_target, with_bfloat16

LEARNING_MARGIN = 0.03  # of accuracy, between seeds and initialisations
OURS = ("brisknet", "float32")


class Training:
    def __init__(self, name, precision, workload, fashion, settings=()):
        dtype = "float64" if precision == "float64" else "float32"
        X, y, *self._test = workload.load(fashion, dtype)
        self._train = getattr(contenders, name)(
            workload, X, y, precision == "bfloat16", **dict(settings)
        )
        self._train(
            1, rows=min(len(y), max(2 * workload.batch, 20 * workload.classes))
        )  # any compiling happens here
        self._epochs = workload.epochs

    def __call__(self):
        self._predict = self._train(self._epochs)

    def megabytes(self):
        return memory.peak_added(self)

    def accuracy(self):
        X, y = self._test
        guesses = [self._predict(X[start : start + 500]) for start in range(0, len(y), 500)]
        return float(np.mean(np.concatenate(guesses) == y))


@functools.cache
def lane_of(name, cores):
    return racing.Lane(cores)


def measure(workload, entries, options):
    """Seconds and accuracy by (contender, precision), and the megabytes of two of them."""
    lanes = {}
    for name, precision in entries:
        if contenders.can_train(name, workload):
            # One core suits some peers better on small networks.
            is_small = name != "brisknet" and workload.is_small and not options.threads
            cores = (None, 1) if is_small and precision != "bfloat16" else (options.threads,)
            lanes[name, precision] = [lane_of((name, precision), each) for each in cores]
            for lane in lanes[name, precision]:
                lane.prepare(Training, name, precision, workload, options.fashion)
    rival = ("sklearn" if workload.is_mlp else "pytorch", "float32")
    megabytes = [lanes[each][0].ask("megabytes") for each in (OURS, rival) if options.is_full]
    seconds = racing.race(lanes, options.rounds)
    return seconds, {entry: own[0].ask("accuracy") for entry, own in lanes.items()}, megabytes


def ratios_of(seconds):
    def best_peer(*precisions):
        return min(t for (name, p), t in seconds.items() if name != "brisknet" and p in precisions)

    found = {"Against the best float32 peer": best_peer("float32") / seconds[OURS]}
    if ("brisknet", "bfloat16") in seconds:
        ratio = best_peer("float32", "bfloat16") / seconds["brisknet", "bfloat16"]
        found["In bfloat16, against the best peer in either precision"] = ratio
    if ("brisknet", "float64") in seconds:
        for dtype in ("float32", "float64"):
            ratio = seconds["sklearn", dtype] / seconds["brisknet", dtype]
            found[f"Against scikit-learn in {dtype}"] = ratio
    return found


def report(suite, entries, options):
    """Print a Markdown table. Returns whether everyone learned as much."""
    fastest = options.peak_lane.ask("__call__")
    print(f"The peak is {2 * fastest / 1e9:.0f} GFLOP/s. Times are microseconds per step.")
    titles = [
        name if precision == "float32" else f"{name} {precision}" for name, precision in entries
    ]
    racing.print_header(
        "Workload", "Batch", *titles, "Ratio", "Of peak", "Accuracy", *["MB"] * options.is_full
    )
    ratios, all_learned = collections.defaultdict(list), True
    for workload in suite:
        seconds, accuracies, megabytes = measure(workload, entries, options)
        for against, ratio in ratios_of(seconds).items():
            ratios[against].append(ratio)
        low, high = min(accuracies.values()), max(accuracies.values())
        all_learned &= high - low <= LEARNING_MARGIN
        times = {entry: f"{each / workload.steps * 1e6:,.1f}" for entry, each in seconds.items()}
        share = workload.multiply_adds / seconds[OURS] / fastest
        verdict = " UNEQUAL" * (high - low > LEARNING_MARGIN)
        racing.print_row(
            workload.name, workload.batch, *(times.get(each, "") for each in entries),
            f"{ratios['Against the best float32 peer'][-1]:.2f}",
            "" if workload.form == "sparse" else f"{share:.0%}",
            f"{accuracies[OURS]:.3f} ({low:.3f} to {high:.3f}){verdict}",
            *[" / ".join(f"{each:.1f}" for each in megabytes)] * options.is_full,
        )  # fmt: skip
    racing.print_means(ratios)
    return all_learned


def _peak():
    return peak.multiply_adds_per_second


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["mlp", "cnn", "settings"])
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--random", type=int, metavar="N", help="N random shapes instead")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, help="hold everyone to so many cores")
    parser.add_argument("--avx2", action="store_true", help="hold everyone to AVX2")
    parser.add_argument("--only", default="", help="the workloads whose names contain this")
    options = parser.parse_args()
    os.environ.update(racing.HELD_TO_AVX2 if options.avx2 else {})
    suite = {"mlp": workloads.MLPS, "cnn": workloads.CNNS, "settings": workloads.SETTINGS}[
        options.suite
    ]
    if options.random:
        draw = workloads.random_cnns if options.suite == "cnn" else workloads.random_mlps
        suite = draw(options.random, options.seed)
    options.is_full = options.suite != "settings" and not (options.avx2 or options.threads)
    # On a CPU, JAX's convolutions take up to five times as long as PyTorch's.
    peers = ("pytorch",) if options.suite == "cnn" else ("jax", "pytorch", "sklearn")
    entries = [(name, "float32") for name in ("brisknet", *peers)]
    if options.suite == "mlp" and options.is_full:
        if with_bfloat16(host_target()):  # or we compute in float32, and the peers emulate it
            entries += [(name, "bfloat16") for name in ("brisknet", "jax", "pytorch")]
        entries += [(name, "float64") for name in ("brisknet", "sklearn")]
    options.peak_lane = racing.Lane(options.threads)
    options.peak_lane.prepare(_peak)
    if not report([each for each in suite if options.only in each.name], entries, options):
        sys.exit("The contenders did not all learn as much, so their times cannot be compared.")


if __name__ == "__main__":
    with racing.track():
        main()
