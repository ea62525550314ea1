"""The ways in which a series' time and names may be given."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import forecaster, noise, panel
from support import tiny

from npt_sklearn import NPTImputer, nest
from npt_sklearn.inspection import ForecastDisplay

MONTHS = pd.date_range("2015", periods=84, freq="MS")
IN_DIGITS = pd.DataFrame({"date": 100 * MONTHS.year + MONTHS.month})
MONTHLY = 10 + 5 * (MONTHS.month == 2) + 0.2 * np.arange(84) + 0.1 * noise(MONTHS)
HOURS = pd.date_range("2021-03-14", periods=24 * 16, freq="h", tz="Europe/Paris")
HOURLY = 10 + 5 * (HOURS.hour == 8) + 0.1 * noise(HOURS)
N_PAST = 24 * 14  # The clocks go forward two hours later.


@pytest.mark.parametrize("written", [HOURS, HOURS.map(pd.Timestamp.isoformat)], ids=["zone", "offsets"])
@pytest.mark.slow_variants
def test_a_daily_peak_keeps_its_hour_when_the_clocks_change(written):
    X, n_past = pd.DataFrame({"date": written}), N_PAST + 4 * (written is not HOURS)
    model = forecaster(max_steps=12).fit(X[:n_past], HOURLY[:n_past])
    assert_allclose(model.predict(X[n_past:]), HOURLY[n_past:], atol=1)


@pytest.mark.parametrize("dtype", [int, float, str])
@pytest.mark.slow_variants
def test_months_in_digits_are_forecast_as_their_dates_are(dtype):
    answers = [
        forecaster(max_steps=12).fit(X[:72], MONTHLY[:72]).predict(X[72:])
        for X in (IN_DIGITS.astype(dtype), pd.DataFrame({"date": MONTHS}))
    ]
    assert_allclose(*answers)


def test_weeks_in_digits_are_no_months():
    weeks = pd.DataFrame({"date": [100 * year + week for year in (2020, 2021) for week in range(1, 53)]})
    assert forecaster(max_steps=2).fit(weeks, noise(weeks)).column_kinds_ == {"date": "numeric"}


def test_an_imputer_fills_in_a_month_in_digits():
    X = IN_DIGITS.assign(sales=MONTHLY, date=IN_DIGITS["date"].mask(np.arange(84) == 40))
    assert tiny(NPTImputer, time_feature="date").fit_transform(X)["date"].isin(IN_DIGITS["date"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["months", "hours"])
def test_an_onnx_file_reads_the_time_as_predict_does(kind, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    if kind == "months":
        X, y, n_past, given = IN_DIGITS, MONTHLY, 72, IN_DIGITS["date"]
    else:
        X, y, n_past, given = pd.DataFrame({"date": HOURS}), HOURLY, N_PAST, HOURS.as_unit("s").astype(int)
    model = forecaster(max_steps=12).fit(X[:n_past], y[:n_past])
    model.to_onnx(tmp_path / "model.onnx")
    inputs = {"date": np.asarray(given, dtype=float)[n_past:, None]}
    (answers,) = runtime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], inputs)
    assert_allclose(answers[:, 0], model.predict(X[n_past:]), rtol=1e-3)


def test_a_mask_names_the_series():
    X, shop, _ = panel(4, 20)
    model = forecaster(series_features=[True, False], max_steps=2).fit(X, shop + noise(X))
    assert model.series_features_ == ["shop"]


def test_the_display_draws_the_true_past_beside_an_offset():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    X, shop, _ = panel(3, 20)
    X, y = X.assign(plan=noise(X, 1)), 50 + noise(X)
    model = forecaster(offset_feature="plan", max_steps=2).fit(X, y)
    assert_allclose(ForecastDisplay.from_estimator(model, X[shop == 1][-2:], ax=axes).past, y[shop == 1])


@pytest.mark.slow
def test_an_onnx_file_forecasts_beside_an_offset(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    X = pd.DataFrame({"date": np.arange(84.0), "plan": noise(MONTHS, 1)})
    model = forecaster(offset_feature="plan", max_steps=12).fit(X[:72], (MONTHLY + X["plan"])[:72])
    model.to_onnx(tmp_path / "model.onnx")
    inputs = {name: X[[name]].to_numpy() for name in X}
    (answers,) = runtime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], inputs)
    assert model.series_features_ == []
    assert_allclose(answers[:, 0], model.predict(X), rtol=1e-3)


@pytest.mark.parametrize("dtype", [int, str])
@pytest.mark.parametrize(
    ("own", "theirs", "counts"),
    [([202501, 202502], [202412, 202501, 202502], [1, 2]), ([202412, 202502], [202501, 202502], [0, 1])],
)
def test_nest_compares_months_in_digits_when_only_one_side_passes_a_new_year(dtype, own, theirs, counts):
    parents, children = (pd.DataFrame({"id": 1, "month": months}).astype(dtype) for months in (own, theirs))
    assert nest(parents, children, on="id", before=("month", "month"))["children"].map(len).tolist() == counts


@pytest.mark.parametrize(("freq", "end"), [("MS", pd.offsets.MonthEnd(0)), ("QS", pd.offsets.QuarterEnd(0))])
def test_a_periods_last_day_gets_the_forecast_of_its_first(freq, end):
    X, _, t = panel(4, 52, freq)
    y = 10 + 5.0 * (t % 4 == 0) + noise(X) / 10
    model, future = forecaster(max_steps=2).fit(X[t < 48], y[t < 48]), X[t >= 48]
    periods = [
        model._model.encoder.encode(each).dates[:, 0]
        for each in (future, future.assign(date=future["date"] + end))
    ]
    assert periods[0].tolist() == periods[1].tolist() == t[t >= 48].tolist()


def test_appending_new_series_gets_no_warning_that_they_have_no_past():
    X, shop, _ = panel(30, 12)
    model = forecaster(max_steps=1).fit(X[shop < 5], noise(X)[shop < 5])
    with warnings.catch_warnings(action="error"):
        model.with_context(X[shop >= 5], noise(X)[shop >= 5], append=True)
