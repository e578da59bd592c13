"""The command line."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import brisknet
from brisknet.cli.shorthand import parse_layers
from brisknet.layers import (
    Activation,
    AvgPool,
    BatchNorm,
    Conv1D,
    Dense,
    Dropout,
    GlobalAvgPool,
    MaxPool,
)
from helpers import idx_bytes, line, run, run_json, write_idx_pair

DIGITS = load_digits()
IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_needs_none_of_the_heavy_libraries():
    program = (
        "import sys, brisknet.cli; assert not {'sklearn', 'numpy', 'llvmlite'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert "train" in subprocess.check_output(
        [sys.executable, "-m", "brisknet", "--help"], text=True
    )


def test_the_demo_shows_that_only_the_mlps_separate_the_rings():
    rows = [line.split() for line in run("demo").stdout.splitlines()[1:5]]
    ours, theirs = ([float(row[column].rstrip("%")) for row in rows] for column in (-6, -3))
    assert ours[0] < 75 and ours[1:] == theirs[1:] and min(ours[1:]) > 95
    with Image.open("brisknet-demo/rings.png") as picture:
        assert picture.width > 2 * picture.height


def test_idx_images_without_labels_are_predicted_but_not_scored(tmp_path):
    model = brisknet.NetClassifier([], max_iter=2).fit(IMAGES, LABELS)
    model.save(tmp_path / "model.brisk")
    (tmp_path / "new-images-idx3-ubyte").write_bytes(idx_bytes(IMAGES[:9]))
    found = run("predict", tmp_path / "model.brisk", tmp_path).stdout.split()
    assert found == ["prediction", *map(str, model.predict(IMAGES[:9]))]
    assert "no labels" in run("evaluate", tmp_path / "model.brisk", tmp_path).stderr


def test_training_on_idx_files(tmp_path):
    write_idx_pair(tmp_path, "train", IMAGES[:1500], LABELS[:1500], ".gz")
    assert run_json("train", ".", "--layers", "", "--epochs", 1)["test_rows"] == 300
    write_idx_pair(tmp_path, "t10k", IMAGES[1500:], LABELS[1500:])
    found = run_json("train", ".", "--layers", "64 32", "--epochs", 15, "-o", "m.brisk")
    assert (found["train_rows"], found["epochs"], found["classes"]["0"]["count"]) == (1500, 15, 27)
    assert found["accuracy"] == brisknet.load("m.brisk").score(IMAGES[1500:], LABELS[1500:]) > 0.88
    assert run_json("info", "m.brisk")["layers"] == ["Dense(64)", "Dense(32)"]
    assert "Dense(64)" in run("info", "m.brisk").stdout


def test_folders_named_by_numbers_can_be_a_regression(tmp_path):
    for row in range(40):
        (tmp_path / "data" / str(row % 4)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 50 * (row % 4)).save(f"data/{row % 4}/{row}.png")
    found = run_json("train", "data", "--task", "regression", "--layers", "", "-o", "m.brisk")
    assert min(found["r2"], run_json("evaluate", "m.brisk", "data")["r2"]) > 0.99


def test_training_on_folders_of_images_stores_their_size(tmp_path):
    for row in range(300):
        folder = tmp_path / ("train" if row < 250 else "test") / f"digit {LABELS[row]}"
        folder.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(IMAGES[row]).resize((16 + row % 9, 20))
        image.convert("RGB" if row % 2 else "L").save(
            folder / f"{row}.{'png' if row % 3 else 'jpg'}"
        )
    result = run(
        "train", "train", "--test", "test", "--image-size", 12, "--epochs", 12, "-o", "m.brisk"
    )
    assert "Iteration 12" in result.stderr
    assert "parts of the data, not classes" in run("train", ".").stderr
    assert "digit 7" in result.stdout and "Iteration" not in result.stdout
    assert float(result.stdout.split("Network")[1].split("%")[0]) > 85
    assert run_json("info", "m.brisk")["input_shape"] == [12, 12]
    assert "is for arrays" in run("train", "train", "--channels-first").stderr
    header, *rows = run("predict", "m.brisk", "test").stdout.splitlines()
    assert (header, len(rows)) == ("file,prediction", 50)
    accuracy = np.mean([row.split("/")[0] == row.split(",")[1] for row in rows])
    assert run_json("evaluate", "m.brisk", "test")["accuracy"] == accuracy > 0.85


def test_training_on_archives_of_signals_and_of_numeric_targets(rng):
    y = np.arange(80) % 2
    X = rng.normal(size=(80, 3, 60)) * (1 + 2 * y[:, None, None])
    np.savez(
        "signals.npz",
        X_train=X[:60],
        y_train=np.eye(2)[y[:60]],
        X_test=X[60:],
        y_test=np.eye(2)[y[60:]],
    )
    assert "grid_rank=1" in run("train", "signals.npz").stderr
    arguments = (
        "--grid-rank",
        1,
        "--channels-first",
        "--layers",
        "conv8 pool gap",
        "--augment",
        "flip",
    )
    assert run_json("train", "signals.npz", *arguments)["accuracy"] > 0.9
    np.savez("line.npz", *line())
    found = run_json("train", "line.npz")
    assert (found["task"], found["r2"] > 0.95) == ("regression", True)


def test_the_shorthand():
    text = "conv8k5s2 bn Tanh, pool avgpool3 conv4 bn gap dropout.25 32 gelu 16"
    assert parse_layers(text, 1) == [
        Conv1D(8, 5, 2, "same", activation="identity"), BatchNorm(), Activation("tanh"),
        MaxPool((2,)), AvgPool((3,)), Conv1D(4, 3, padding="same"), BatchNorm(), GlobalAvgPool(),
        Dropout(0.25), Dense(32, "identity"), Activation("gelu"), Dense(16),
    ]  # fmt: skip


def test_info_describes_the_machine(target):
    assert run_json("info")["instruction_set"] == target
    assert "Threads" in run("info").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "missing.npz"), "does not exist"),
        (("train", "."), "no PNG or JPEG"),
        (("train", "text.npz"), "Cannot read text.npz"),
        (("train", "unlabelled.npz"), "no labels"),
        (("train", "good.npz", "--layers", "conv"), "'conv' in --layers"),
        (("train", "good.npz", "--layers", "dropout2"), "rate"),
        (("train", "good.npz", "--layers", "pool pool pool pool"), "Layer 4"),
        (("train", "good.npz", "-o", "good.npz"), "overwrite the input"),
        (("train", "good.npz", "-o", "nowhere/m.brisk"), "no folder"),
        (("train", "good.npz", "--test", "other.npz"), "do not match the training labels"),
        (("train", "good.npz", "--image-size", 5), "folders of PNG"),
        (("info", "good.npz"), "not a brisknet model"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(arguments, message, tmp_path):
    np.savez("good.npz", X=IMAGES[:50], y=LABELS[:50])
    np.savez("other.npz", X=IMAGES[:50], y=LABELS[:50] + 1)
    np.savez("unlabelled.npz", X=IMAGES[:50])
    (tmp_path / "text.npz").write_text("a,b")
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
