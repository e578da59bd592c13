"""Hypothesis's choice of networks against NumPy, and of bytes against our parsers.

BRISKNET_CASES sets how many cases each test gets.
"""

import contextlib
import gzip
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

import brisknet
from brisknet import NetClassifier
from brisknet.cli.shorthand import parse_layers
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.io import model_file
from brisknet.io.idx import read_idx
from brisknet.layers import BatchNorm, Dense, Dropout, Layer
from helpers import before_a_guard_page, idx_bytes
from random_networks import SMOOTH, random_network


def cases(usual):
    return settings(
        max_examples=int(os.environ.get("BRISKNET_CASES", usual)), derandomize=True, database=None,
        deadline=None, suppress_health_check=list(HealthCheck),
    )  # fmt: skip


SEEDS = st.integers(0, 2**32 - 1)
TRAINING = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0, 0.1]),
        "weight_decay": st.sampled_from([0, 0.1]),
        "label_smoothing": st.sampled_from([0, 0.1]),
        "nesterovs_momentum": st.booleans(),
        "scale": st.booleans(),
        "n_threads": st.sampled_from([1, 2, 3, 16]),
    }
)


def assert_trains_as_numpy_does(X, y, dtype, **chosen):
    """A step and a ragged one. The input ends at a page that cannot be touched."""
    native, reference = (
        NetClassifier(
            solver="sgd",
            learning_rate_init=1e-4,
            learning_rate="constant",
            max_iter=1,
            random_state=0,
            **chosen,
            **choice,
        )
        for choice in (
            {"backend": "native", "precision": dtype.name},
            {"backend": "numpy", "precision": "float64"},
        )
    )
    guarded = X if sparse.issparse(X) else before_a_guard_page(X)
    native.fit(guarded, y), reference.fit(X, y)
    tolerance = 1e-8 if dtype == np.float64 else 2e-3
    # The velocity is the gradient, at a scale where an error in it shows.
    velocity, expected = native._training.moments, reference._training.moments
    np.testing.assert_allclose(velocity, expected, atol=tolerance * (np.abs(expected).max() + 1e-5))
    np.testing.assert_allclose(
        native.predict_proba(guarded), reference.predict_proba(X), atol=tolerance
    )


@st.composite
def dense_stacks(draw, activations):
    dense = st.builds(Dense, st.integers(1, 20) | st.integers(1, 300), st.sampled_from(activations))
    return draw(st.lists(dense | dense | st.just(Dropout(0.3)) | st.just(BatchNorm()), max_size=4))


@pytest.mark.filterwarnings("ignore::UserWarning")
@cases(25)
@given(data=st.data(), seed=SEEDS, training=TRAINING)
def test_dense_networks_train_as_on_numpy(data, seed, training, target, dtype):
    layers = data.draw(dense_stacks(HIDDEN_ACTIVATIONS if dtype == np.float64 else SMOOTH))
    # Each normalisation of a constant column magnifies rounding 300 times, as very few rows do.
    assume(dtype == np.float64 or layers.count(BatchNorm()) < 2)
    least = 12 if BatchNorm() in layers else 1
    batch, width, n_classes = (
        data.draw(st.integers(*ends)) for ends in ((least, 300), (1, 400), (2, 40))
    )
    n_rows, random = batch + data.draw(st.integers(least, batch)), np.random.default_rng(seed)
    X = random.normal(size=(n_rows, width)) * (
        random.random((n_rows, width)) < data.draw(st.sampled_from([0.3, 1]))
    )
    # The statistics of float32 data are found in float32, whatever the network's precision.
    singles = [] if training["scale"] and dtype == np.float64 else [np.float32]
    form = data.draw(st.sampled_from([np.float64, sparse.csr_array, *singles]))
    y = random.integers(n_classes, size=n_rows)
    assert_trains_as_numpy_does(form(X), y, dtype, layers=layers, batch_size=batch, **training)


