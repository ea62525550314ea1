"""Events in time order, which form no series."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import coverage, rmse, tiny

from npt_sklearn import DataWarning, NPTRegressor, load
from npt_sklearn._table.inputs import FitInputs
from npt_sklearn._table.split import Split
from npt_sklearn._table.timeline import Timeline

rng, days = np.random.default_rng(0), np.arange(800)
X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=800), "x": rng.normal(size=800)})
rest = X["x"].to_numpy() + 0.3 * rng.normal(size=800)


def fitted(y, **params):
    return tiny(NPTRegressor, validation_split="last", series_features=None, max_steps=80, **params).fit(
        X[:600], y[:600]
    )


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
    model = tiny(NPTRegressor, validation_split="last", series_features=None).fit(table[:600], y[:600])
    assert rmse(model.predict(table[600:]), y[600:]) < 2


def test_with_a_log_link_the_trend_multiplies():
    y = np.exp(0.005 * days + 0.2 * rest)
    assert np.mean(fitted(y, loss="gamma").predict(X[700:]) / y[700:]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "level", [0 * days, 3 * np.sin(days / 95), 5 * (days > 200)], ids=["flat", "a season", "a step"]
)
def test_what_is_no_steady_trend_is_not_carried_on(level):
    model = tiny(NPTRegressor, validation_split="last", series_features=None, max_steps=2).fit(
        X[:600], (level + rest)[:600]
    )
    assert model._model.encoder.trend.slopes == [0]


def test_the_newest_rows_are_trained_on_in_the_end_and_not_before():
    """Their labels are shuffled among them, which leaves the target's scale as it is."""
    other = np.r_[rest[:720], rest[720:][::-1]]
    params = {"validation_split": "last", "max_steps": 11, "dropout": 0.0, "p_feature": 0.0}
    first, second = (tiny(NPTRegressor, **params).fit(X[["x"]], y) for y in (rest, other))
    assert first.history_[0]["train_loss"] == second.history_[0]["train_loss"] and first.n_steps_ == 11
    assert not first.net_.module_.label_head.weight.equal(second.net_.module_.label_head.weight)


RISING = 10 + 0.05 * days + rest


def in_time(**params):
    return tiny(
        NPTRegressor, **{"validation_split": "last", "series_features": None, "max_steps": 2} | params
    )


@pytest.mark.parametrize(
    "order", [days[::-1], np.argsort(days % 5, kind="stable")], ids=["newest first", "a panel"]
)
@pytest.mark.slow_variants
def test_dates_that_do_not_rise_get_a_warning_unless_the_user_has_spoken(order):
    table, y = X.iloc[order], RISING[order]
    for columns in table, table.assign(row=days):
        with pytest.warns(DataWarning, match="'day' does not rise from row to row.*time_feature"):
            in_time().fit(columns, y)
    with warnings.catch_warnings(action="error"):
        in_time().fit(table.assign(sold=X["day"].to_numpy()), y)
        for time_feature in None, "day", 0:
            in_time(time_feature=time_feature).fit(table, y)


