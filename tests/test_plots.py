"""The pictures."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brisknet import (
    MLPClassifier,
    MLPRegressor,
    NetClassifier,
    Network,
    TabularRegressor,
    datasets,
    plot,
)
from brisknet.layers import BatchNorm, Conv1D, Conv2D, Conv3D, Dense, MaxPool, Residual
from brisknet.plot.style import BLUE, RED, literals, new_figure
from helpers import line, shop

HOSTILE = np.array([r"$\bad{$ and $5", "<b>_x", "_hidden"])


@pytest.fixture(autouse=True)
def without_a_display_or_side_effects():
    pyplot.switch_backend("agg")
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


def rendered(drawn):
    """A picture's text. Drawing fails on bad mathematics, and warns of a collapsed layout."""
    figure = drawn.figure
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


@pytest.fixture(scope="module")
def rings():
    X, y = datasets.make_rings()
    return MLPClassifier(random_state=42).fit(X, y), X, y


@pytest.mark.parametrize("response", ["classes", "probabilities"])
def test_the_rings_are_blue_inside_and_red_outside_on_equal_axes(rings, response):
    ax = plot.decision_boundary(*rings, response=response)
    mesh = ax.collections[0]
    corners = mesh.get_coordinates()
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2).data
    red = rings[0].predict_proba(centres)[:, 1]
    expected = red if response == "probabilities" else red > 0.5
    np.testing.assert_allclose(mesh.get_array().ravel(), expected, atol=1e-6)
    np.testing.assert_allclose(mesh.to_rgba(np.arange(2))[:, :3], [to_rgb(BLUE), to_rgb(RED)])
    assert red[len(red) // 2 + 150] < 0.5 < red[0]
    assert (ax.get_aspect(), ax.get_xlabel()) == (1, "Feature 1")


@pytest.mark.parametrize("response", ["classes", "probabilities"])
def test_any_classifier_and_any_labels(response, rng):
    X, y = pd.DataFrame(rng.normal(size=(60, 2)), columns=["$a^$", "b"]), HOSTILE[np.arange(60) % 3]
    model, given = LogisticRegression().fit(X, y), new_figure(6, 4).add_subplot()
    assert plot.decision_boundary(model, X, y, response=response, ax=given) is given
    assert {" _hidden", r"\$a^\$"} <= set(rendered(given))
    assert "_hidden" in rendered(plot.mistakes(model, X, y))
    assert not pyplot.get_fignums()[1:]
    with pytest.raises(ValueError, match="two columns"):
        plot.decision_boundary(model, np.eye(3), y)
    with pytest.raises(ValueError, match="needs a classifier"):
        plot.decision_boundary(MLPRegressor(), np.eye(2), y)


def test_a_straight_line_separates_the_rings_features(rings):
    inner, outer = (each.get_offsets()[:, 0] for each in plot.features(*rings).collections)
    assert inner.max() < 0 < outer.min()


def test_curves_and_residuals():
    X, y = line()
    model = make_pipeline(StandardScaler(), MLPRegressor(max_iter=7, early_stopping=True)).fit(X, y)
    training, validation = (each.get_ydata().tolist() for each in plot.history(model).lines)
    assert (training, validation) == (model[-1].loss_curve_, model[-1].history_["val_loss"])
    residuals = plot.mistakes(model, X, y).axes[1].collections[0].get_offsets()
    np.testing.assert_allclose(residuals[:, 1], y - model.predict(X))
    assert "Target" in rendered(plot.features(model, X, y))
    np.testing.assert_array_equal(
        plot.filters(model).axes[0].images[0].get_array(), model[-1].coefs_[0]
    )
    assert "Layer 1: Dense, 100" in rendered(plot.activations(model, X[0]))


@pytest.mark.parametrize(
    ("layers", "shape", "first_layer"),
    [
        ([Conv1D(5, 3), MaxPool(2)], (20, 2), "5 first-layer filters"),
        (
            [BatchNorm(), Conv2D(70, 3), Residual([Conv2D(70, 1)])],
            (8, 8, 3),
            "64 of 70 first-layer filters",
        ),
        ([Conv3D(2, 2)], (4, 5, 6), "2 first-layer filters"),
        ([Dense(9)], (6, 6), "The weights of 9 first-layer units"),
    ],
)
def test_insides_of_each_kind_of_network(layers, shape, first_layer, rng):
    network = Network(layers, shape, 3)
    assert first_layer in rendered(plot.filters(network))
    assert "Output, 3" in rendered(plot.activations(network, rng.normal(size=shape)))
    assert any(
        f"({network.weights[-1].size + 3:,} parameters)" in text
        for text in rendered(plot.network(network))
    )


@pytest.mark.parametrize("n_classes", [2, 26, 50])
def test_the_worst_mistakes_are_shown_as_pictures(n_classes, rng):
    names = np.array(
        [f"a rather long name for class number {each:02}" for each in range(n_classes)]
    )
    X, y = rng.random((200, 3, 8, 8)), names[np.arange(200) % n_classes]
    model = NetClassifier([Conv2D(4, 3)], channels_first=True, max_iter=1, random_state=0).fit(X, y)
    figure = plot.mistakes(model, X, y)
    assert f"The worst of {(model.predict(X) != y).sum()} mistakes in 200" in rendered(figure)
    worst = model.predict_proba(X)[range(200), np.arange(200) % n_classes].argmin()
    np.testing.assert_allclose(
        figure.axes[1].images[0].get_array(), np.moveaxis(X[worst], 0, -1), atol=0.05
    )
    assert rendered(plot.features(model, X, y)).count("Class") == 1


def test_a_tabular_model_and_the_notebook_view():
    X, y = shop(100)
    model = TabularRegressor(n_members=1).fit(
        X.rename(columns={"city": "<i>"}), y, callback=lambda _: True
    )
    assert "Embedded value" in rendered(plot.filters(model))
    assert "Output, 1" in rendered(
        plot.activations(model, X.rename(columns={"city": "<i>"}).iloc[0])
    )
    shown = model._repr_mimebundle_()["text/html"]
    assert "&lt;i&gt;" in shown and "Each of 1 members" in shown
    assert "Total" not in TabularRegressor()._repr_mimebundle_()["text/html"]


def test_a_grid_laid_out_otherwise_is_refused_and_sparse_rows_are_drawn(rng):
    X, y = rng.random((20, 3, 6, 6)), np.arange(20) % 2
    model = NetClassifier([Conv2D(2, 3)], channels_first=True, max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match=r"fitted on \(3, 6, 6\)"):
        plot.activations(model, X[0].T)
    flat = sparse.csr_array(X.reshape(20, -1))
    assert plot.activations(model, flat[[0]]).axes
    assert plot.mistakes(model, flat, y).axes


def test_long_labels_stay_apart():
    labels = [f"Customer segment {each} (retail, online)" for each in ("A", "B", "B2", "long " * 9)]
    short = literals([*labels, "other"], 20)
    assert len(set(short)) == 5 and max(map(len, short)) <= 24
    assert " A " in short[0] and short[-1] == "other"


def test_frames_keep_their_column_names_and_row_labels(rings):
    X = pd.DataFrame(rings[1], index=range(1000, 1200), columns=["a", "b"])
    y = pd.DataFrame({"ring": rings[2]})
    by_name = make_column_transformer((StandardScaler(), ["b", "a"]))
    model = make_pipeline(by_name, LogisticRegression()).fit(X, y.ring)
    assert len(plot.decision_boundary(model, X, y).collections) == 3
    rows = [text for text in rendered(plot.mistakes(model, X, y)) if text.startswith("Row ")]
    named = [int(text[4:].split(":")[0]) for text in rows]
    assert (
        len(named) == 9
        and (model.predict(X.loc[named]) != y.ring.iloc[np.array(named) - 1000]).all()
    )


def test_a_sample_of_many_rows_has_every_class(rng):
    X, y = rng.normal(size=(10_000, 3)), np.arange(10_000) % 2
    drawn = plot.features(MLPClassifier(4, max_iter=1).fit(X, y), X, y).collections
    assert min(len(each.get_offsets()) for each in drawn) > 2000


def test_weights_are_drawn_in_the_units_that_they_were_trained_in():
    X, y = line()
    models = [
        MLPRegressor(max_iter=2, scale=True, random_state=0).fit(X * each, y) for each in (1, 1000)
    ]
    np.testing.assert_allclose(
        *(plot.filters(each).axes[0].images[0].get_array() for each in models)
    )


def test_scores_of_any_size_fit_their_cells():
    results = pd.DataFrame({"depth": [1], "width": [4], "score": [-1.4e12], "score_std": [2e11]})
    assert "-1.4e+12\n\N{PLUS-MINUS SIGN} 2e+11" in rendered(plot.sweep(results))
