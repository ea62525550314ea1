import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import forecaster, noise, panel
from support import rmse, tiny

from npt_sklearn import DataWarning, NPTClassifier, NPTRegressor, load
from npt_sklearn._training import net
from npt_sklearn.inspection import ForecastDisplay

X, shop, t = panel(12, 70)
X["promotion"] = np.random.default_rng(1).random(len(X)) < 0.3
X["price"] = 5 + noise(X, 2) / 2
size = np.geomspace(0.01, 10_000, 12)[shop]
mean = size * (1 + 0.01 * t) * (1 + 0.4 * X["promotion"].to_numpy()) * 5 / X["price"].to_numpy()
y, past = mean * (1 + 0.03 * noise(X)), t < 60


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="error", category=DataWarning):
        return forecaster().fit(X[past], y[past])


def misses(answers, rows=~past):
    return np.abs(answers / mean[rows] - 1)


def test_series_whose_sizes_differ_a_millionfold_are_each_forecast_in_their_own(model):
    with warnings.catch_warnings(action="error"):
        answers, (low, high) = model.predict(X[~past]), model.predict(X[~past], quantiles=[0.05, 0.95]).T
    assert model.series_features_ == ["shop"] and model.settings_.validation_split == "last"
    assert misses(answers).reshape(12, -1).mean(1).max() < 0.08
    assert np.mean((low < y[~past]) & (y[~past] < high)) > 0.75 and ((high - low) / answers).max() < 0.6


@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "poisson", "gamma", "tweedie"])
def test_every_loss_forecasts(loss):
    model = forecaster(loss=loss, quantile=0.5, max_steps=10).fit(X[past], y[past], 1.0 + shop[past] % 3)
    assert misses(model.predict(X[~past])).mean() < 0.07


def test_a_changing_mix_of_series_is_no_trend():
    X, shop, t = panel(24, 80)
    y, known = np.linspace(200, 40, 24)[shop] + 3 * noise(X), (t < 54) & (t >= 2 * shop)
    assert rmse(forecaster().fit(X[known], y[known]).predict(X[t >= 54]), y[t >= 54]) < 4.5


def test_holes_zeros_negative_values_ended_series_and_integer_names():
    X, shop, t = panel(10, 96, "MS")
    mean = 10.0 * (shop - 4) + 8 * np.sin(t * np.pi / 6) * (shop != 4)
    y, X["shop"] = mean + noise(X) * (shop != 4), shop * 7
    known = (t < 84) & (noise(X, 1) < 0.8) & ((shop != 0) | (t < 60))
    model = forecaster().fit(X[known], y[known])
    assert model.series_features_ == ["shop"] and model.column_kinds_["shop"] == "categorical"
    assert np.abs(model.predict(X[t >= 84]) - mean[t >= 84]).reshape(10, -1).mean(1).max() < 2


def test_intervals_widen_with_the_horizon_and_beyond_it():
    X, _, t = panel(60, 120)
    y, past = 200 + 2 * noise(X).reshape(60, -1).cumsum(1).ravel(), t < 100
    low, high = forecaster(horizon=10).fit(X[past], y[past]).predict(X[~past], quantiles=[0.05, 0.95]).T
    covered, widths = (each.reshape(60, 20) for each in ((low < y[~past]) & (y[~past] < high), high - low))
    assert 0.8 < covered[:, :5].mean() < 0.98 and covered[:, 15:].mean() > 0.75
    assert widths[:, 19].mean() > 1.2 * widths[:, 9].mean() > 2.4 * widths[:, 0].mean()


@pytest.mark.parametrize("max_context", ["auto", 100])
@pytest.mark.parametrize("week", [0, 1, 30, 59, 65])
def test_no_answer_depends_on_a_label_of_its_own_date_or_later(model, week, max_context):
    model = pickle.loads(pickle.dumps(model)).set_params(max_context=max_context)
    changed = np.where(t >= week, y * np.exp(noise(X, 3)), y)
    true, other = (model.with_context(X, labels) for labels in (y, changed))
    assert_allclose(other.predict(X[t == week]), true.predict(X[t == week]), rtol=1e-6)
    assert not np.allclose(other.predict(X[t == week + 1]), true.predict(X[t == week + 1]), rtol=0.01)


def test_no_label_after_a_training_rows_origin_reaches_it(model):
    changed = np.where(t >= 40, y * np.exp(noise(X, 3)), y)
    true, other = (model.with_context(X, labels)._model.table.rows for labels in (y, changed))
    periods, origins = true.dates.T
    before = origins < 40
    assert set((periods - origins).tolist()) == set(
        range(1, model._model.encoder.history.calendar.horizon + 1)
    )
    assert (before & (periods >= 40)).sum() > 50
    assert_array_equal(other.numbers[before], true.numbers[before])
    assert_array_equal(other.baseline[before], true.baseline[before])


