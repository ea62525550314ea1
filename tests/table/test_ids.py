"""Columns of many values, which are read from the context."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import coverage, linear, rmse, shops, tiny

from npt_sklearn import DataWarning, NPTClassifier, NPTRegressor, inspection, load
from npt_sklearn._encoding.features import FeatureEncoder

X, y = shops(1500, 250)
X_test, y_test = shops(500, 250, seed=1)


@pytest.fixture(scope="module")
def model():
    return tiny(NPTRegressor, max_steps=80).fit(X, y)


def test_a_row_reads_the_rows_of_its_shop(model):
    assert model.column_kinds_["shop"] == "categorical" and model._model.encoder.schema.level_counts == ()
    assert rmse(model.predict(X_test), y_test) < 0.7  # 2 without the shops
    assert 0.82 < coverage(model, X_test, y_test) < 0.98
    assert inspection.row_corruption(model, X_test, y_test, n_repeats=1, random_state=0).increase > 1


def test_they_are_saved_and_match_in_another_spelling(model, tmp_path):
    model.save(tmp_path / "model")
    respelt = X_test.assign(shop=X_test["shop"].str.lower() + " ")
    assert_array_equal(load(tmp_path / "model", device="cpu").predict(respelt), model.predict(X_test))


def test_the_same_context_gives_the_same_answers(model):
    assert_allclose(model.with_context(X, y).predict(X_test), model.predict(X_test), atol=1e-4)


def test_shops_that_fit_never_met_count_once_they_are_appended(model):
    X_later, y_later = shops(2000, 250, seed=2, first=125)
    updated = model.with_context(X_later[:1500], y_later[:1500], append=True)
    before, after = (rmse(m.predict(X_later[1500:]), y_later[1500:]) for m in (model, updated))
    assert after < 0.5 * before


def test_weights_count_in_what_is_read(model):
    row = X_test[:1].assign(shop="new")
    rows, labels = (
        pd.concat([row.assign(b=b) for b in np.linspace(-0.1, 0.1, 8)]),
        y_test[0] + np.repeat([3, -3], 4),
    )
    high, low = (
        model.with_context(rows, labels, np.repeat(w, 4), append=True).predict(row)
        for w in ([2, 0.01], [0.01, 2])
    )
    assert high - low > 4


def test_a_batch_of_unknown_ids_gets_a_warning_and_one_alone_does_not(recwarn):
    """Where `fit` has found entities, new ones are expected. With groups, it seeks none."""
    model = tiny(NPTRegressor, max_steps=1).fit(X, y, groups=np.arange(len(X)))
    model.predict(X_test[:1].assign(shop="new"))
    assert not recwarn
    with pytest.warns(DataWarning, match="'shop' has only IDs that the context lacks, such as 'S"):
        model.predict(X_test.assign(shop=X_test["shop"] + "-b"))


@pytest.mark.slow
def test_they_serve_several_classes_and_several_targets():
    edges = np.quantile(y, [1 / 3, 2 / 3])
    assert (
        tiny(NPTClassifier, max_steps=60)
        .fit(X, np.digitize(y, edges))
        .score(X_test, np.digitize(y_test, edges))
        > 0.75
    )
    both = tiny(NPTRegressor, max_steps=60).fit(X, np.c_[y, X["a"] - y])
    assert both.score(X_test, np.c_[y_test, X_test["a"] - y_test]) > 0.85


@pytest.mark.slow
def test_a_pair_of_columns_is_read_where_neither_tells_anything_alone():
    rng = np.random.default_rng(0)
    user, kind, effects = rng.integers(300, size=6000), rng.integers(2, size=6000), rng.normal(size=300)
    X, y = pd.DataFrame({"user": [f"u{i}" for i in user], "kind": kind == 1}), effects[user] * (2 * kind - 1)
    y += 0.2 * rng.normal(size=6000)
    assert tiny(NPTRegressor, max_steps=50).fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > 0.85


@pytest.mark.parametrize("n_values", [100, 10**9], ids=["random", "unique"])
@pytest.mark.slow_variants
def test_ids_without_signal_change_nothing(n_values):
    (X, _), rng = linear(500, 1), np.random.default_rng(1)
    noise, ids = rng.normal(size=500), [f"id{i}" for i in rng.integers(n_values, size=500)]
    without, with_ids = (
        tiny(NPTRegressor).fit(table, noise).predict(table, quantiles=[0.05, 0.5])
        for table in (X, X.assign(id=ids))
    )
    assert_allclose(with_ids, without, atol=1e-5)


def test_integers_are_ids_only_where_equal_ones_share_what_near_ones_do_not():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.integers(1000, 1300, (3000, 3)), columns=["shop", "price", "noise"])
    labels = (
        rng.normal(size=1300)[numbers["shop"]]
        + np.sin(numbers["price"].to_numpy() / 20)
        + rng.normal(size=3000)
    )
    encoder = FeatureEncoder.fit(numbers, labels=labels[:, None])
    assert (
        encoder.kinds == {"shop": "categorical", "price": "numeric", "noise": "numeric"}
        and encoder.n_ids == 1
    )


@pytest.mark.filterwarnings("error")
def test_appended_shops_get_no_warning_in_a_column_that_also_has_levels():
    model, later = tiny(NPTRegressor).fit(*shops(1300, 60)), shops(600, 60, seed=2, first=40)
    assert model._model.encoder.schema.level_counts == (60,)
    assert model.with_context(*later, append=True).predict(later[0]).shape == (600,)


@pytest.mark.slow
def test_an_id_with_few_rows_that_only_changes_a_slope_is_learnt():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(60, size=1300), rng.normal(size=1300)
    X, y = pd.DataFrame({"shop": [f"S{i}" for i in shop], "x": x}), np.where(shop % 2, x, -x)
    assert tiny(NPTRegressor, max_steps=100).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.8


@pytest.mark.slow
def test_the_training_rows_as_a_new_context_change_nothing_even_if_they_have_copies():
    X, y = shops(300, 60)
    X, y, new = pd.concat([X] * 4), np.tile(y, 4), shops(50, 60, seed=1)[0]
    model = tiny(NPTRegressor, max_steps=30).fit(X, y)
    np.testing.assert_allclose(model.with_context(X, y).predict(new), model.predict(new), atol=1e-5)


@pytest.mark.slow
def test_ids_are_read_whatever_the_default_dtype_of_torch():
    X, y = shops(300, 60)
    torch.set_default_dtype(torch.float64)
    try:
        model = pickle.loads(pickle.dumps(tiny(NPTRegressor, max_steps=40).fit(X, y)))
        assert model.score(*shops(100, 60, seed=1)) > 0.7
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.slow
def test_a_pair_is_found_behind_any_number_of_other_columns():
    rng = np.random.default_rng(0)
    ids, flags = rng.integers(150, size=(2500, 4)), rng.random((2500, 56)) < 0.5
    y = rng.normal(size=150)[ids[:, -1]] * np.where(flags[:, -1], 1, -1) + 0.2 * rng.normal(size=2500)
    X = pd.DataFrame(ids).astype(str).radd("k").add_prefix("id").join(pd.DataFrame(flags).add_prefix("flag"))
    assert tiny(NPTRegressor, max_steps=50).fit(X[:2200], y[:2200]).score(X[2200:], y[2200:]) > 0.6


def test_integers_are_ids_under_very_uneven_weights_too():
    rng, shop = np.random.default_rng(0), np.repeat(np.arange(300), 5)
    labels = rng.normal(size=(300, 1))[shop] + 0.3 * rng.normal(size=(1500, 1))
    weights = np.exp(2 * rng.normal(size=1500))
    assert FeatureEncoder.fit(pd.DataFrame(shop), labels=labels, weights=weights).kinds == {0: "categorical"}


def test_a_large_batch_does_not_mix_rows_whose_ids_differ():
    (X, y), later = shops(400, 80), shops(2000, 80, seed=1)[0]
    model = tiny(NPTClassifier).fit(X, y > 0)
    assert model._model.spreading_guard is None
    assert_allclose(model.predict_proba(later), model.set_params(transductive=False).predict_proba(later))


@pytest.mark.slow
def test_one_large_appended_count_does_not_blow_up_the_answers_for_its_id():
    X, signal = shops(1600, 100)
    y = np.random.default_rng(0).poisson(np.exp(signal / 4)).astype(float)
    model = tiny(NPTRegressor, loss="poisson", max_steps=60).fit(X[:1500], y[:1500])
    updated = model.with_context(X[1500:], np.r_[1000, y[1501:]], append=True)
    same_shop = X[:1500].assign(shop=X["shop"][1500])
    encodings = [m._model.statistics.read(m._model.encoder.encode(same_shop)) for m in (model, updated)]
    assert (encodings[1] - encodings[0]).abs().max() < 2
    assert np.median(updated.predict(same_shop) / model.predict(same_shop)) < 5
