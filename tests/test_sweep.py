"""The depth and width lab."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from brisknet import MLPClassifier, NetRegressor, TabularClassifier, datasets, plot, sweep
from brisknet.plot.style import new_figure
from helpers import line, run, run_json, shop

RINGS = datasets.make_rings()


def test_depth_separates_the_rings_whatever_runs_the_fits():
    model = MLPClassifier(learning_rate_init=0.02, random_state=0)
    results = sweep(model, *RINGS, depths=[1, 0], widths=[2, 32])
    assert results[["depth", "width", "parameters"]].to_numpy().tolist() == [
        [0, 0, 3],
        [1, 2, 9],
        [1, 32, 129],
    ]
    assert results.score[0] < 0.8 and results.score[2] == 1 and results.score_std[1] > 0
    with joblib.parallel_config("loky"):
        in_processes = sweep(model, *RINGS, depths=[1, 0], widths=[2, 32], n_jobs=2)
    for other in (in_processes, sweep(model, *RINGS, depths=[1, 0], widths=[2, 32], n_jobs=1)):
        pd.testing.assert_frame_equal(
            other.drop(columns="seconds"), results.drop(columns="seconds")
        )


def test_jobs_share_the_cores(monkeypatch):
    monkeypatch.setattr("brisknet.lab.available_threads", lambda: 8)
    results = sweep(
        NetRegressor(max_iter=1),
        *line(),
        [1],
        [4],
        n_jobs=3,
        scoring=lambda model, X, y: model.n_threads,
    )
    assert results.score.tolist() == [2]


def test_a_failed_cell_loses_no_other():
    with pytest.warns(UserWarning, match="1 of 2 cells"):
        results = sweep(MLPClassifier(dropout=[0.1], max_iter=5), *RINGS, depths=[1, 2], widths=[8])
    assert results.score.isna().tolist() == [False, True]
    assert "dropout has 1 rates" in results.error[1]
    assert "failed" in [
        text.get_text() for text in plot.sweep(results, ax=new_figure(5, 4).add_subplot()).texts
    ]
    with pytest.raises(ValueError, match=r"Every fit failed.*NaN"):
        sweep(MLPClassifier(), RINGS[0] * np.nan, RINGS[1])
    with pytest.raises(ValueError, match="MLP or Net"):
        sweep(TabularClassifier(), *RINGS)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = shop(300)
    X.assign(y=y).to_csv("shop.csv", index=False)
    found = run_json(
        "sweep", "shop.csv", "--target", "y", "--depths", "0,1", "--widths", "8", "--out", "lab"
    )
    assert [cell["score"] for cell in found["cells"]] == pytest.approx(
        pd.read_csv("lab/sweep.csv").score.tolist()
    )
    assert min(cell["score"] for cell in found["cells"]) > 0.3
    assert (tmp_path / "lab/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "Spread"
        in run("sweep", "shop.csv", "--target", "y", "--depths", "0", "--seeds", "1").stdout
    )
    assert run("sweep", "shop.csv", "--target", "y", "--depths", "deep").exit_code == 2


def test_fits_that_were_cut_short_are_pointed_out():
    with pytest.warns(ConvergenceWarning, match=r"depth \[0, 1\] were still improving"):
        sweep(MLPClassifier(max_iter=3), *RINGS, depths=[0, 1], widths=[4])