def test_in_training_a_row_attends_to_no_row_after_its_origin(monkeypatch):
    batches, mask = [], net.mask_batch
    monkeypatch.setattr(net, "mask_batch", lambda *given: batches.append(mask(*given)) or batches[-1])
    network = forecaster(max_steps=1).fit(X[past], y[past]).net_.module_
    inputs = batches[0].inputs
    (periods, origins), labels = inputs.rows.dates.T, inputs.rows.labels
    before = network(inputs).scores
    labels[periods >= 30] += 5
    moved = (network(inputs).scores != before).any(0)[:, 0]
    assert not moved[origins < 30].any() and moved[origins >= 40].any()


def test_appending_moves_the_origin(model):
    new, later = (t >= 60) & (t < 69), t == 69
    moved = model.with_context(X[new], 1.5 * y[new], append=True)
    assert np.mean(moved.predict(X[later]) / mean[later]) == pytest.approx(1.5, abs=0.2)
    assert np.mean(model.predict(X[later]) / mean[later]) == pytest.approx(1, abs=0.1)
    closed = model.with_context(X[new], 0 * y[new], append=True)
    assert np.median(closed.predict(X[later]) / mean[later]) < 0.3


def test_a_warm_start_keeps_the_past_of_its_rows(model):
    new, later = (t >= 60) & (t < 63), t >= 63
    again = pickle.loads(pickle.dumps(model)).set_params(warm_start=True, max_steps=5).fit(X[new], y[new])
    assert misses(again.predict(X[later]), later).mean() < 0.06


def test_a_new_series_is_answered_from_its_columns():
    X, shop, _ = panel(45, 30)
    X["area"] = np.random.default_rng(0).uniform(20, 200, 45)[shop]
    y, new = 3 * X["area"].to_numpy() * np.exp(0.05 * noise(X) + 0.1 * noise(X, 1)[shop]), shop >= 36
    model = forecaster(max_steps=80).fit(X[~new], y[~new])
    low, high = model.predict(X[new], quantiles=[0.05, 0.95]).T
    assert np.median(np.abs(model.predict(X[new]) / y[new] - 1)) < 0.2
    assert np.mean((low < y[new]) & (y[new] < high)) > 0.7
    with pytest.warns(DataWarning, match="'shop' names only series that have no past"):
        model.predict(X.assign(shop=X["shop"] + "x"))


def test_the_labels_of_a_shop_without_dates_count():
    X, shop, t = panel(8, 70)
    y, X["date"] = np.where(shop == 0, 300, 100) + 3 * noise(X), X["date"].mask(shop == 0)
    assert forecaster().fit(X[t < 60], y[t < 60]).predict(X[shop == 0][:1]) == pytest.approx(300, abs=25)


def test_a_classifier_reads_its_series_past():
    X, _, t = panel(150, 24)
    state = (np.random.default_rng(0).random((150, 24)) < 0.06).cumsum(1) % 2 ^ np.arange(150)[:, None] % 2
    y = state.ravel()
    model = forecaster(NPTClassifier, max_steps=80).fit(X[t < 23], y[t < 23])
    assert model.series_features_ == ["shop"] and model.score(X[t == 23], y[t == 23]) > 0.85


def test_several_targets_and_the_papers_network():
    both = np.c_[y, -y]
    answers = forecaster(architecture="paper", max_steps=5).fit(X[past], both[past]).predict(X[~past])
    assert misses(answers[:, 0]).mean() < 0.08 and misses(-answers[:, 1]).mean() < 0.15


def test_a_constraint_holds_in_a_forecast():
    model = forecaster(monotonic_cst={"price": -1}).fit(X[past], y[past])
    answers = [model.predict(X[t == 65].assign(price=price)) for price in (4.0, 4.7, 5.1, 6.0)]
    assert (np.diff(answers, axis=0) <= 0).all() and (answers[0] > answers[-1]).all()


def test_child_rows_go_beside_a_history():
    X, shop, t = panel(8, 50)
    booked = np.random.default_rng(0).integers(1, 6, len(X))
    X["bookings"], y = (
        [[{"guests": 2.0 + i} for i in range(n)] for n in booked],
        50.0 * (1 + shop) + 9 * booked,
    )
    model = forecaster(effort=0.1, max_steps=100).fit(X[t < 45], y[t < 45] + noise(X)[t < 45])
    assert model.series_features_ == ["shop"] and rmse(model.predict(X[t >= 45]), y[t >= 45]) < 9


def test_an_explanation_credits_the_series_and_its_covariates(model):
    rows = X[(t == 62) & (shop == 11)]
    rows = pd.concat([rows.assign(promotion=True), rows.assign(promotion=False)])
    contributions, base = model.explain(rows[:1], background=rows[1:])
    on, off = model.predict(rows)
    assert_allclose([base[0], contributions[0, 2]], [off, on - off], rtol=0.01)
    contributions, base = model.explain(rows)
    assert_allclose(base + contributions.sum(1), [on, off], rtol=1e-4)
    assert contributions[0].argmax() == 0


