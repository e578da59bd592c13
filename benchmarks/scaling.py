"""Growing past one process's memory and cores: maps, sparse input, ranks, and busy machines."""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sklearn import neural_network

import brisknet
import contenders
import racing
import workloads

WIDTH = 100
PYTHON_SECONDS = 1e-4  # of a step on several ranks, with its separate update


def _seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _bytes_allocated(work):
    """The peak of what NumPy and Python hold, which is all that a fit allocates."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def maps(options, folder):
    sizes, random = (options.rows // 10, options.rows), np.random.default_rng(0)
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (options.rows, WIDTH))
    for start in range(0, options.rows, 100_000):
        random.random(dtype=np.float32, out=X[start : start + 100_000])
    y = X[:, :5].argmax(axis=1)
    model = brisknet.MLPClassifier(max_iter=options.epochs, random_state=0).fit(X[:999], y[:999])
    racing.print_header("Call", *(f"{n:,} rows" for n in sizes), "Ratio", "Bytes per added row")
    calls = {
        "`fit`": lambda n: model.set_params(early_stopping=False).fit(X[:n], y[:n]),
        "`fit`, early stopping": lambda n: model.set_params(early_stopping=True).fit(X[:n], y[:n]),
        "`predict`": lambda n: model.predict(X[:n]),
    }
    for label, call in calls.items():
        # The small size runs ten times over, so that both meet as much of the machine's noise.
        rounds = [
            [
                _seconds(lambda: [call(sizes[0]) for _ in range(10)]) / 10,
                _seconds(lambda: call(sizes[1])),
            ]
            for _ in range(options.rounds)
        ]
        times = np.min(rounds, axis=0)
        peaks = [_bytes_allocated(lambda: call(n)) for n in sizes]
        cells = (f"{t:.3f} s, {peak / 1e6:.1f} MB" for t, peak in zip(times, peaks, strict=True))
        per_row = (peaks[1] - peaks[0]) / (sizes[1] - sizes[0])
        racing.print_row(label, *cells, f"{times[1] / times[0]:.1f}", f"{per_row:.1f}")


def _per_step(library, solver, n_columns, n_steps):
    """A further epoch's time, so that making the weights is left out."""
    X, y = workloads.words(200 * n_steps, n_columns, 4)
    model = library.MLPClassifier(32, solver=solver, random_state=0)
    X = X.astype(np.float32)
    model.partial_fit(X[:200], y[:200], classes=np.unique(y))
    return _seconds(lambda: model.partial_fit(X, y)) / n_steps


def sparse(options, folder):
    racing.print_header("Solver", "Columns", "brisknet, ms a step", "scikit-learn", "Ratio")
    for solver in ("sgd", "adam"):
        for n_columns in (10**4, 10**5, 10**6):
            ours = _per_step(brisknet, solver, n_columns, 500 if solver == "sgd" else 30)
            theirs = _per_step(neural_network, solver, n_columns, 5)
            times = (f"{each * 1e3:.2f}" for each in (ours, theirs))
            racing.print_row(solver, f"{n_columns:,}", *times, f"{theirs / ours:.1f}")


def _on_a_rank(options):
    """Both ranks alternate between training together and rank 0 training alone."""
    from mpi4py import MPI

    world, found = MPI.COMM_WORLD, {}
    for workload in workloads.CNNS[:3]:
        X, y, _, _ = workload.load(options.fashion, "float32")
        X, y, steps = X[: 50 * options.batch], y[: 50 * options.batch], 50
        model = brisknet.NetClassifier(
            workload.layers, batch_size=options.batch, max_iter=1, n_threads=1, random_state=0
        )
        times = {"alone": [], "together": [], "reduction": []}
        for _ in range(4 * options.rounds):
            # Each takes a turn alone, since the two cores may differ in speed.
            for rank in range(world.size):
                if rank == world.rank:
                    times["alone"].append(
                        _seconds(lambda: model.set_params(comm=None).fit(X, y)) / steps
                    )
                waiting = world.Ibarrier()
                while not waiting.Test():
                    time.sleep(0.001)
            world.Barrier()
            shard = (X[world.rank :: world.size], y[world.rank :: world.size])
            times["together"].append(
                _seconds(lambda: model.set_params(comm=world).fit(*shard)) / steps
            )
            theta = model.network_.theta
            times["reduction"].append(_seconds(lambda: world.Allreduce(theta, theta.copy())))
        alone = np.mean(world.allgather(np.median(times["alone"])))
        found[workload.name] = [
            theta.size,
            alone,
            np.median(times["together"]),
            np.median(times["reduction"]),
        ]
    if world.rank == 0:
        print(json.dumps(found))


