"""A fit that is killed goes on from its checkpoint, and ends with the same bits."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import brisknet
from brisknet import MLPClassifier, MLPRegressor, NetClassifier, TabularRegressor
from brisknet.backends.native import sharing
from brisknet.estimators import checkpoints
from brisknet.layers import BatchNorm, Conv2D, Dropout, MaxPool
from helpers import blobs, line, shop

pytestmark = pytest.mark.usefixtures("saves_at_every_chance")


@pytest.fixture
def saves_at_every_chance(monkeypatch):
    monkeypatch.setattr(checkpoints, "FREE_SECONDS", np.inf)


def pictures(n_rows=60):
    random = np.random.default_rng(0)
    return random.integers(256, size=(n_rows, 14, 14), dtype=np.uint8), random.integers(
        3, size=n_rows
    )


CASES = {
    "plain": (MLPClassifier(9, max_iter=7, batch_size=64, dropout=0.2), blobs()),
    "stopping": (MLPClassifier(9, early_stopping=True, n_iter_no_change=5), blobs()),
    "adaptive": (
        MLPRegressor("huber", 9, solver="sgd", learning_rate="adaptive", tol=1, n_iter_no_change=1),
        [1000 * each for each in line()],
    ),
    "images": (
        NetClassifier(
            [Conv2D(4, 3), BatchNorm(), MaxPool(2), Dropout(0.3)],
            max_iter=6,
            augment=["shift", "flip"],
        ),
        pictures(),
    ),
    "table": (TabularRegressor(n_members=2), shop(40)),
}

# Whole numbers, since the data must have the same bits on every machine to find its entry.
COUNTS = np.arange(60)[:, None] * [3, 5, 7, 11] % 13
KEPT = {
    "stopping": (CASES["stopping"][0], (COUNTS, COUNTS[:, 0] % 3)),
    "images": (CASES["images"][0], (np.tile(COUNTS, 9).reshape(60, 6, 6), COUNTS[:, 0] % 3)),
    "table": (CASES["table"][0], (COUNTS, COUNTS.sum(axis=1))),
}


class Killed(BaseException):
    pass


def killed_after(n_saves, model, *data, **named):
    write, saves = checkpoints.write_model_file, []

    def dying(*arguments):
        saves.append(write(*arguments))
        if len(saves) == n_saves:
            raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(checkpoints, "write_model_file", dying)
        model.fit(*data, **named)


def epochs_run(model, *data, **named):
    seen = []
    model.fit(*data, callback=lambda model: seen.append(model.n_iter_), **named)
    return seen


def assert_same(found, expected, X):
    np.testing.assert_array_equal(found.network_._model.state, expected.network_._model.state)
    np.testing.assert_array_equal(found.predict(X), expected.predict(X))
    np.testing.assert_equal(*({**each.history_, "seconds": None} for each in (found, expected)))
    assert found.n_iter_ == expected.n_iter_


@pytest.mark.parametrize("name", CASES)
def test_a_fit_that_dies_twice_ends_as_one_that_never_did(name, tmp_path, monkeypatch):
    if name == "table":
        monkeypatch.setattr("brisknet.estimators.table_recipe.MOST_EPOCHS", 30)
    model, (X, y) = CASES[name]
    expected = clone(model).set_params(random_state=0).fit(X, y)
    model = clone(expected).set_params(checkpoint=tmp_path)
    killed_after(3, clone(model), X, y)
    killed_after(2, clone(model).set_params(n_threads=1), X, y)
    assert epochs_run(model, X, y) == list(range(4, expected.n_iter_ + 1))
    assert_same(model, expected, X)
    assert epochs_run(model, X, y) == []
    assert_same(model, expected, X)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_long_epoch_is_saved_part_way(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "SLOTS_PER_RUN", 1)
    model, (X, y) = CASES["images"]
    expected = clone(model).set_params(random_state=0, max_iter=1).fit(X, y)
    model, steps = clone(expected).set_params(checkpoint=tmp_path), []
    killed_after(3, model, X, y)
    monkeypatch.setattr(
        checkpoints,
        "write_model_file",
        lambda _, content, __: steps.append(content["fit"]["state"].steps),
    )
    assert_same(model.fit(X, y), expected, X)
    assert steps == [2, 3, 4]


@pytest.mark.parametrize("name", ["stopping", "table"])
def test_without_a_seed_the_resumed_fit_keeps_its_weights_and_its_split(
    name, tmp_path, monkeypatch
):
    monkeypatch.setattr("brisknet.estimators.table_recipe.MOST_EPOCHS", 15)
    model, (X, y) = CASES[name]
    np.random.seed(0)
    expected = clone(model).set_params(checkpoint=tmp_path / "whole").fit(X, y)
    np.random.seed(0)
    model = clone(model).set_params(checkpoint=tmp_path / "killed")
    killed_after(3, model, X, y)
    assert_same(clone(model).fit(X, y), expected, X)


def test_warm_fits_each_have_an_entry(tmp_path):
    X, y = blobs()

    def first_fit(checkpoint):
        return MLPClassifier(
            max_iter=4, warm_start=True, random_state=0, checkpoint=checkpoint
        ).fit(X, y)

    killed_after(3, first_fit(tmp_path), X, y)
    model = first_fit(tmp_path)
    assert epochs_run(model, X, y) == [3, 4]
    assert_same(model, first_fit(None).fit(X, y), X)


def test_lbfgs_keeps_its_result(tmp_path):
    (X, y), model = line(), MLPRegressor(solver="lbfgs", max_iter=9, random_state=0)
    expected = clone(model).fit(X, y)
    assert len(epochs_run(model.set_params(checkpoint=tmp_path), X, y)) == 9
    assert epochs_run(model, X, y) == []
    assert_same(model, expected, X)


def test_other_data_or_settings_never_touch_an_entry(tmp_path):
    (X, y), model = blobs(), MLPClassifier(4, max_iter=2, warm_start=True, checkpoint=tmp_path)
    clone(model).fit(X, y)
    (entry,) = tmp_path.iterdir()
    content, nudged, by_hand = entry.read_bytes(), X.copy(), clone(model)
    nudged[-1, -1] += 1e-9
    by_hand.coefs_, by_hand.intercepts_ = (
        [np.ones((8, 4)), np.ones((4, 3))],
        [np.ones(4), np.ones(3)],
    )
    settings = [{"alpha": 0.1}, {"random_state": 0}, {"max_iter": 3}, {"precision": "float32"}]
    settings += [{"scoring": lambda *_: 0}, {"scoring": lambda *_: 1}]
    others = [(clone(model).set_params(**each), X, y, {}) for each in settings]
    others += [(clone(model), nudged, y, {}), (clone(model), X, y[::-1], {}), (by_hand, X, y, {})]
    for named in ({"sample_weight": y + 1}, {"groups": y}, {"X_val": X, "y_val": y}):
        others.append((clone(model), X, y, named))
    for other, *data, named in others:
        assert epochs_run(other, *data, **named)[0] == 1
    assert len(list(tmp_path.iterdir())) == 1 + len(others)
    assert entry.read_bytes() == content


def test_parallel_folds_share_a_folder(tmp_path):
    model = MLPClassifier(max_iter=5, random_state=0)
    expected = cross_val_score(model, *blobs())
    for _ in range(2):
        found = cross_val_score(model.set_params(checkpoint=str(tmp_path)), *blobs(), n_jobs=2)
        np.testing.assert_array_equal(found, expected)
        assert len(list(tmp_path.iterdir())) == 5


def test_a_full_disk_loses_neither_the_checkpoint_nor_the_fit(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (X, y), model = blobs(), MLPClassifier(max_iter=6, random_state=0, checkpoint=tmp_path)
    killed_after(3, model, X, y)
    (entry,) = tmp_path.iterdir()
    content = entry.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.warns(UserWarning, match="No space left"):
        assert epochs_run(model, X, y) == [3, 4, 5, 6]
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [content]


def test_a_damaged_or_misplaced_entry_is_refused_and_left_alone(tmp_path):
    (X, y), model = blobs(), MLPClassifier(max_iter=2, checkpoint=tmp_path)
    model.fit(X, y)
    (entry,) = tmp_path.iterdir()
    model.fit(-X, y)
    (other,) = set(tmp_path.iterdir()) - {entry}
    for content, message in (
        (entry.read_bytes()[:-9], "truncated"),
        (other.read_bytes(), "other data"),
    ):
        entry.write_bytes(content)
        with pytest.raises(ValueError, match=f"{message}.*remove that file"):
            model.fit(X, y)
        assert entry.read_bytes() == content
    with pytest.raises(ValueError, match="is a checkpoint"):
        brisknet.load(other)
    with pytest.raises(OSError, match=other.name):
        model.set_params(checkpoint=other).fit(X, y)


@pytest.mark.parametrize("name", ["stopping", "images", "table"])
def test_checkpoints_of_every_format_version_resume(name, tmp_path, monkeypatch):
    monkeypatch.setattr("brisknet.estimators.table_recipe.HIDDEN_WIDTHS", (4,))
    model, (X, y) = KEPT[name]
    for folder in Path(__file__).parent.glob("models/*/checkpoints"):
        shutil.copytree(folder, tmp_path / folder.parent.name)
    assert list(tmp_path.iterdir())
    for folder in tmp_path.iterdir():
        model = clone(model).set_params(checkpoint=folder, random_state=0)
        assert epochs_run(model, X, y)[0] == 3
        np.testing.assert_allclose(
            model.history_["loss"][:5],
            clone(model).set_params(checkpoint=None).fit(X, y).history_["loss"][:5],
            rtol=1e-3,
        )


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_the_command_survives_kill_and_sigterm(tmp_path):
    X, y = pictures(1000)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    command = [sys.executable, "-m", "brisknet", "train", "data.npz", "--epochs", "60"]
    command += ["--layers", "conv8 bn pool dropout0.2 16", "--augment", "shift", "-o"]
    options = {
        "cwd": tmp_path,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    subprocess.run([*command, "whole.brisk"], check=True, **options)
    command += ["resumed.brisk", "--checkpoint", "runs"]
    for number, pause in ((signal.SIGKILL, 0.003), (signal.SIGTERM, 0.011)):
        with subprocess.Popen(command, **options) as process:
            lines = (line for line in process.stderr if line.startswith("Iteration"))
            for _ in range(4):
                next(lines)
            time.sleep(pause)
            process.send_signal(number)
        assert process.returncode == -number
    assert "Resuming" in subprocess.run(command, check=True, **options).stderr
    assert_same(*(brisknet.load(tmp_path / f"{name}.brisk") for name in ("resumed", "whole")), X)
    assert len(list((tmp_path / "runs").iterdir())) == 1