def test_neighbours_are_earlier_rows(model):
    weights, indices = model.neighbors(n_neighbors=3)
    found = indices >= 0
    assert (t[past][indices] < t[past][:, None])[found].all() and found[t[past] > 10].all()
    assert np.isnan(weights[t[past] == 0]).all() and (model.neighbors(X[~past])[1] >= 0).all()


def test_a_saved_model_gives_the_same_forecast(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", "cpu")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.series_features_ == ["shop"]


@pytest.mark.parametrize("kind", ["numbers", "classes"])
@pytest.mark.slow
def test_an_onnx_file_gives_the_same_forecast(kind, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    X, shop, t = panel(5, 60, "MS")
    X["promotion"] = np.where(noise(X, 1) > 0.5, "on", "off")
    y = 10.0**shop * (3 + np.sin(t * np.pi / 6) + (X["promotion"] == "on") + 0.1 * noise(X))
    if kind == "numbers":
        model = forecaster(max_context=128).fit(X[t < 50], y[t < 50])
    else:
        model = forecaster(NPTClassifier).fit(X[t < 50], (y > 3 * 10.0**shop)[t < 50])
    model.to_onnx(tmp_path / "model.onnx")
    X.loc[7, "shop"], X.loc[8, "date"] = "new", pd.NaT
    inputs = {name: X[[name]].to_numpy(object) for name in ("shop", "promotion")}
    inputs["date"] = (X["date"] - pd.Timestamp(0)).dt.total_seconds().to_numpy()[:, None]
    name, expected = (
        ("prediction", model.predict) if kind == "numbers" else ("probabilities", model.predict_proba)
    )
    (answers,) = runtime.InferenceSession(tmp_path / "model.onnx").run([name], inputs)
    assert_allclose(answers.squeeze(), expected(X), rtol=1e-3)


def test_the_display_draws_one_series(model):
    figure, rows = pytest.importorskip("matplotlib.figure").Figure(), ~past & (shop == 3)
    display = ForecastDisplay.from_estimator(model, X[rows][::-1], y[rows][::-1], ax=figure.subplots())
    assert_allclose(display.lines_[0].get_ydata(), y[past & (shop == 3)])
    assert_allclose(display.lines_[1].get_ydata(), model.predict(X[rows]), rtol=1e-5)
    assert_array_equal(display.past_times, X["date"][past & (shop == 3)])
    assert display.ax_.get_title() == "s3" and (display.low < display.high).all()
    with pytest.raises(ValueError, match="rows of one series, and it has 12"):
        ForecastDisplay.from_estimator(model, X)


def test_a_record_that_has_stood_for_a_year_is_no_bound():
    X = pd.DataFrame({"month": pd.date_range("2015", periods=72, freq="MS")})
    price = 10.0 + np.arange(72) // 12 * 2
    model = tiny(NPTRegressor, time_feature="month").fit(X[:60], price[:60])
    assert model.predict(X[60:], quantiles=[0.95]).min() > 18.1


def test_forecasts_of_a_skewed_mean_add_up_to_the_sales():
    X, shop, t = panel(100, 80)
    y = (1 + shop) * np.exp(noise(X) - 0.5)
    forecasts = forecaster().fit(X[t < 70], y[t < 70]).predict(X[t >= 70])
    assert forecasts.sum() / (1 + shop[t >= 70]).sum() == pytest.approx(1, abs=0.12)


def test_the_rare_sales_of_an_intermittent_series_are_no_outliers():
    X, _, t = panel(300, 24)
    y = 10.0 * (np.random.default_rng(0).random(len(X)) < 0.1)
    model = forecaster(max_steps=1).fit(X[t < 20], y[t < 20])
    assert model.predict(X[t >= 20]).mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    "loss", ["quantile", lambda answer, y: (0.9 * (y - answer)).maximum(0.1 * (answer - y))]
)
@pytest.mark.slow_variants
def test_a_forecast_of_a_quantile_has_its_share_of_the_labels_below_it(loss):
    X, shop, t = panel(100, 80)
    y = 50 + shop + noise(X)
    model = forecaster(loss=loss, quantile=0.9).fit(X[t < 60], y[t < 60])
    assert np.mean(y[t >= 60] < model.predict(X[t >= 60])) == pytest.approx(0.9, abs=0.045)


def test_shops_on_one_straight_line_stay_on_it():
    X, shop, t = panel(10, 80)
    line = np.linspace(50, 150, 10)[shop] + t
    model = forecaster().fit(X[t < 64], (line + 3 * noise(X))[t < 64])
    assert rmse(model.predict(X[t >= 64]), line[t >= 64]) < 2.2


def test_negative_labels_for_a_model_of_positive_series_get_a_warning():
    model = forecaster(max_steps=2).fit(X[past], y[past])
    with pytest.warns(DataWarning, match="below 0"):
        model.with_context(X[~past], -y[~past], append=True)