def step_seconds(alone, batch, ranks, reduction):
    """The cost model of docs/scaling.md."""
    wait = (
        np.sqrt(2 * np.log(ranks) * (ranks - 1) / batch)
        if ranks > 2
        else np.sqrt(2 / np.pi / batch)
    )
    return alone / ranks * (1 + wait) + reduction + PYTHON_SECONDS


def ranks(options, folder):
    mpiexec = shutil.which(
        "mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    )
    command = [mpiexec, "-n", "2", "-bind-to", "core", sys.executable, *sys.argv, "--on-a-rank"]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    racing.print_header(
        "Network",
        "Parameters",
        "One rank, ms a step",
        "Two",
        "Ratio",
        "All-reduce",
        "Two, by the model",
    )
    for name, (size, alone, together, reduction) in found.items():
        expected = step_seconds(alone, options.batch, 2, reduction)
        one, two, reduction, expected = (
            f"{each * 1e3:.2f}" for each in (alone, together, reduction, expected)
        )
        racing.print_row(
            name, f"{size:,}", one, two, f"{alone / together:.2f}", reduction, expected
        )


def _hold_a_core():
    while True:
        pass


def contention(options, folder):
    suite = [*workloads.MLPS[1:6:2], workloads.MLPS[2], workloads.CNNS[0]]
    racing.print_header(
        "One thread's time over two threads'",
        *(f"{n} busy process(es)" for n in range(3)),
        "Four fits in threads",
    )
    for workload in suite:
        X, y, _, _ = workload.load(options.fashion, "float32")
        rows = int(min(1e10 * workload.rows * workload.epochs / workload.multiply_adds, 4e5))
        epochs, cells = max(rows // len(y), 1), []
        for n_busy in range(3):
            others = [
                multiprocessing.Process(target=_hold_a_core, daemon=True) for _ in range(n_busy)
            ]
            for each in others:
                each.start()
            fits = [contenders.brisknet(workload, X, y, n_threads=n) for n in (1, 2)]
            rounds = [
                [_seconds(lambda: fit(epochs, rows)) for fit in fits]
                for _ in range(options.rounds + 1)
            ]
            one, two = np.sum(rounds[1:], axis=0)
            cells.append(f"{one / two:.2f}")
            for each in others:
                each.kill()
        with ThreadPoolExecutor(4) as pool:
            fours = [
                [contenders.brisknet(workload, X, y, n_threads=n) for _ in range(4)] for n in (1, 2)
            ]
            rounds = [
                [
                    _seconds(lambda: list(pool.map(lambda fit: fit(epochs, rows), fits)))
                    for fits in fours
                ]
                for _ in range(options.rounds)
            ]
            one, two = np.sum(rounds, axis=0)
        racing.print_row(workload.name, *cells, f"{one / two:.2f}")


PARTS = {part.__name__: part for part in (maps, sparse, ranks, contention)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the larger map")
    parser.add_argument("--epochs", type=int, default=3, help="on the maps")
    parser.add_argument("--batch", type=int, default=256, help="of the ranks, in all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--on-a-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.on_a_rank:
        return _on_a_rank(options)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts or PARTS:
            PARTS[name](options, Path(folder))


if __name__ == "__main__":
    with racing.track():
        main()
