import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import coverage, rmse, tiny

from npt_sklearn import NPTRegressor, load

rng, days = np.random.default_rng(0), np.arange(800)
X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=800), "x": rng.normal(size=800)})
rest = X["x"].to_numpy() + 0.3 * rng.normal(size=800)


def fitted(y, **params):
    return tiny(NPTRegressor, validation_split="last", max_steps=80, **params).fit(X[:600], y[:600])


def test_a_steady_trend_carries_on_and_is_saved(tmp_path):
    y = 10 + 0.05 * days + rest
    model = fitted(y)
    assert rmse(model.predict(X[600:]), y[600:]) < 0.8 and coverage(model, X[600:], y[600:]) > 0.7
    assert model.n_steps_ <= 80
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model", device="cpu").predict(X), model.predict(X))


def test_a_wild_date_gives_a_bounded_answer_of_the_targets_sign():
    model, wild = fitted(40 - 0.05 * days + rest), X[:2].assign(day=pd.to_datetime(["1800", "2250"]))
    past, future = model.predict(wild)
    assert 0 < future < 1 and 40 < past < 80 and model.predict(wild, quantiles=[0.01]).min() > 0


def test_the_trend_follows_the_date_and_not_a_row_number():
    table = X.assign(day=X["day"].dt.floor("7D"), row=days % 600)
    y = 10 + 0.05 * days + rest
    model = tiny(NPTRegressor, validation_split="last").fit(table[:600], y[:600])
    assert rmse(model.predict(table[600:]), y[600:]) < 2


def test_with_a_log_link_the_trend_multiplies():
    y = np.exp(0.005 * days + 0.2 * rest)
    assert np.mean(fitted(y, loss="gamma").predict(X[700:]) / y[700:]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "level", [0 * days, 3 * np.sin(days / 95), 5 * (days > 200)], ids=["flat", "a season", "a step"]
)
def test_what_is_no_steady_trend_is_not_carried_on(level):
    model = tiny(NPTRegressor, validation_split="last", max_steps=2).fit(X[:600], (level + rest)[:600])
    assert model._model.encoder.trend.slopes == [0]


def test_the_newest_rows_are_trained_on_in_the_end_and_not_before():
    """Their labels are shuffled among them, which leaves the target's scale as it is."""
    other = np.r_[rest[:720], rest[720:][::-1]]
    params = {"validation_split": "last", "max_steps": 11, "dropout": 0.0, "p_feature": 0.0}
    first, second = (tiny(NPTRegressor, **params).fit(X[["x"]], y) for y in (rest, other))
    assert first.history_[0]["train_loss"] == second.history_[0]["train_loss"] and first.n_steps_ == 11
    assert not first.net_.module_.label_head.weight.equal(second.net_.module_.label_head.weight)
