import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from harness import inputs
from harness.baselines import read_baselines
from harness.datasets import Dataset, tidy_features, tidy_target
from harness.fitting import evaluate
from harness.local import load_table, scored_folds
from harness.model_names import parse_models
from harness.models import Model, get_model
from sklearn.dummy import DummyClassifier

QUICK = {
    "hgb": {"max_iter": 20},
    "random-forest": {"n_estimators": 20},
    "catboost": {"iterations": 40},
    "catboost-stopped": {"iterations": 60},
    "linear": {},
    "xgboost": {"n_estimators": 20},
    "lightgbm": {"n_estimators": 20},
    "realmlp": {"n_epochs": 20, "hidden_sizes": [32]},
    "sklearn.tree:DecisionTree": {},
    "sklearn.ensemble:GradientBoosting": {"n_estimators": 20},  # takes no gaps
}


def awkward(classification):
    """Many levels, dates, empty columns, names that LightGBM refuses, and a class of one row."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=400)
    X = pd.DataFrame(
        {
            'signal["a"]<': signal,
            "id": [f"n{i}" for i in range(400)],
            "day": pd.Series(pd.date_range("2024-01-01", periods=400, tz="UTC")).mask(signal > 2),
            "flag": pd.array(rng.choice([True, False, None], 400), dtype="boolean"),
            "sparse": pd.arrays.SparseArray(rng.choice([0.0, 1.0], 400), fill_value=0),
            "words": rng.choice(["x", "y", None], 400),
            "empty": None,
        }
    )
    target = pd.Series(np.where(signal > 0, "up", "down") if classification else signal)
    y = tidy_target(target, classification=classification)
    folds = scored_folds(y)
    if classification:
        y = y.cat.set_categories(["alone", "down", "up"])
        y[folds[0].test[0]] = "alone"
    return Dataset("awkward", tidy_features(X), y, folds)


@pytest.mark.parametrize("classification", [True, False])
@pytest.mark.parametrize("name", QUICK)
def test_every_peer_learns_from_an_awkward_table(name, classification):
    model = get_model(name, **QUICK[name])
    pytest.importorskip(model.module)
    measures = evaluate(model, awkward(classification), 0).measures
    assert measures["accuracy" if classification else "r2"] > 0.7


def test_a_stopped_model_holds_out_a_seventh_of_each_class_and_trains_on_the_rest(monkeypatch):
    dataset, calls = awkward(classification=True), []

    class Spy(DummyClassifier):
        def fit(self, X, y, eval_set):
            calls.append((X, y, *eval_set))
            return super().fit(X, y)

    monkeypatch.setattr(Model, "build", lambda *_: Spy())
    evaluate(replace(get_model("catboost-stopped"), module="elsewhere"), dataset, 0)
    ((X, y, X_held, y_held),), counts = calls, dataset.y.iloc[dataset.folds[0].train].value_counts()
    assert pd.Series(y_held).value_counts().to_dict() == (counts[counts > 0] // 7).to_dict()
    assert len(y) + len(y_held) == counts.sum() and X.index.intersection(X_held.index).empty


def test_the_linear_model_learns_from_where_the_gaps_are():
    x = np.random.default_rng(0).normal(size=200)
    y = pd.Series(np.arange(200) % 2, dtype=float)
    dataset = Dataset("gaps", pd.DataFrame({"x": np.where(y, np.nan, x)}), y, scored_folds(y))
    assert evaluate(get_model("linear"), dataset, 0).measures["r2"] > 0.99


def test_input_forms_learn_nothing_from_the_test_rows():
    train = pd.DataFrame({"number": [1, 3, np.nan], "word": ["b", "c", None]})
    test = pd.DataFrame({"number": [np.nan, 100, 100], "word": ["c", "a", None]})
    assert inputs.filled(train, test)[1].to_numpy().tolist() == [[2, 1], [100, 2], [100, 2]]


def test_params_reach_our_models_alone_and_a_variant_overrides_them():
    text = "npt, npt(max_steps=2, categorical_features=['a','b'], transductive=false),npt-paper,hgb"
    plain, variant, paper, hgb = parse_models(text, {"max_steps": 7, "semi_supervised": True})
    assert plain.params == {"random_state": 0, "max_steps": 7}
    assert variant.params == plain.params | {
        "max_steps": 2,
        "categorical_features": ["a", "b"],
        "transductive": False,
    }
    assert paper.params == plain.params | {"architecture": "paper"}
    assert (plain.semi_supervised, hgb.semi_supervised, hgb.params) == (True, False, {"random_state": 0})


def test_our_models_run_and_semi_supervised_fits_are_their_own(benchmark, tables, monkeypatch):
    from npt_sklearn import NPTRegressor

    unlabeled, fit = [], NPTRegressor.fit

    def watched_fit(self, X, y, **extras):
        unlabeled.append(len(extras.get("X_unlabeled", ())))
        return fit(self, X, y, **extras)

    monkeypatch.setattr(NPTRegressor, "fit", watched_fit)
    args = ["--data-dir", tables, "--max-folds", 1, "--param", "max_steps=3", "--max-time", 60]
    run = benchmark(*args, "--models", "npt,npt-paper")
    assert run.results["status"].tolist() == ["ok"] * 4
    assert json.loads(run.results["params"][0]).items() >= {"max_steps": 3, "max_time": 60}.items()
    assert "source" in json.loads(run.results["versions"][0])

    run = benchmark(*args, "--models", "npt", "--datasets", "amounts", "--semi-supervised")
    assert run.results["semi_supervised"].tolist() == [True]
    assert unlabeled == [0, 0, 18]


@pytest.mark.parametrize("table", ["yacht", "boston", "insurance"])
@pytest.mark.slow_variants
def test_catboost_matches_the_recorded_baseline(shared_data, table):
    pytest.importorskip("catboost")
    recorded = read_baselines(shared_data / "baselines.csv").set_index(["table", "model", "fold"])["error"]
    outcome = evaluate(get_model("catboost"), load_table(shared_data / "tables" / f"{table}.parquet"), 0)
    assert outcome.measures["rmse"] == pytest.approx(recorded[table, "catboost", 0], rel=0.02)


def test_prepared_catboost_gets_parts_of_dates_and_components_of_text():
    words = [
        f"{size} {colour} item{i}"
        for i, (size, colour) in enumerate([("big", "red"), ("small", "blue")] * 50)
    ]
    X = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=100), "title": words, "id": [f"u{i}" for i in range(100)]}
    )
    train, test = get_model("catboost-prepared").prepare(X[:80], X[80:])
    assert train.shape == (80, 3 + 4 + 30) and list(train.select_dtypes("category")) == ["x1", "x2"]
    assert test.iloc[0, 3:7].tolist() == [0, 3, 21, 81] and test.iloc[:, 7:].abs().sum(axis=1).all()
