import numpy as np
import pandas as pd
import pytest
from panels import forecaster, noise, panel

from npt_sklearn._table.inputs import FitInputs
from npt_sklearn._table.timeline import Timeline
from npt_sklearn._targets.numbers import Numbers

rng = np.random.default_rng(0)


def found(X, y=None, groups=None, **params):
    y, params = noise(X) if y is None else y, forecaster(**params).get_params()
    return Timeline.find(X, params).with_series(FitInputs.read(X, y, None, groups), Numbers.fit(y), params)


@pytest.mark.parametrize(
    ("freq", "n_periods", "seasons"),
    [
        ("15min", 1000, [96, 672]),
        ("h", 400, [24, 168]),
        ("D", 60, [7]),
        ("B", 600, [7, 365]),
        ("7D", 120, [52, 52]),
        ("MS", 700, [12]),
        ("ME", 30, [12]),
        ("QS", 20, [4]),
        ("YS", 20, []),
    ],
)
def test_the_period_and_the_seasons_follow_from_the_dates(freq, n_periods, seasons):
    X, _, t = panel(3, n_periods, freq)
    kept = (rng.random(len(X)) < 0.85) | (t < 2)
    calendar = found(X[kept]).calendar
    assert [round(length) for length, _ in calendar.seasons] == seasons
    periods = np.rint(((X["date"] - pd.Timestamp(0)).dt.total_seconds() - calendar.start) / calendar.step)
    assert (periods == t).all() or freq == "B"


@pytest.mark.parametrize("length", [5, 12, None])
def test_a_time_that_is_a_number_has_the_season_that_the_labels_show(length):
    X, _, t = panel(6, 80)
    y = noise(X) + (3 * rng.normal(size=length)[t % length] if length else 0)
    assert [each for each, _ in found(X.assign(date=t), y).calendar.seasons] == ([length] if length else [])


def test_the_fewest_columns_that_name_a_series_are_taken():
    X, series, _ = panel(24, 30)
    X = X.assign(
        promotion=rng.random(len(X)) < 0.5,
        region=series // 12,
        shop=series // 4,
        item=[f"i{i % 4}" for i in series],
        visitors=rng.poisson(30, len(X)),
    )
    messy = pd.concat([X, X.sample(20, random_state=0), X.sample(20, random_state=1).assign(date=pd.NaT)])
    for table in X, messy.sample(frac=0.8, random_state=0):
        assert table.columns[found(table).keys].tolist() == ["shop", "item"]


def test_a_table_with_one_row_in_each_period_is_one_series():
    X, _, _ = panel(1, 50)
    assert found(X.assign(flag=rng.random(50) < 0.5)).keys == []


def test_shops_may_report_on_different_days():
    X, series, _ = panel(14, 30)
    assert found(X.assign(date=X["date"] + pd.to_timedelta(series % 7, "D"))).keys == [0]


@pytest.mark.parametrize("unit", ["s", "h", "D"])
def test_events_form_no_series(unit):
    times = pd.Timestamp("2024") + pd.to_timedelta(rng.random(2000) * 400, "D")
    X = pd.DataFrame({"date": times.floor(unit), "town": rng.choice(list("abcdefgh"), 2000)})
    timeline = found(X.assign(rooms=rng.integers(1, 6, 2000)))
    assert timeline.keys is None and timeline.in_order


def test_flights_that_leave_daily_at_their_own_hours_are_events():
    X, series, _ = panel(40, 30, "D")
    assert found(X.assign(date=X["date"] + pd.to_timedelta(300 + 25 * series, "min"))).keys is None


def test_the_user_has_the_last_word():
    X, series, _ = panel(6, 30)
    assert found(X, series_features=None).keys is None and found(X, groups=series).keys is None
    assert found(X, series_features=[]).keys == [] and found(X, series_features="shop").keys == [0]
    assert found(X, horizon=3).calendar.horizon == 3
    assert not found(X, validation_split="random").in_order
    assert not found(X.assign(date=X["date"][0])).in_order


def test_with_child_rows_only_series_make_the_split_follow_the_time():
    X, series, _ = panel(6, 30)
    X["orders"] = [[{"amount": 1.0 + i}] for i in series]
    assert found(X).in_order and not found(X.assign(shop=rng.integers(99, size=len(X)))).in_order


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"series_features": ["store"]}, "series_features has 'store'"),
        ({"series_features": ["date"]}, "no series has rows at two times"),
        ({"series_features": ["shop"], "time_feature": None}, "needs the rows in time order"),
        ({"series_features": ["shop"], "monotonic_cst": {"date": 1}}, "not monotone in time"),
        ({"horizon": 0}, "horizon must be a whole number from 1"),
    ],
)
def test_mistakes_are_named(params, message):
    X, _, _ = panel(3, 20)
    with pytest.raises(ValueError, match=message):
        forecaster(**params).fit(X, noise(X))