def test_two_numbers_that_follow_the_rows_get_a_warning_and_the_row_number_is_not_taken():
    with pytest.warns(DataWarning, match="'week' was taken for the time"):
        in_time().fit(pd.DataFrame({"row": days, "week": days // 7}), RISING)


@pytest.mark.parametrize("time", [X["day"], days * 1.5, X["day"].dt.strftime("%d %b %Y")])
@pytest.mark.slow_variants
def test_with_time_feature_the_order_of_the_rows_changes_nothing_but_their_numbers(time):
    table, order = X.assign(day=time), np.random.default_rng(1).permutation(600)
    weights = 1.0 + days % 3
    in_order, shuffled = (
        in_time(time_feature="day", max_steps=10).fit(table.iloc[rows], RISING[rows], weights[rows])
        for rows in (days[:600], order)
    )
    assert_allclose(shuffled.predict(table[600:]), in_order.predict(table[600:]), atol=1e-3)
    assert_array_equal(
        order[shuffled.neighbors(table[600:620], 1)[1]], in_order.neighbors(table[600:620], 1)[1]
    )


def test_the_rows_of_a_moment_stay_on_one_side_of_every_split(monkeypatch):
    splits, draw = [], Split.draw
    monkeypatch.setattr(Split, "draw", lambda *arguments: splits.append(draw(*arguments)) or splits[0])
    table = X.assign(day=np.random.default_rng(1).integers(23, size=800) ** 2 // 20)
    model = in_time(time_feature="day").fit(table, rest)
    (split,), rows = splits, model._model.table.rows
    moments = split.inputs.frame["day"].to_numpy()
    assert moments[split.shared].min() > moments[~split.shared].max() and 0.03 < split.shared.mean() <= 0.1
    assert pd.Series(split.barred_groups(rows)).groupby(moments).nunique().max() == 1
    for own, others in split.folds(~split.shared):
        assert moments[others].max(initial=-1) < moments[own].min()


@pytest.mark.parametrize("time_feature", ["auto", pytest.param("day", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("rows", "date", "message"),
    [
        ([300], "2202-01-01", "far from the others, as with.*2202"),
        ([599], "9999-12-31", "far from the others, as with.*9999"),
        (days[3:600:8], None, None),
    ],
)
@pytest.mark.slow_variants
def test_a_few_wrong_or_missing_dates_change_little(time_feature, rows, date, message):
    table = X.astype({"day": "M8[s]"})
    table.loc[rows, "day"] = pd.Timestamp(date)
    with pytest.warns(DataWarning, match=message) if message else warnings.catch_warnings(action="error"):
        model = in_time(time_feature=time_feature, max_steps=60).fit(table[:600], RISING[:600])
    assert rmse(model.predict(table[600:]), RISING[600:]) < 0.6  # the noise is 0.3
    undated = table[599:600].assign(day=pd.NaT)
    assert model.predict(undated)[0] == pytest.approx(RISING[599], abs=2)  # and 15 less in mid-period


@pytest.mark.slow
def test_a_warm_start_follows_much_later_dates():
    model = in_time(warm_start=True, max_steps=50).fit(X[:200], RISING[:200]).fit(X[:700], RISING[:700])
    assert rmse(model.predict(X[700:]), RISING[700:]) < 0.6
    model.fit(X[700:715], RISING[700:715])  # too few rows to show a trend, so the earlier one stays
    assert np.mean(model.predict(X[780:]) - RISING[780:]) == pytest.approx(0, abs=1)


def test_what_a_steep_trend_leaves_of_the_labels_is_scaled_again():
    labels = in_time().fit(X, days + rest)._model.table.rows.labels
    assert labels.mean().abs() < 0.1 and labels.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("time_feature", ["auto", "day"])
def test_a_day_number_with_strong_daily_effects_is_no_id(time_feature):
    day = days // 8
    y = 3 * np.random.default_rng(1).normal(size=100)[day] + rest
    assert in_time(time_feature=time_feature).fit(X.assign(day=day), y).column_kinds_["day"] == "numeric"
    assert tiny(NPTRegressor, max_steps=1).fit(X.assign(day=day), y).column_kinds_["day"] == "categorical"


@pytest.mark.parametrize(
    ("time_feature", "message"),
    [
        ("shop", "'shop'.*'north'"),
        ("when", "time_feature has 'when'.*'day'"),
        ("year", "'year', which is the same in every row"),
        (["day"], "time_feature must be the name or position of one column"),
    ],
)
def test_a_time_feature_that_is_no_time_is_refused(time_feature, message):
    with pytest.raises(ValueError, match=message):
        in_time(time_feature=time_feature).fit(X.assign(shop="north", year=2020), rest)


def test_rows_without_a_time_count_as_the_oldest_and_so_are_not_held_out():
    table = pd.DataFrame({"day": [3.0, np.nan, 1.0, 2.0, np.nan]})
    ordered, _ = Timeline(0, True, True).put_in_order(FitInputs.read(table))
    assert_array_equal(ordered.frame["day"], [np.nan, np.nan, 1, 2, 3])


@pytest.mark.parametrize(
    "table",
    [pd.DataFrame({"shop": days // 40, "day": X["day"][days % 40].array}), pd.DataFrame({"day": -days // 9})],
    ids=["a panel sorted by a numeric ID", "a number, newest first"],
)
def test_a_number_that_may_not_be_the_time_gets_a_warning(table):
    with pytest.warns(DataWarning, match="'day' does not rise"):
        in_time().fit(table, rest)


def test_a_few_sorted_dates_get_none():
    with warnings.catch_warnings(action="error"):
        in_time().fit(X.assign(day=X["day"][days // 300].array), rest)


def test_a_row_without_a_time_is_like_the_latest_labelled_one():
    model = in_time().fit(X, 0.05 * days + rest, X_unlabeled=X[:20])
    assert model.predict(X[:1].assign(day=pd.NaT, x=0.0)) == pytest.approx(40, abs=3)


def test_a_season_does_not_hide_the_trend_of_counts():
    table = pd.DataFrame({"day": pd.date_range("2020", periods=800, freq="2D")})
    means = 50 * np.exp(days / 1600 + 0.5 * np.sin(2 * np.pi * days / 182.6))
    model = in_time(loss="poisson").fit(table, np.random.default_rng(0).poisson(means))
    (slope,) = model._model.encoder.trend.slopes
    assert slope == pytest.approx(days.std() / 1600, rel=0.25)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("mix", ["a category", "an ID", "a number"])
@pytest.mark.slow_variants
def test_a_changing_mix_of_events_is_no_trend(mix, loss):
    rng = np.random.default_rng(0)
    size = np.rint(np.clip(days / 10 + rng.normal(0, 15, 800), 0, 79))
    size = size // 10 * 10 if mix == "a category" else size
    table = X.assign(kind=size if mix == "a number" else [f"k{each}" for each in size])
    flat, rising = (in_time(loss=loss).fit(table, 10 + size / 2 + rest + drift) for drift in (0, days / 20))
    assert abs(flat._model.encoder.trend.slopes[0]) < 0.25 * rising._model.encoder.trend.slopes[0]


def test_an_undated_label_counts_for_less_the_steeper_the_trend():
    table = X.assign(day=X["day"].mask(days % 10 == 0))
    gentle, steep = (
        in_time().fit(table, slope * days + rest)._model.table.weights[0] for slope in (0.004, 0.05)
    )
    assert 0.4 < gentle < 0.8 and 0 < steep < 0.02
