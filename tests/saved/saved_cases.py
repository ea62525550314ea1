"""Which models are saved, and what each is asked. Add cases and questions, and change none."""

import dataclasses
import math
from collections.abc import Callable
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from saved_tables import customers, grid, messy, months, orders, panel, plain, shops, visits, work

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor, NPTSurvival
from npt_sklearn.inspection import row_corruption

QUANTILES = [0.0004, 0.0125, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 0.9996]
SMALL = {"n_estimators": 2, "embedding_dim": 2, "n_layers": 2, "max_steps": 60, "learning_rate": 0.02}
WHOLE_CONTEXT = 20_000


@dataclasses.dataclass(frozen=True)
class Case:
    cls: type
    table: Callable
    target: Any = None
    params: dict = dataclasses.field(default_factory=dict)
    extras: tuple = ()  # further arguments of `fit`
    n_rows: int = 100
    n_test_rows: int = 300  # two groups of peers, and part of a third
    pickled: bool = False
    n_unlabeled: int = 20

    def estimator(self, seed=0):
        return self.cls(
            **SMALL | {"device": "cpu", "precision": "float32", "random_state": seed} | self.params
        )

    def rows(self, n_rows, seed, later=False):
        X, targets = self.table(n_rows, seed, later=later)
        return X, None if self.target is None else targets[self.target].to_numpy()

    def test_rows(self):
        return self.rows(self.n_test_rows, 1, later=True)

    def other_rows(self):
        return self.rows(70, 2, later=self.table is grid)

    def fit_arguments(self):
        (X, y), (X_val, y_val) = self.rows(self.n_rows, 0), self.rows(30, 3)
        extras = {
            "sample_weight": [0 if i % 31 == 9 else 0.5 + i % 4 for i in range(self.n_rows)],
            "groups": [i // 3 for i in range(self.n_rows)],
            "X_val": X_val,
            "y_val": y_val,
            "X_unlabeled": self.rows(self.n_unlabeled, 4)[0],
        }
        return {"X": X, "y": y} | {name: extras[name] for name in self.extras}


def lopsided(prediction, y):
    return (prediction - y).square() * (1 + 2 * (prediction < y))


ONE = {"n_estimators": 1}
PAPER = ONE | {"architecture": "paper"}
BY_MONTH, NO_SERIES = ONE | {"time_feature": "month"}, {"time_feature": "week", "series_features": None}
CASES = {
    "regressor-messy": Case(
        NPTRegressor,
        messy,
        ["amount", "other"],
        {"n_layers": 4, "p_target": 0.3},
        ("sample_weight", "groups", "X_unlabeled"),
        pickled=True,
    ),
    "classifier-regions": Case(
        NPTClassifier,
        plain,
        "kind",
        {"n_estimators": 3, "max_context": 64, "p_target": 0.3, "class_weight": {"low": 2.0, "high": 0.5}},
        ("sample_weight", "X_val", "y_val", "X_unlabeled"),
        n_rows=200,
        pickled=True,
    ),
    "imputer-messy": Case(NPTImputer, messy, params={"max_context": 60}, pickled=True),
    # More rows than the sample in which the regions' centres are sought.
    "regressor-large": Case(
        NPTRegressor,
        grid,
        "amount",
        {"n_estimators": 1, "max_context": 1024},
        n_rows=16_900,
        n_test_rows=4200,
    ),
    "regressor-with-context": Case(NPTRegressor, plain, "amount", {"n_estimators": 1}, ("X_val", "y_val")),
    "classifier-hidden-labels": Case(
        NPTClassifier, plain, "flag", {"n_estimators": 1, "p_target": 1.0, "transductive": False}
    ),
    "regressor-paper-subset": Case(
        NPTRegressor,
        plain,
        ["amount", "other"],
        PAPER | {"max_context": 110, "validation_fraction": 0.0, "precision": "float64"},
        ("sample_weight", "X_unlabeled"),
    ),
    "classifier-paper-inducing": Case(
        NPTClassifier,
        plain,
        "kind",
        PAPER | {"n_estimators": 2, "n_layers": 4, "n_heads": 2, "n_inducing": 4, "max_context": 64},
        ("groups",),
    ),
    "imputer-paper-large-logits": Case(NPTImputer, plain, params=PAPER | {"n_estimators": 2}),
    # From format 2 on:
    "regressor-time-order": Case(
        NPTRegressor, work, "amount", {"validation_split": "last"}, ("sample_weight",), 400, 60
    ),
    "classifier-ids": Case(NPTClassifier, work, "kind", {"scoring": "accuracy"}, ("groups",), 800, 60),
    "regressor-appended": Case(NPTRegressor, shops, "amount", ONE, ("sample_weight",), 400, 60, pickled=True),
    "regressor-absolute-error": Case(NPTRegressor, plain, "other", ONE | {"loss": "absolute_error"}),
    "regressor-poisson": Case(
        NPTRegressor, shops, "count", ONE | {"loss": "poisson", "validation_split": "last"}, (), 400, 60
    ),
    "regressor-gamma": Case(NPTRegressor, shops, "amount", ONE | {"loss": "gamma"}, (), 200, 60),
    "regressor-tweedie": Case(
        NPTRegressor, shops, "claims", ONE | {"loss": "tweedie", "tweedie_power": 1.3}, (), 200, 60
    ),
    "classifier-spreading": Case(NPTClassifier, plain, "kind", n_rows=60),
    "classifier-unlabeled": Case(NPTClassifier, plain, "kind", {}, ("X_unlabeled",), 60, n_unlabeled=200),
    "regressor-districts": Case(NPTRegressor, plain, "amount", ONE | {"max_context": 32}, n_rows=2_600),
    # From format 3 on:
    "regressor-sets": Case(NPTRegressor, customers, "amount", ONE | {"effort": 0.1}, (), 150, 60),
    "classifier-siblings": Case(NPTClassifier, orders, "flag", ONE | {"effort": 4}, (), 80, 60),
    "imputer-sets": Case(NPTImputer, orders, None, ONE, (), 60, 60),
    "regressor-panel": Case(
        NPTRegressor, panel, "amount", ONE | {"validation_split": "last", "time_feature": "week"}, (), 200, 60
    ),
    "regressor-monotone": Case(
        NPTRegressor, messy, ["amount", "other"], ONE | {"monotonic_cst": {"size": 1, "share": -1}}
    ),
    "classifier-monotone": Case(NPTClassifier, plain, "flag", ONE | {"monotonic_cst": [1, 0, 0]}),
    "regressor-monotone-poisson": Case(
        NPTRegressor, shops, "count", ONE | {"loss": "poisson", "monotonic_cst": {"cost": -1}}, (), 200, 60
    ),
    # From format 4 on:
    "regressor-forecast": Case(NPTRegressor, months, "sales", BY_MONTH, (), 190, 60, pickled=True),
    "regressor-forecast-quantile": Case(
        NPTRegressor, months, "margin", BY_MONTH | {"loss": "quantile", "quantile": 0.8}, (), 190, 60
    ),
    "classifier-series": Case(NPTClassifier, months, "flag", BY_MONTH, (), 190, 60),
    "regressor-trend": Case(NPTRegressor, panel, "amount", ONE | NO_SERIES, (), 200, 60),
    "regressor-entities": Case(NPTRegressor, visits, "amount", ONE, (), 240, 60),
    "regressor-offset": Case(
        NPTRegressor, visits, "count", ONE | {"loss": "poisson", "offset_feature": "offset"}, (), 160, 60
    ),
    "regressor-own-loss": Case(NPTRegressor, plain, "amount", ONE | {"loss": lopsided}, n_test_rows=60),
    "classifier-labels": Case(NPTClassifier, visits, ["dosed", "high"], ONE, (), 160, 60),
    "survival": Case(NPTSurvival, visits, ["event", "days"], ONE, (), 160, 60),
}

#: A new format need not save these again: they are large, and the others reach their parts.
RETIRED = {"regressor-large", "regressor-gamma", "regressor-poisson", "classifier-ids"}
RETIRED |= {"classifier-siblings", "regressor-appended", "regressor-tweedie"}


def questions(case):
    """Name -> a function of the fitted model. Each is asked with the parameters that it was saved with."""
    (X, y), known, (X_other, y_other) = case.test_rows(), case.rows(case.n_rows, 0)[0], case.other_rows()

    def finest(rows, keep=30, **params):
        def ask(model):
            with changed(model, **params):
                return thin(finest_output(model, rows), keep)

        return ask

    asked = {
        "all rows": finest(X, 300),
        "transductive=True": finest(X, transductive=True),
        "transductive=False": finest(X, transductive=False),
        "one row": finest(X[7:8]),
        "training rows": finest(known[:40]),
        "repeated rows": finest((np.concatenate if case.table is grid else pd.concat)([X[:20], X[:150]])),
    }
    last = {  # each makes the model encode its context again
        "whole context": finest(X[:300], max_context=WHOLE_CONTEXT),
        "other max_context": finest(X[:300], max_context=3000 if case.table is grid else 45),
    }
    if case.cls is NPTImputer:
        return asked | {"get_feature_names_out": lambda model: model.get_feature_names_out()} | last
    asked |= {
        "score": lambda model: model.score(X[:300], y[:300]),
        "embed": lambda model: model.embed(X[:3]),
        "neighbors": lambda model: [thin(part, 20) for part in model.neighbors(X[:300], 3)],
        "neighbors without X": lambda model: [thin(part, 34) for part in model.neighbors(n_neighbors=2)],
        "with_context": lambda model: finest(X)(model.with_context(X_other, y_other)),
        "appended": lambda model: finest(X)(model.with_context(X_other, y_other, append=True)),
        "explain": lambda model: model.explain(X[:2]),
        "explain with a background": lambda model: model.explain(X[:2], background=X_other[:5]),
    }
    if case.cls is NPTSurvival:
        return asked | {"curves": lambda model: model.predict_survival_function(X[:9], [0, 5, 30, 99])} | last
    if case.table is not grid:  # shuffling its columns makes equal rows, which tie for a place in a region
        asked["row_corruption"] = lambda model: row_corruption(model, X, y, n_repeats=2, random_state=0)
    if case.cls is NPTClassifier:
        return asked | {"predict": lambda model: thin(model.predict(X), 60)} | last
    return asked | {"quantiles": lambda model: thin(model.predict(X[:300], quantiles=QUANTILES), 10)} | last


def answers(model, case, precision="float64", only=None):
    """In float64, another CPU's rounding is far too small to reorder neighbours or move a row's region."""
    asked = questions(case)
    with changed(model, precision=precision):
        return {name: as_json(asked[name](model)) for name in only or asked}


def attributes(model):
    names = "classes_", "column_kinds_", "feature_names_in_", "history_", "n_features_in_", "n_steps_"
    found = {name: getattr(model, name, None) for name in names}
    return as_json(found | {"settings_": dataclasses.asdict(model.settings_), "params": model.get_params()})


@contextmanager
def changed(model, **params):
    before = {name: getattr(model, name) for name in params}
    try:
        yield model.set_params(**params)
    finally:
        model.set_params(**before)


def finest_output(model, X):
    if isinstance(model, NPTImputer):
        return _filled_cells(X, model.transform(X))
    return model.predict_proba(X) if isinstance(model, NPTClassifier) else model.predict(X)


def _filled_cells(X, filled):
    """For each row, the cells that `transform` changed."""
    rows = [{} for _ in range(len(X))]
    for name in X:
        for row, before, after in zip(rows, X[name], filled[name], strict=True):
            if repr(before) != repr(after):
                row[name] = _cell(name, after)
    return rows


def _cell(column, value):
    """Numbers and dates that are filled in as text are compared as amounts, and levels by their spelling."""
    if column == "price":
        return float(value)
    if column == "when":
        return (pd.Timestamp(value) - pd.Timestamp("1960-01-01")) / pd.Timedelta(days=1)
    return value if column in ("size", "share") else str(value)


def thin(values, at_most):
    return values[:: math.ceil(len(values) / at_most)]


def as_json(value):
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.9g}")
    return value


def differences(found, recorded, tolerance, where=""):
    """Where `found` departs from `recorded`. A dict may have gained keys."""
    if isinstance(recorded, dict) and isinstance(found, dict) and recorded.keys() <= found.keys():
        for key, item in recorded.items():
            yield from differences(found[key], item, tolerance, f"{where}/{key}")
    elif isinstance(recorded, list) and isinstance(found, list) and len(found) == len(recorded):
        for i, item in enumerate(recorded):
            yield from differences(found[i], item, tolerance, f"{where}/{i}")
    elif isinstance(recorded, float) and isinstance(found, float):
        if not math.isclose(found, recorded, rel_tol=tolerance, abs_tol=tolerance):
            yield f"{where}: {found}, not {recorded}"
    elif found != recorded or type(found) is not type(recorded):
        yield f"{where}: {found!r:.200}, not {recorded!r:.200}"
