"""Cutting a table by its time or by its groups, and weighing its rows."""

import numpy as np
import pandas as pd
import pytest
from harness.fitting import evaluate
from harness.local import load_table
from harness.models import Model, get_model
from sklearn.dummy import DummyRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from npt_sklearn import NPTRegressor

MONTHS = pd.date_range("2020-01-01", periods=23, freq="MS")
DUMMY = "sklearn.dummy:DummyRegressor"


@pytest.fixture
def shops():
    """Ten shops, one after the other."""
    rng = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([list("abcdefghij"), MONTHS], names=["shop", "Month"]).to_frame(False)
    return table.assign(size=rng.uniform(0.1, 9, len(table)), sales=rng.normal(size=len(table)))


@pytest.fixture
def run_on(benchmark, tmp_path):
    def run(table, *args):
        (tmp_path / "in").mkdir(exist_ok=True)
        table.to_parquet(tmp_path / "in" / "shops.parquet")
        return benchmark("--data-dir", tmp_path / "in", "--save-predictions", *args)

    return run


def predictions(run):
    return [pd.read_csv(run.out / path) for path in run.results["predictions"]]


@pytest.mark.parametrize(
    ("written", "args"),
    [
        (None, ["--split=last", "--param=time_feature=Month", "--models=npt(max_steps=2),hgb"]),
        ("%b %Y", ["--time-ordered=shops", "--models=npt(max_steps=2,time_feature=Month),hgb"]),
        ("%Y%m%d", ["--split=last", "--param=time_feature=1", "--models=npt(max_steps=2),hgb"]),
    ],
)
def test_the_last_fifth_goes_by_the_named_time_in_whole_periods(run_on, shops, written, args):
    run = run_on(shops.assign(Month=shops["Month"].dt.strftime(written)) if written else shops, *args)
    assert run.status == 0 and len(run.results) == 2
    for tested in predictions(run):
        assert sorted(tested["row"]) == list(shops.index[shops["Month"] >= MONTHS[18]])


def test_a_time_that_is_absent_or_constant_fails_the_table(run_on, shops):
    args = "--split=last", "--models=npt", "--param=time_feature=day"
    assert "no column 'day'" in run_on(shops, *args).results["message"][0]
    assert (
        "none is left to train on"
        in run_on(shops.assign(day=1)[["day", "sales"]], *args).results["message"][0]
    )


@pytest.mark.parametrize("classes", [False, True])
def test_each_group_is_tested_whole_and_once(run_on, shops, classes):
    table = shops.assign(sales=shops["sales"] > 0) if classes else shops
    run = run_on(table, "--groups=shop", "--models=hgb(max_iter=2)")
    tested = [set(shops["shop"][each["row"]]) for each in predictions(run)]
    assert len(tested) == 5 and sum(map(len, tested)) == 10 == len(set().union(*tested))


def test_our_model_gets_the_groups_and_weights_and_not_their_columns(run_on, shops, monkeypatch):
    calls, fit = [], NPTRegressor.fit
    monkeypatch.setattr(NPTRegressor, "fit", lambda *a, **k: calls.append((a[1], k)) or fit(*a, **k))
    run = run_on(shops, "--groups=shop", "--weights=size", "--models=npt(max_steps=2)", "--max-folds=1")
    ((X, extras),) = calls
    assert run.status == 0 and list(X) == ["Month"]
    assert extras["sample_weight"].tolist() == shops["size"][X.index].tolist()
    assert extras["groups"].tolist() == (X.index // len(MONTHS)).tolist()


def test_a_stopped_peer_stops_on_whole_groups(shops, tmp_path, monkeypatch):
    class Spy(DummyRegressor):
        def fit(self, X, y, eval_set):
            trained, held = (set(shops["shop"][each.index]) for each in (X, eval_set[0]))
            assert held and not trained & held
            return super().fit(X, y)

    shops.to_parquet(tmp_path / "shops.parquet")
    monkeypatch.setattr(Model, "build", lambda *_: Spy())
    model = Model("spy", "spy", "Spy", get_model("hgb").prepare, {"random_state": 0}, stopping_share=1 / 7)
    evaluate(model, load_table(tmp_path / "shops.parquet", groups="shop"), 0)


def test_weights_count_in_the_fit_and_in_the_score_and_make_another_fit(run_on, shops):
    for table in shops.assign(size=1.0), shops:
        run = run_on(table, "--weights=size", f"--models={DUMMY}", "--max-folds=1")
        (tested,) = predictions(run)
        train, weights = table.drop(tested["row"]), table["size"][tested["row"]]
        assert tested["prediction"][0] == pytest.approx(np.average(train["sales"], weights=train["size"]))
        expected = root_mean_squared_error(tested["truth"], tested["prediction"], sample_weight=weights)
        assert run.results["rmse"][0] == pytest.approx(expected)


def test_stopped_catboost_takes_weights_and_its_log_loss_is_weighted(run_on, shops):
    pytest.importorskip("catboost")
    table = shops.assign(sales=shops["sales"] > 0)
    run = run_on(table, "--weights=size", "--models=catboost-stopped(iterations=9)", "--max-folds=1")
    (tested,) = predictions(run)
    expected = log_loss(tested["truth"], tested["p_True"], sample_weight=table["size"][tested["row"]])
    assert run.results["log_loss"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--weights=Size", "Set --weights to one of"),
        ("--weights=shop", "numbers of 0 or more"),
        ("--weights=change", "numbers of 0 or more"),
        ("--groups=open", "at least 5 values"),
        ("--groups=sales", "three different columns"),
    ],
)
def test_unusable_groups_or_weights_are_named(run_on, shops, option, cause):
    run = run_on(
        shops.assign(open=True, change=shops["sales"]), option, "--target=sales", f"--models={DUMMY}"
    )
    assert run.status == 1 and cause in run.results["message"][0]
