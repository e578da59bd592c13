"""`TabularClassifier` and `TabularRegressor`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import brisknet
from brisknet import Network, TabularClassifier, TabularRegressor
from brisknet.layers import Dense
from brisknet.layers.embedding import Embedding
from brisknet.tables.encoding import Encoding
from brisknet.training.splitting import folds
from helpers import assert_backends_agree, shop

QUICK = {"n_members": 2, "random_state": 0}


@pytest.fixture(scope="module")
def fitted():
    X, y = shop(800)
    return TabularRegressor(**QUICK).fit(X, y)


@pytest.mark.parametrize("width", [1, 8, 19])
def test_embeddings_agree_with_numpy_and_finite_differences(width, engine, dtype, rng):
    layers = [
        Embedding((((2, 1.0), (9, 0.5)), ((300, 2.0),), ((5, 1.0),)), width),
        Dense(7, "tanh"),
    ]
    X, y = rng.uniform(-0.2, 1.2, (70, 4)) * [1, 8, 299, 4], rng.integers(3, size=70)
    X[:, 2] = X[:, 2].round()
    assert_backends_agree(layers, X, y, 3, dtype, engine)
    assert Network(layers, 4, 3, random_state=0).check_gradient(X[:9], y[:9]) < 1e-5


def test_a_raw_frame_is_learned_and_its_columns_explained(fitted):
    assert fitted.score(*shop(500, seed=1)) > 0.9
    read_as = {
        line.split()[0]: " ".join(line.split()[1:]) for line in fitted.summary().splitlines()[1:9]
    }
    for name, expected in {
        "order_id": "ignored an identifier",
        "code": "ignored an identifier",
        "comment": "ignored free text",
        "currency": "ignored constant",
        "income": "number",
        "city": "category 5 levels",
        "member": "number",
        "day": "date",
    }.items():
        assert read_as[name].startswith(expected)
    assert fitted.transform(shop(5)[0]).shape == (5, 256)
    assert len(fitted.history_["val_loss"]) == fitted.n_iter_


def test_columns_go_by_name_whatever_their_order_case_or_type(fitted):
    X, _ = shop(50, seed=1)
    other = X.drop(columns=["code", "comment"]).iloc[:, ::-1].assign(extra=1)
    other = other.assign(
        city=X.city.astype("category"),
        day=X.day.dt.date,
        income=X.income.astype(str),
        member=X.member.astype(str),
    )
    np.testing.assert_allclose(
        fitted.predict(other.rename(columns=str.upper)), fitted.predict(X), rtol=1e-6
    )
    np.testing.assert_array_equal(fitted.predict(pl.from_pandas(X)), fitted.predict(X))
    with pytest.raises(ValueError, match=r"no column 'income' \(the nearest is 'incme'\)"):
        fitted.predict(X.rename(columns={"income": "incme"}))


@pytest.mark.parametrize("dtype_backend", ["numpy_nullable", "pyarrow"])
def test_nullable_and_arrow_types_train_as_plain_ones_do(dtype_backend, fitted):
    X, y = shop(800)
    model = TabularRegressor(**QUICK).fit(X.convert_dtypes(dtype_backend=dtype_backend), y)
    np.testing.assert_array_equal(model.predict(X), fitted.predict(X))


def test_polars_trains_as_pandas_does(fitted):
    X, y = shop(800)
    frame = pl.from_pandas(X).with_columns(
        pl.col("city").cast(pl.Categorical), pl.col("day").cast(pl.Date)
    )
    np.testing.assert_array_equal(
        TabularRegressor(**QUICK).fit(frame, pl.Series(y)).predict(X), fitted.predict(X)
    )


def test_predictions_stay_sane_far_from_the_training_data(fitted):
    X, y = shop(200, seed=1)
    strange = X.assign(
        city="Atlantis", income=[1e300, -np.inf] * 100, day=X.day + pd.Timedelta(days=36_500)
    )
    for frame in (strange, X.assign(city=None, income=None, day=None, member=None)):
        assert np.abs(fitted.predict(frame) - y.mean()).max() < 5 * y.std()


def test_thousands_of_levels_and_several_targets(rng):
    effects, levels = rng.normal(size=(2000, 2)) * [1, 1e6], rng.integers(2000, size=12_000)
    X = pd.DataFrame({"postcode": levels + 10_000, "noise": rng.random(12_000)})
    model = TabularRegressor(n_members=1, column_types={"postcode": "category"}, random_state=0)
    model.fit(X[:10_000], effects[levels[:10_000]], callback=lambda model: model.n_iter_ == 24)
    assert model.score(X[10_000:].astype({"postcode": float}), effects[levels[10_000:]]) > 0.85


def test_probabilities_are_calibrated_and_a_class_of_one_row_is_kept(rng):
    X = rng.normal(size=(7000, 3))
    chance = 1 / (1 + np.exp(-X[:, 0] * 1.5))
    y = np.where(rng.random(7000) < chance, "yes", "no").astype(object)
    y[0] = "rare"
    model = TabularClassifier(**QUICK).fit(X[:2000], y[:2000])
    assert model.classes_.tolist() == ["no", "rare", "yes"]
    found = model.predict_proba(X[2000:])[:, 2].astype(float)
    assert log_loss(y[2000:] == "yes", found) < log_loss(y[2000:] == "yes", chance[2000:]) + 0.02
    for part in np.array_split(np.argsort(found), 5):
        assert found[part].mean() == pytest.approx(chance[2000:][part].mean(), abs=0.06)


def test_folds_keep_groups_whole_and_hold_each_row_out_once(rng):
    groups, classes = rng.integers(40, size=500), rng.integers(3, size=500)
    splits = folds(500, 6, np.random.RandomState(0), classes, groups)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(500))
    assert not any(set(groups[rows]) & set(groups[held]) for rows, held in splits)
    for _, held in folds(500, 5, np.random.RandomState(0), classes, None):
        assert np.abs(np.bincount(classes[held]) - np.bincount(classes) / 5).max() <= 1


def test_groups_keep_the_validation_honest(rng):
    groups = np.arange(600) // 10
    X, y = (
        pd.DataFrame({"customer": groups.astype(str).astype(object) + "x"}),
        rng.normal(size=60)[groups],
    )
    leaky, honest = (
        min(TabularRegressor(**QUICK).fit(X, y, groups=each).history_["val_loss"])
        for each in (None, groups)
    )
    assert honest > 10 * leaky


def test_a_validation_set_or_rows_without_weight_leave_no_trace_in_the_encoding():
    (X, y), (X_val, y_val) = shop(200), shop(100, seed=1)
    X_val = X_val.assign(city="Atlantis", income=1e12)
    given = TabularRegressor(**QUICK).fit(X, y, X_val=X_val, y_val=y_val, callback=lambda _: True)
    assert "5 levels" in given.summary()
    both = pd.concat([X, X_val]), np.concatenate([y, y_val]), np.arange(300) < 200
    np.testing.assert_array_equal(
        TabularRegressor(**QUICK).fit(*both).predict(X),
        TabularRegressor(**QUICK).fit(X, y).predict(X),
    )


def test_the_result_does_not_depend_on_threads_and_survives_saving(fitted, tmp_path):
    X, y = shop(800)
    fitted.save(tmp_path / "model")
    alone = TabularRegressor(n_threads=1, **QUICK).fit(X, y)
    for twin in (alone, brisknet.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(twin.predict(X), fitted.predict(X))
        assert twin.summary() == fitted.summary()


def test_scoring_callbacks_class_weights_and_the_time_limit():
    X, y = shop(400)
    y, seen = y > np.quantile(y, 0.9), []
    model = TabularClassifier(scoring="roc_auc", class_weight={True: 30}, **QUICK)
    model.fit(X, y, callback=lambda model: seen.append(model.predict(X).mean()) or len(seen) == 8)
    assert model.n_iter_ == 8
    assert 0.9 < model.history_["val_score"][-1] <= 1
    assert seen[-1] > 1.3 * y.mean()
    assert TabularClassifier(time_limit=1e-9).fit(X, y).n_iter_ == 1


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"column_types": {"cty": "category"}}, lambda X: X, "nearest is 'city'"),
        ({"column_types": {"city": "text"}}, lambda X: X, "column_types"),
        ({}, lambda X: X[["currency", "code"]], "No column has anything"),
        ({}, lambda X: X[["city", "city"]], "more than one column named 'city'"),
        ({}, lambda X: X[:9], "y has 50"),
    ],
)
def test_bad_input_is_named(settings, change, message):
    X, y = shop(50)
    with pytest.raises(ValueError, match=message):
        TabularRegressor(**settings).fit(change(X), y)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("num_views", lambda n: 10**6 + n),
        ("price", lambda n: f"${n:,}.50"),
        ("preis", lambda n: f"{n:,}".replace(",", ".") + ",5" * (n % 2)),
        ("income", lambda n: str(n) if n % 20 else "unknown"),
        ("day", lambda n: f"{pd.Timestamp(n, unit='D'):%m/%d/%Y}"),
        ("time", lambda n: pd.Timestamp(n, unit="s").time()),
        ("wait", lambda n: str(pd.Timedelta(minutes=n))),
    ],
)
def test_numbers_and_dates_are_used_however_they_are_written(name, write, rng, tmp_path):
    y = rng.permutation(9000)[:300]
    X = pd.DataFrame({name: list(map(write, y.tolist())), "noise": rng.normal(size=300)})
    TabularRegressor(n_members=1, random_state=0).fit(X[:200], y[:200]).save(tmp_path / "m")
    model = brisknet.load(tmp_path / "m")
    assert model.score(X[200:], y[200:]) > 0.85
    readable = np.flatnonzero(y % 20)[:40]
    alone = [model.predict(X.iloc[[row]])[0] for row in readable]
    np.testing.assert_allclose(alone, model.predict(X.iloc[readable]), atol=0.1)


def test_text_where_training_had_numbers_is_pointed_out(fitted):
    X, _ = shop(20)
    with pytest.warns(UserWarning, match="'income' has 20 value.*'lots'"):
        fitted.predict(X.assign(income="lots"))


def test_columns_named_by_numbers_go_by_name(rng):
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=[2020, 2021])
    model = TabularRegressor(**QUICK).fit(X, X[2020])
    for other in (X[[2021, 2020]], X.to_numpy()):
        np.testing.assert_array_equal(model.predict(other), model.predict(X))


def test_a_few_rows_that_are_all_right_do_not_make_it_certain():
    X, y = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, train_size=30, stratify=y, random_state=0)
    model = TabularClassifier(random_state=0).fit(X, y)
    assert log_loss(y_test, model.predict_proba(X_test)) < 0.3


def test_several_words_among_numbers_and_a_few_codes_stay_levels(rng):
    wards = rng.choice([*map(str, range(100, 125)), "ER", "ICU"], 300)
    X = pd.DataFrame({"ward": wards, "answers": rng.choice(["1,1", "1,10", "2,5"], 300)})
    assert [each.kind for each in Encoding.of(X, {}, has_names=True).columns] == ["category"] * 2
