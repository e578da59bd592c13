"""Everything but long fits: prediction, streams, searches, files, and whole processes."""

import argparse
import collections
import compileall
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn import neural_network
from sklearn.model_selection import GridSearchCV

import brisknet
import racing
import workloads

ROWS = (1, 64, 300, 100_000)
MOST_WORK = 2e10  # multiply-adds in one call, which cuts the rows of large networks


def _reader(name, method, workload, folder, n_rows):
    X = np.resize(np.load(folder / "X.npy"), (n_rows, *workload.shape))
    if name == "brisknet":
        return functools.partial(getattr(_loaded(folder / "model.brisk", workload), method), X)
    run, size = _session(folder / f"{method}.onnx", workload).run, 1024 if workload.is_mlp else 64
    if n_rows <= size:
        return functools.partial(run, None, {"X": X})
    # It is many times faster on pieces, whose activations stay in the caches.
    return lambda: np.concatenate(
        [run(None, {"X": X[i : i + size]})[0] for i in range(0, n_rows, size)]
    )


@functools.lru_cache(1)
def _loaded(path, workload):
    return brisknet.load(path)


@functools.lru_cache(1)
def _session(path, workload):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(path, options)


def _export(workload, folder, fashion):
    """A trained model, and for ONNX Runtime the least graph for each method."""
    import onnx

    X, y, X_test, _ = workload.load(fashion, "float32")
    X, y = X[:5000], y[:5000]
    if workload.is_mlp:
        model = brisknet.MLPClassifier([layer.units for layer in workload.layers], max_iter=3)
    else:
        model = brisknet.NetClassifier(workload.layers, max_iter=1, scale=False)
    model.set_params(random_state=0).fit(X, y).save(folder / "model.brisk")
    model.to_onnx(folder / "whole.onnx")
    np.save(folder / "X.npy", X_test)
    whole = onnx.shape_inference.infer_shapes(onnx.load(folder / "whole.onnx"))
    last = [node for node in whole.graph.node if node.op_type in ("Gemm", "MatMul")][-1]
    for method, output in (("predict_proba", "probabilities"), ("transform", last.input[0])):
        onnx.save(
            onnx.utils.Extractor(whole).extract_model(["X"], [output]), folder / f"{method}.onnx"
        )
    return model.network_._model.architecture.multiply_adds


def prediction(options, folder):
    lanes = {"brisknet": [racing.Lane()], "onnxruntime": [racing.Lane(), racing.Lane(1)]}
    suite = [*workloads.MLPS, *workloads.CNNS]
    if options.random:
        suite = [
            *workloads.random_mlps(options.random, options.seed),
            *workloads.random_cnns(options.random, options.seed),
        ]
    calls = [("predict_proba", n) for n in ROWS] + [("transform", n) for n in ROWS]
    racing.print_header(
        "Network",
        "Most rows",
        *(f"{method} {n:,}".replace("100,000", "most") for method, n in calls),
    )
    ratios = collections.defaultdict(list)
    for workload in (each for each in suite if options.only in each.name):
        most = min(ROWS[-1], int(round(MOST_WORK / _export(workload, folder, options.fashion), -2)))
        cells = []
        for method, n_rows in calls:
            for name, own in lanes.items():
                for lane in own:
                    lane.prepare(_reader, name, method, workload, folder, min(n_rows, most))
            ours, theirs = racing.race(lanes, options.rounds, 0.03).values()
            ratios[f"{method} of {'MLPs' if workload.is_mlp else 'CNNs'}"].append(theirs / ours)
            cells.append(f"{_duration(ours)} ({theirs / ours:.2f})")
        racing.print_row(workload.name, f"{most:,}", *cells)
    racing.print_means(ratios)


def _duration(seconds):
    unit, factor = next(
        each for each in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * each[1] >= 1
    )
    return f"{seconds * factor:.3g} {unit}"


def _library(name):
    return brisknet if name == "brisknet" else neural_network


def _stream(name, workload, n_rows):
    X, y, *_ = workload.load(None, "float64")
    model = _library(name).MLPClassifier([layer.units for layer in workload.layers])
    model.partial_fit(X[:n_rows], y[:n_rows], classes=np.unique(y))
    random = np.random.default_rng(0)
    batches = itertools.cycle(
        [(X[rows], y[rows]) for rows in random.integers(len(y), size=(99, n_rows))]
    )
    return lambda: model.partial_fit(*next(batches))


