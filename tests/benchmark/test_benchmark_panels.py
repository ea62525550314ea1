"""Forecasts of panels: which tables are panels, their scores, and the peers."""

import json

import numpy as np
import pandas as pd
import pytest
from harness.fitting import evaluate
from harness.local import load_table
from harness.models import get_model
from harness.panels import season_of


def shops(freq="QS", season=4, n_periods=40, horizon=6, noise=0.0):
    """Three shops of unlike sizes, which repeat their season. The last starts late."""
    rng, dates, parts = np.random.default_rng(0), pd.date_range("2000", periods=n_periods, freq=freq), []
    for shop, size, start in ("a", 1, 0), ("b", 1000, 0), ("c", 30, 9):
        sales = size * (
            5 + np.resize(rng.normal(size=season), n_periods) + noise * rng.normal(size=n_periods)
        )
        table = {"shop": shop, "date": dates, "price": rng.random(n_periods), "target": sales}
        parts.append(pd.DataFrame(table | {"test": dates >= dates[-horizon]})[start:])
    return pd.concat(parts).sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture
def load(tmp_path):
    def save_and_load(table):
        table.to_csv(tmp_path / "shops.csv", index=False)
        return load_table(tmp_path / "shops.csv")

    return save_and_load


def test_the_scores_of_a_forecast_that_was_worked_out_by_hand(load):
    """The units are 2 and 10. The constant series and the new one have none, and are not scored."""
    values = {
        "a": [0, 2, 0, 1, 1, 9],
        "b": [0, 10, 20, 30, 30, 30],
        "flat": [1] * 6,
        "new": [None] * 3 + [1] * 3,
    }
    table = pd.DataFrame(values, pd.date_range("2024", periods=6, name="date")).rename_axis(columns="shop")
    table = table.unstack().dropna().rename("target").reset_index()
    panel = load(table.assign(test=table["date"] >= "2024-01-04"))
    middle = np.repeat([1.0, 10, 50, np.nan], 3)
    scores, lines = panel.score(
        0, {"prediction": middle, "low": middle - 1, "high": middle + 20 * (middle > 5)}
    )
    assert scores == pytest.approx(
        {
            "rmsse": (np.sqrt(64 / 3) / 2 + 20 / 10) / 2,
            "pinball": ((0.05 + 0.05 + 0.05 * 9 + 0.95 * 8) / 3 / 2 + 0.05 * 21 / 10) / 2,
            "coverage": 5 / 6,
            "coverage_late": 1 / 2,
        }
    )
    assert list(lines) == ["truth", "prediction", "low", "high"]
    with pytest.raises(ValueError, match="NaN"):
        panel.score(0, {"prediction": np.r_[np.nan, middle[1:]]})


@pytest.mark.parametrize(
    ("freq", "season"), [("h", 168), ("D", 7), ("W", 52), ("MS", 12), ("QE", 4), ("YS", 1), ("3D", 1)]
)
def test_the_season_follows_from_the_dates(freq, season):
    assert season_of(pd.date_range("2000", periods=20, freq=freq).delete(5)) == season


@pytest.mark.parametrize(("freq", "season"), [("QS", 4), ("D", 7), ("MS", 12)])
def test_last_season_is_exact_on_series_that_repeat(load, freq, season):
    panel = load(shops(freq, season))
    assert evaluate(get_model("last-season"), panel, 0).measures["rmsse"] == 0


@pytest.mark.parametrize("name", ["last-season", "ets", "lightgbm-lags"])
def test_a_peer_follows_the_season_through_holes_and_sees_no_test_label(load, name):
    model, table = get_model(name), shops(n_periods=80, noise=0.05)
    for library in model.needs:
        pytest.importorskip(library)
    table = table[~((table["shop"] == "a") & table["date"].isin(pd.to_datetime(["2002-01", "2019-01"])))]
    outcome = evaluate(model, load(table), 0)
    assert outcome.measures["rmsse"] < 0.3 and ("coverage" in outcome.measures) == (name == "ets")
    changed = evaluate(model, load(table.assign(target=table["target"].mask(table["test"], 0))), 0)
    assert changed.predictions["prediction"].equals(outcome.predictions["prediction"])


@pytest.mark.parametrize(
    "change",
    [{"shop": "all"}, {"test": lambda t: t.index % 4 == 0}, {"target": lambda t: t["target"] > 20}],
    ids=["repeated dates", "tested on the past", "classes"],
)
def test_other_marked_tables_are_no_panels(load, change):
    assert load(shops()).task == "panel" and load(shops().assign(**change)).task == "table"


def test_the_script_tells_our_model_the_time_alone_and_reports_its_intervals(benchmark, tables):
    shops(noise=0.2).to_parquet(tables / "shops.parquet")
    args = "--models", "npt(max_steps=3),last-season,hgb", "--datasets", "shops,amounts", "--max-folds", 1
    run = benchmark("--data-dir", tables, *args, "--split", "last", "--save-predictions")
    results = run.results.query("dataset == 'shops'").set_index("model")
    assert run.status == 0 and len(run.results) == 5 and results["rmsse"].notna().all()
    ours = results.iloc[0]
    assert json.loads(ours["params"]).keys() == {"n_jobs", "random_state", "max_steps", "time_feature"}
    lines = pd.read_csv(run.out / ours["predictions"])
    assert len(lines) == 18 and lines["truth"].between(lines["low"], lines["high"]).mean() == pytest.approx(
        ours["coverage"]
    )
    assert f"{ours['coverage']:.3f}" in run.report.split("## Coverage")[1]
    assert f"({ours['rmsse'] / results.loc['hgb', 'rmsse']:.3f})" in run.report
