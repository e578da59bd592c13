"""Saving and loading."""

import json
import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy

import brisknet
from brisknet import MLPClassifier, MLPRegressor
from brisknet.estimators import loading
from brisknet.io import model_file
from helpers import blobs, line

MODELS = Path(__file__).parent / "models"


@pytest.fixture
def path(tmp_path):
    saved = tmp_path / "model.brisk"
    MLPClassifier(4, max_iter=2).fit(*blobs()).save(saved)
    return saved


def rewrite(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load_file(path)
    change(metadata, tensors)
    safetensors.numpy.save_file(tensors, path, metadata)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["é", "b", "=1"]),
        np.array(["x", "y", "z"], object),
        np.array([True, False, False]),
        np.array([-1.0, 2.0, 7.0], "f4"),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]"),
        np.eye(3, dtype=int),
    ],
)
def test_a_classifier_comes_back_whole(labels, tmp_path):
    X, y = blobs()
    X = pd.DataFrame(1000 * X.astype("f4")).add_prefix("é")
    model = MLPClassifier(
        [9, 5], max_iter=3, dropout=(0.1, 0), early_stopping=True, n_iter_no_change=np.inf
    )
    model.fit(X, labels[y]).save(tmp_path / "model")
    loaded = brisknet.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.history_ == model.history_
    assert loaded.predict(X).dtype == model.predict(X).dtype
    for method in ("predict", "predict_proba", "transform"):
        np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


@pytest.mark.parametrize("how", ["brisk", "memory map"])
@pytest.mark.parametrize("factor", [1, 1000])
def test_a_loaded_model_goes_on_training_exactly(how, factor, tmp_path):
    X, y = line()
    model = MLPRegressor(
        max_iter=3,
        batch_size=64,
        dropout=0.1,
        warm_start=True,
        random_state=np.random.RandomState(0),
    )
    model.fit(X * factor, y * factor)
    if how == "brisk":
        model.save(tmp_path / "model")
        loaded = brisknet.load(tmp_path / "model")
    else:
        joblib.dump(model, tmp_path / "model")
        loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    for each in (model, loaded):
        each.fit(X * factor, y * factor)
    assert loaded.loss_curve_ == model.loss_curve_
    np.testing.assert_array_equal(loaded.coefs_[0], model.coefs_[0])


def test_code_is_never_saved(tmp_path):
    class Custom(MLPClassifier):
        pass

    model = MLPClassifier(max_iter=1, class_weight={0: 2}, scoring=lambda *_: 0).fit(*blobs())
    with pytest.warns(UserWarning, match="scoring"):
        model.save(tmp_path / "model")
    loaded = brisknet.load(tmp_path / "model")
    assert (loaded.scoring, loaded.class_weight) == (None, {0: 2})
    with pytest.raises(ValueError, match="pickle it"):
        Custom(max_iter=1).fit(*blobs()).save(tmp_path / "model")


@pytest.mark.parametrize("keep", [0, 7, 100, -1])
def test_a_truncated_file_is_refused(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="truncated"):
        brisknet.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda metadata, tensors: metadata.update(format_version="999"), "newer"),
        (lambda metadata, tensors: metadata.clear(), "not a brisknet model"),
        (lambda metadata, tensors: metadata.update(description="{}"), "checksum"),
        (
            lambda metadata, tensors: tensors.update(
                {name: each + 1 for name, each in tensors.items()}
            ),
            "checksum",
        ),
    ],
)
def test_an_altered_file_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        brisknet.load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"units": 4', f'"units": {10**15}'),
        ('"Dense"', '"eval"'),
        ('"MLPClassifier"', '"Popen"'),
        ('"units": 4', '"units": -4'),
    ],
)
def test_a_false_description_is_refused_even_with_a_right_checksum(path, old, new):
    def change(metadata, tensors):
        assert old in metadata["description"]
        metadata["description"] = metadata["description"].replace(old, new)
        json.loads(metadata["description"])
        metadata["xxh3_128"] = model_file.checksum(1, metadata["description"], tensors)

    rewrite(path, change)
    with pytest.raises(ValueError, match="does not describe a model"):
        brisknet.load(path)


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*model\.brisk"):
        MLPRegressor(max_iter=1).fit(*line()).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "saved", sorted(MODELS.glob("*/*.brisk")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_format_version_open_and_predict_as_they_did(saved):
    model, X = brisknet.load(saved), pd.read_csv(MODELS / "inputs.csv")
    X = X if saved.stem.startswith("Tabular") else X.filter(like="x").to_numpy()
    found = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    np.testing.assert_allclose(found, np.loadtxt(saved.with_suffix(".txt")), rtol=1e-4)
    if hasattr(model, "partial_fit"):
        n_epochs = len(model.loss_curve_)
        assert len(model.partial_fit(X, model.predict(X)).loss_curve_) == n_epochs + 1


def test_the_current_format_has_a_file_of_each_estimator():
    kept = {path.stem for path in MODELS.glob(f"version-{model_file.FORMAT_VERSION}/*.brisk")}
    assert kept == set(loading.ESTIMATORS)
