"""The command line on tables."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import brisknet
from brisknet.io import tables
from helpers import run, run_json, shop


def labelled(n_rows, seed=0):
    X, y = shop(n_rows, seed)
    return X.assign(spend=y, tier=np.where(y > 13_500, "=gold", "plain"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    table = labelled(500)
    table.loc[:6, "tier"] = None
    table.to_csv(folder / "train.csv", index=False)
    arguments = ("--target", "TIER", "--drop", "spend", "-o", folder / "m.brisk")
    return folder, run_json("train", folder / "train.csv", *arguments)


@pytest.fixture(autouse=True)
def beside_the_model(trained, tmp_path, monkeypatch):
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    labelled(120, seed=1).to_csv("new.csv", index=False)


def predictions(*arguments):
    result = run("predict", "m.brisk", *arguments)
    assert (result.exit_code, "Warning" in result.stderr) == (0, False), result.stderr
    return pd.read_csv(io.StringIO(result.stdout), dtype=str)


def test_training_reports_the_rare_class_and_the_baselines(trained):
    found = trained[1]
    assert (
        found["task"],
        found["rows_without_target"],
        found["train_rows"] + found["test_rows"],
    ) == ("classification", 7, 493)
    constant, linear = found["baselines"]["constant"], found["baselines"]["linear"]
    assert constant["roc_auc"] == 0.5 and constant["accuracy"] > 0.8
    assert constant["log_loss"] > max(linear["log_loss"], found["log_loss"])
    assert found["average_precision"] > 0.8 > 0.2 > constant["average_precision"]
    assert found["classes"]["=gold"]["recall"] > 0.5
    assert found["leaking_columns"] == []


def test_a_column_that_gives_the_target_away_is_pointed_out():
    result = run("train", "new.csv", "--target", "spend", "--test", "train.csv")
    assert (
        "Task: regression (inferred" in result.stderr
        and "gives the target away" not in result.stderr
    )
    assert all(word in result.stdout for word in ("RMSE", "Linear", "Constant", "free text"))
    assert (
        "'spend' alone gives the target away"
        in run("train", "train.csv", "--target", "tier").stderr
    )


def test_groups_and_later_rows_stay_out_of_training(rng):
    customers, days = np.arange(300) % 30, np.arange(300) // 3
    table = pd.DataFrame(
        {"customer": customers, "twin": [f"c{each}" for each in customers], "day": days}
    )
    table.assign(y=rng.normal(size=30)[customers]).to_csv("groups.csv", index=False)
    assert run_json("train", "groups.csv", "--target", "y")["r2"] > 0.9
    assert run_json("train", "groups.csv", "--target", "y", "--group", "customer")["r2"] < 0.2
    table.assign(y=days + 0.5).sample(frac=1, random_state=0).to_csv("days.csv", index=False)
    found = run_json("train", "days.csv", "--target", "y", "--split-by", "day")
    assert found["test_rows"] == 60
    assert found["baselines"]["constant"]["rmse"] == pytest.approx(
        np.hypot(50, np.std(np.arange(20)))
    )


def test_prediction_matches_python_whatever_the_files_form(monkeypatch):
    table = pd.read_csv("new.csv", parse_dates=["day"])
    expected = predictions("new.csv", "--proba")
    assert list(expected) == ["prediction", "proba_=gold", "proba_plain"]
    np.testing.assert_allclose(
        expected["proba_plain"].astype(float),
        brisknet.load("m.brisk").predict_proba(table)[:, 1],
        atol=1e-6,
    )
    assert set(expected.prediction) == {"'=gold", "plain"}
    other = table.drop(columns=["tier", "code"]).iloc[:, ::-1].rename(columns=str.title)
    other.to_csv("other.csv", sep=";", decimal=",", date_format="%d/%m/%Y", index=False)
    other.to_parquet("other.parquet")
    other.to_excel("other.xlsx", index=False)
    table.drop(columns="tier").to_csv("bare.csv", header=False, index=False)
    monkeypatch.setattr(tables, "CHUNK_CELLS", 200)
    for name in ("other.csv", "other.parquet", "other.xlsx", "bare.csv"):
        pd.testing.assert_frame_equal(predictions(name, "--proba"), expected)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_kept_columns_are_verbatim_and_thresholds_apply(suffix, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 500)
    pd.read_csv("new.csv").assign(ref=[f"{row:05}" for row in range(120)]).to_csv(
        "new.csv", index=False
    )
    assert (
        run(
            "predict",
            "m.brisk",
            "new.csv",
            "--keep",
            "ref",
            "--threshold",
            0,
            "-o",
            f"out.{suffix}",
        ).exit_code
        == 0
    )
    found = brisknet.read_table(f"out.{suffix}")
    assert found.to_numpy().tolist() == [[f"{row:05}", "plain"] for row in range(120)]


@pytest.mark.parametrize(
    ("column", "value"), [("city", "Atlantis"), ("income", "lots"), ("day", None)]
)
def test_drift_is_reported_and_strict_leaves_the_output_alone(column, value):
    pd.read_csv("new.csv").assign(**{column: value}).to_csv("new.csv", index=False)
    result = run("predict", "m.brisk", "new.csv")
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 121)
    assert f"Column '{column}' is 100%" in result.stderr
    Path("out.csv").write_text("earlier")
    before = sorted(Path().iterdir())
    assert run("predict", "m.brisk", "new.csv", "--strict", "-o", "out.csv").exit_code == 2
    assert (Path("out.csv").read_text(), sorted(Path().iterdir())) == ("earlier", before)


def test_evaluate_and_info():
    table = pd.read_csv("new.csv", parse_dates=["day"])
    assert run_json("evaluate", "m.brisk", "new.csv")["accuracy"] == brisknet.load("m.brisk").score(
        table, table.tier
    )
    table.assign(tier=table.tier + ".").to_csv("dotted.csv", index=False)
    assert "do not match the training labels" in run("evaluate", "m.brisk", "dotted.csv").stderr
    assert "free text" in run("info", "m.brisk").stdout


def test_export():
    assert run("export", "m.brisk", "m.onnx").exit_code == 0
    session = pytest.importorskip("onnxruntime").InferenceSession("m.onnx")
    assert [each.name for each in session.get_inputs()] == ["income", "city", "member", "day"]


def test_a_stray_label_among_numeric_classes_is_not_taken_for_a_missing_one():
    table = pd.read_csv("new.csv").assign(tier=lambda table: (table.tier == "plain") * 1)
    table.to_csv("numbered.csv", index=False)
    run_json("train", "numbered.csv", "--target", "tier", "-o", "numbered.brisk")
    table.astype({"tier": float}).to_csv("numbered.csv", index=False)
    assert run_json("evaluate", "numbered.brisk", "numbered.csv")["rows"] == 120
    table.assign(tier=["yes", *table.tier[1:]]).to_csv("numbered.csv", index=False)
    assert "['yes'] do not match" in run("evaluate", "numbered.brisk", "numbered.csv").stderr


@pytest.mark.parametrize("labels", [("+1", "-1"), ("10%", "20%"), ("31/01/2024", "29/02/2024")])
def test_labels_are_scored_as_they_were_trained(labels):
    table = pd.read_csv("new.csv")
    table.assign(tier=np.where(table.member, *labels)).to_csv("odd.csv", index=False)
    run_json("train", "odd.csv", "--target", "tier", "--task", "classification", "-o", "o.brisk")
    assert run_json("evaluate", "o.brisk", "odd.csv")["accuracy"] == 1


def test_a_decimal_mark_carries_over_unless_the_separator_speaks_against_it(rng):
    table = pd.DataFrame({"kg": rng.uniform(1, 3, 150).round(3), "at": "12:30"})
    table.loc[::2, "at"] = [f"{hour % 24}:{hour % 60:02}" for hour in range(75)]
    table.assign(y=10 * table.kg).to_csv("german.csv", sep=";", decimal=",", index=False)
    run_json("train", "german.csv", "--target", "y", "-o", "m.brisk")
    for text in ("kg;at\n1,125;9:15\n", "kg\tat\n1,125\t9:15\n", "kg,at\n1.125,9:15\n"):
        Path("one.csv").write_text(text)
        assert float(predictions("one.csv").prediction[0]) == pytest.approx(11.25, abs=1)


def test_copies_of_a_training_row_are_not_held_out(rng):
    noise = pd.DataFrame(rng.normal(size=(150, 6)), columns=list("abcdey"))
    pd.concat([noise] * 3).to_csv("copies.csv", index=False)
    assert run_json("train", "copies.csv", "--target", "y")["r2"] < 0.1
    few_kinds = pd.DataFrame(rng.integers(5, size=(300, 2)), columns=["a", "b"])
    few_kinds.assign(y=noise.y.to_numpy()[5 * few_kinds.a + few_kinds.b]).to_csv("few.csv")
    assert run_json("train", "few.csv", "--target", "y", "--drop", "Unnamed: 0")["r2"] > 0.9


def test_a_test_file_is_checked_after_one_epoch():
    table, train = pd.read_csv("new.csv"), ("train", "new.csv", "--target", "tier", "--test")
    for faulty, message in (
        (table.drop(columns="income"), "no column 'income'"),
        (table.assign(tier="new"), "do not match"),
    ):
        faulty.to_csv("faulty.csv", index=False)
        errors = run(*train, "faulty.csv").stderr
        assert message in errors and errors.count("Iteration") == 1
    table.assign(city="Atlantis").to_csv("drifted.csv", index=False)
    assert "Column 'city' is 100%" in run(*train, "drifted.csv").stderr


@pytest.mark.parametrize("has_names", [True, False])
def test_a_model_from_python_reads_tables_too(has_names, rng):
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=["a", "b"])
    X.assign(y=X.a > 0).to_csv("plain.csv", index=False)
    given = X if has_names else X.to_numpy()
    model = brisknet.MLPClassifier(max_iter=5).fit(given, X.a > 0)
    model.save("plain.brisk")
    assert run_json("evaluate", "plain.brisk", "plain.csv", "--target", "y")[
        "accuracy"
    ] == model.score(given, X.a > 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "new.csv"), "--target"),
        (("train", "new.csv", "--target", "teir"), "nearest is 'tier'"),
        (("train", "new.csv", "--target", "code"), "too many for classes"),
        (("train", "new.csv", "--target", "tier", "--task", "regression"), "is not a number"),
        (("train", "new.csv", "--target", "tier", "--type", "city=word"), "COLUMN=KIND"),
        (("train", "new.csv", "--target", "tier", "--epochs", 3), "--epochs is not for tables"),
        (("train", "new.csv", "--target", "tier", "--encoding", "klingon"), "klingon"),
        (("predict", "m.brisk", "new.csv", "-o", "new.csv"), "overwrite the input"),
        (("predict", "m.brisk", "new.csv", "-o", "m.brisk"), "overwrite the input"),
        (("predict", "m.brisk", "lacking.csv"), "no column 'income', 'day'"),
        (("predict", "m.brisk", "cut.csv"), "line 121"),
        (("predict", "m.brisk", "new.csv", "-o", "out.csv.gz"), "format must be .csv or"),
        (("export", "m.brisk", "m.brisk"), "overwrite the input"),
        (("export", "m.brisk", "train.csv"), "format must be .onnx"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(arguments, message):
    pd.read_csv("new.csv").drop(columns=["income", "day"]).to_csv("lacking.csv", index=False)
    Path("cut.csv").write_bytes(Path("new.csv").read_bytes()[:-30])
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