def _search(name, n_jobs):
    X, y, *_ = workloads.USUAL.load(None, "float64")
    model = _library(name).MLPClassifier(max_iter=10, random_state=0)
    search = GridSearchCV(
        model, {"alpha": [1e-4, 1e-2], "hidden_layer_sizes": [32, 100]}, n_jobs=n_jobs
    )
    search.fit(X[:300], y[:300])
    return lambda: search.fit(X[:5000], y[:5000])


def _files(name, action, width, folder):
    X, y, *_ = workloads.USUAL.load(None, "float32")
    model, path = (
        _library(name).MLPClassifier((width, width), max_iter=1).fit(X[:400], y[:400]),
        folder / name,
    )
    save = model.save if name == "brisknet" else functools.partial(joblib.dump, model)
    save(path)
    load = brisknet.load if name == "brisknet" else joblib.load
    return functools.partial(save if action == "save" else load, path)


def _compare(title, cases, options):
    """`cases` are (label, what makes the timed call, its arguments after the library's name)."""
    lanes = {"brisknet": [racing.Lane()], "sklearn": [racing.Lane(), racing.Lane(1)]}
    racing.print_header(title, "brisknet", "scikit-learn", "Ratio")
    ratios = []
    for label, make, *arguments in cases:
        for name, own in lanes.items():
            for lane in own:
                lane.prepare(make, name, *arguments)
        ours, theirs = racing.race(lanes, options.rounds, 0.1).values()
        ratios.append(theirs / ours)
        racing.print_row(label, _duration(ours), _duration(theirs), f"{ratios[-1]:.2f}")
    racing.print_means({title: ratios})
    return [lane for own in lanes.values() for lane in own]


def _stop_workers():
    """A process cannot end while joblib's are waiting for more work."""
    joblib.externals.loky.get_reusable_executor().shutdown()


def streams(options, folder):
    suite = [*workloads.MLPS[:4], *workloads.random_mlps(options.random or 2, options.seed)]
    cases = [(f"{each.name}, {n} row(s)", _stream, each, n) for each in suite for n in (1, 32)]
    _compare("partial_fit", cases, options)


def others(options, folder):
    cases = [(f"GridSearchCV, n_jobs={n}", _search, n) for n in (1, 2)]
    cases += [
        (f"{action}, 60-{width}-{width}-6", _files, action, width, folder)
        for action in ("save", "load")
        for width in (100, 1000)
    ]
    for lane in _compare("Searches and files", cases, options):
        lane.prepare(_stop_workers)


def _seconds(arguments, folder, cache):
    start, environment = time.perf_counter(), os.environ | {"BRISKNET_CACHE": str(cache)}
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def processes(options, folder):
    compileall.compile_dir(Path(brisknet.__file__).parent, quiet=1)  # as installing it would
    X, y = brisknet.datasets.make_rings()
    np.savez(folder / "rings.npz", X=X, y=y)
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_csv(folder / "rings.csv", index=False)
    fit = "import numpy; from {} import MLPClassifier; "
    fit += "MLPClassifier((100, 100), random_state=0).fit(**numpy.load('rings.npz'))"
    scripts = {
        "`import brisknet`, or `sklearn`": ["import brisknet", "import sklearn"],
        "A script that fits the rings": [
            fit.format("brisknet"),
            fit.format("sklearn.neural_network"),
        ],
    }
    cases = {label: [["-c", each] for each in pair] for label, pair in scripts.items()}
    for command in (
        "train rings.csv --target y -o model.brisk", "predict model.brisk rings.csv",
        "evaluate model.brisk rings.csv", "export model.brisk model.onnx", "info",
        "sweep rings.csv --target y --seeds 1", "demo",
    ):  # fmt: skip
        cases[f"`brisknet {command.split()[0]}`"] = [["-m", "brisknet", *command.split()]]
    racing.print_header("From start to exit", "Cold cache", "Warm cache", "scikit-learn", "Ratio")
    for index, (label, both) in enumerate(cases.items()):
        if options.only not in label:
            continue
        cache = folder / f"cache{index}"
        cold = _seconds(both[0], folder, cache)
        rounds = 3 * options.rounds if both[1:] else 1
        warm = np.min([[_seconds(each, folder, cache) for each in both] for _ in range(rounds)], 0)
        peer = (_duration(warm[1]), f"{warm[1] / warm[0]:.2f}") if both[1:] else ("", "")
        racing.print_row(label, _duration(cold), _duration(warm[0]), *peer)


PARTS = {part.__name__: part for part in (prediction, streams, others, processes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument(
        "--random", type=int, metavar="N", help="N random shapes of each kind instead"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", default="", help="the networks or processes whose names contain this"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts or PARTS:
            PARTS[name](options, Path(folder))


if __name__ == "__main__":
    with racing.track():
        main()
