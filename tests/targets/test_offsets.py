import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from support import linear, rmse, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, load

rng, (X, _) = np.random.default_rng(0), linear(2400, 0)
X["offset"] = np.log(exposure := np.exp(rng.uniform(-3, 3, 2400)))
rate = np.exp(0.7 * X["a"].to_numpy())
counts, test = rng.poisson(rate * exposure), X[1600:]


def fitted(y, cls=NPTRegressor, table=X, **params):
    return tiny(cls, **{"offset_feature": "offset", "max_steps": 80} | params).fit(table[:1600], y[:1600])


@pytest.fixture(scope="module")
def model():
    return fitted(counts, loss="poisson")


def doubled(table):
    return table.assign(offset=table["offset"] + np.log(2))


def test_doubling_the_exposure_doubles_the_answer(model):
    assert_allclose(model.predict(doubled(test)), 2 * model.predict(test), rtol=1e-5)
    assert rmse(np.log(model.predict(test)), np.log(rate * exposure)[1600:]) < 0.2


def test_a_narrow_target_keeps_its_log_link():
    table = X.assign(offset=X["offset"] / 100)
    model = fitted(100 * np.exp(table["offset"] + X["a"] / 100), table=table, loss="gamma", max_steps=5)
    assert_allclose(model.predict(doubled(table)), 2 * model.predict(table), rtol=1e-5)


def test_the_quantiles_of_a_count_are_whole_and_follow_its_exposure(model):
    quantiles, y = model.predict(test, quantiles=[0.05, 0.95]), counts[1600:]
    assert_array_equal(quantiles, quantiles.round())
    covered = (quantiles[:, 0] <= y) & (y <= quantiles[:, 1])
    assert covered[test["offset"] < -1].mean() > 0.85 and covered[test["offset"] > 1].mean() > 0.8
    assert quantiles[test["offset"] < -2, 1].mean() < 2 < 8 < quantiles[test["offset"] > 2, 1].mean()


def test_other_rows_labels_are_read_without_their_offsets():
    y, table = X["a"].to_numpy() + 1000 * X["offset"].to_numpy(), X.assign(offset=1000 * X["offset"])
    model = fitted(y, table=table)
    assert rmse(model.predict(table[1600:]), y[1600:]) < 0.2
    moved = model.with_context(table[:1600].assign(offset=table["offset"] + 500), y[:1600] + 500)
    assert_allclose(moved.predict(table[1600:]), model.predict(table[1600:]), atol=0.01)


def test_another_models_logit_is_added_to_a_classifiers():
    truth = X["offset"].to_numpy() + X["a"].to_numpy()
    model = fitted(rng.random(2400) < expit(truth), NPTClassifier)
    before, after = (logit(model.predict_proba(rows)[:, 1]) for rows in (test, doubled(test)))
    assert_allclose(after - before, np.log(2), atol=1e-3)
    assert rmse(before, truth[1600:]) < 0.5


def test_it_goes_with_constraints_ids_and_the_offset_alone():
    shop = rng.integers(120, size=2400)
    means = rate * exposure * rng.lognormal(0, 0.5, 120)[shop]
    table = X.assign(shop=[f"s{i}" for i in shop])
    model = fitted(rng.poisson(means), table=table, loss="poisson", monotonic_cst={"a": 1})
    assert_allclose(model.predict(doubled(table)), 2 * model.predict(table), rtol=1e-5)
    assert rmse(np.log(model.predict(table)), np.log(means)) < 0.35
    alone = fitted(counts, table=X[["offset"]], loss="poisson").predict(X[["offset"]])
    assert_allclose(alone / exposure, counts[:1600].sum() / exposure[:1600].sum(), rtol=0.1)


def test_it_is_explained_saved_and_exported(model, tmp_path):
    contributions, base = model.explain(doubled(test[:1]), background=test[:1])
    assert_allclose(contributions[0], [0, 0, 0, 0, 0, base[0]], atol=1e-3 * base[0])
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model", "cpu").predict(test), model.predict(test))
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "model.onnx")
    inputs = {name: test[[name]].to_numpy() for name in test}
    (answers,) = runtime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], inputs)
    assert_allclose(answers[:, 0], model.predict(test), rtol=2e-3)


def test_mistakes_are_named(model):
    with pytest.raises(ValueError, match="'offset', which is missing in 800 row"):
        model.predict(test.assign(offset=np.nan))
    with pytest.raises(ValueError, match="must hold plain numbers"):
        fitted(counts, table=X.assign(offset=np.where(rate > 1, "high", "low")))
    with pytest.raises(ValueError, match="classifier of two classes"):
        fitted(counts % 3, NPTClassifier)


@pytest.mark.parametrize("loss", ["gamma", "squared_error"])
def test_no_bound_stops_an_answer_from_following_its_offset(loss):
    model = fitted(rate * exposure + 1, loss=loss, max_steps=2)
    usual, low = model.predict(test), model.predict(test.assign(offset=test["offset"] - 20))
    assert_allclose(low, usual * np.exp(-20) if loss == "gamma" else usual - 20, rtol=1e-3, atol=1e-12)


def test_an_exposure_of_0_gets_advice_that_works(model):
    table = X.assign(offset=X["offset"].mask(X.index == 3, -np.inf))
    for call in lambda: fitted(counts, table=table, loss="poisson"), lambda: model.predict(table):
        with pytest.raises(ValueError, match="exposure of 0, drop those rows"):
            call()