@pytest.mark.filterwarnings("ignore::UserWarning")
@cases(15)
@given(seed=SEEDS, training=TRAINING, augment=st.sampled_from([None, ("shift", "flip")]))
def test_convolutional_networks_train_as_on_numpy(seed, training, augment, target, dtype):
    layers, X, y = random_network(seed, smooth=dtype == np.float32)
    random = np.random.default_rng(seed)
    X = np.concatenate([X, random.normal(size=(12, *X.shape[1:]))]).astype(dtype)
    y = random.integers(3, size=len(X))
    chosen = {"grid_rank": X.ndim - 2, "augment": augment, "batch_size": len(X) // 2 + 1}
    assert_trains_as_numpy_does(X, y, dtype, layers=layers, **chosen, **training)


PIECES = [
    "conv",
    "pool",
    "avg",
    "max",
    "dropout",
    "dense",
    "k",
    "s",
    "bn",
    "gap",
    "relu",
    " ",
    " ",
    ",",
    ".",
    "0",
    "3",
    "32",
    "9" * 12,
    "-",
    "\u0663",
    "\u0130",
]


@cases(300)
@given(
    text=st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(),
    rank=st.integers(1, 3),
)
def test_any_shorthand_gives_layers_or_names_the_word(text, rank):
    try:
        layers = parse_layers(text, rank)
    except ValueError as error:
        assert "in --layers" in str(error)
    else:
        assert len(layers) == len(text.replace(",", " ").split())
        assert all(isinstance(each, Layer) for each in layers)


@st.composite
def damaged(draw, content):
    content = bytearray(content)
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, 12) | st.integers(0, len(content)))
        content[start : start + draw(st.integers(0, 5))] = draw(st.binary(max_size=5))
    return bytes(content)


IDX = idx_bytes(np.arange(24).reshape(2, 3, 4))


@cases(300)
@given(
    content=damaged(IDX) | damaged(gzip.compress(IDX, mtime=0)) | damaged(IDX).map(gzip.compress)
)
def test_any_idx_file_gives_all_its_bytes_or_is_named(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    try:
        found = read_idx(tmp_path / "file")
    except ValueError as error:
        assert "Cannot read" in str(error)
    else:
        plain = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        assert 4 + 4 * found.ndim + found.nbytes == len(plain)


MODELS = sorted(Path(__file__).parent.glob("models/*/*.brisk"))
JSON = st.sampled_from(
    [
        None,
        True,
        0,
        -1,
        1,
        3,
        10**6,
        10**12,
        10**30,
        0.5,
        "",
        "relu",
        [],
        {},
        [1],
        {"tuple": []},
        {"tuple": [10**9]},
        {"float": "nan"},
        {"same_as": "model"},
        {"dict": {}},
    ]
)


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict) and len(value[key]) < 50:
            yield from places_in(value[key])


@pytest.mark.filterwarnings("ignore")
@cases(300)
@given(data=st.data(), saved=st.sampled_from(MODELS))
def test_any_description_gives_a_model_or_an_error_and_never_a_crash(data, saved, tmp_path):
    with safetensors.safe_open(saved, "numpy") as file:
        metadata = file.metadata()
    tensors, description = safetensors.numpy.load_file(saved), json.loads(metadata["description"])
    places = list(places_in(description))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = data.draw(
        JSON | st.sampled_from(sorted(tensors)).map(lambda name: {"tensor": name})
    )
    metadata["description"] = json.dumps(description)
    metadata["xxh3_128"] = model_file.checksum(
        int(metadata["format_version"]), metadata["description"], tensors
    )
    safetensors.numpy.save_file(tensors, tmp_path / "model", metadata)
    try:
        model = brisknet.load(tmp_path / "model")
    except ValueError as error:
        assert "does not describe a model" in str(error)
        return
    X = pd.read_csv(saved.parent.parent / "inputs.csv")
    X = X if saved.stem.startswith("Tabular") else X.filter(like="x").to_numpy()
    # Whoever forges a checksum may get any exception from the model, but not into a kernel.
    with contextlib.suppress(Exception):
        model.partial_fit(X, model.predict(X))


@cases(200)
@given(content=damaged(MODELS[0].read_bytes()))
def test_any_damage_to_a_model_file_is_refused_or_changes_nothing(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    try:
        found = brisknet.load(tmp_path / "model")
    except ValueError as error:
        assert "damaged" in str(error) or "newer" in str(error)
    else:
        np.testing.assert_array_equal(found.network_.theta, brisknet.load(MODELS[0]).network_.theta)
