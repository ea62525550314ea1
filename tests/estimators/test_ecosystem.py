"""The tools that users already have, on a frame with a text column."""

import matplotlib
import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GroupKFold, HalvingGridSearchCV, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import table, target_for, tiny

from npt_sklearn import NPTClassifier, NPTImputer, NPTRegressor
from npt_sklearn._estimators.base import BaseNPT

matplotlib.use("Agg")

X, y = table(160)
labels = target_for(NPTClassifier, y)


@pytest.fixture(scope="module")
def regressor():
    return tiny(NPTRegressor, max_steps=50, transductive=False).fit(X, y)


def test_permutation_importance(regressor):
    importances = permutation_importance(regressor, X, y, n_repeats=2, random_state=0).importances_mean
    assert list(X.columns[np.argsort(-importances)[:2]]) == ["size", "colour"]


@pytest.mark.filterwarnings("error::npt_sklearn.DataWarning")
def test_partial_dependence(regressor):
    for feature, categorical in ("size", None), ("colour", ["colour"]):
        display = PartialDependenceDisplay.from_estimator(
            regressor, X, [feature], categorical_features=categorical, grid_resolution=5
        )
        curve = display.pd_results[0].average[0]
        assert curve[-1] > curve[:-1].max() + 0.5  # the largest size, and red


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: StackingClassifier([("npt", model)], cv=2),
        lambda model: HalvingGridSearchCV(
            model, {"p_feature": [0.03, 0.2]}, cv=2, min_resources=80, factor=2
        ),
        lambda model: make_pipeline(tiny(NPTImputer), model),
    ],
    ids=["calibrated", "stacking", "halving", "imputer"],
)
@pytest.mark.slow_variants
def test_meta_classifiers(wrap):
    assert wrap(tiny(NPTClassifier, max_steps=30)).fit(X, labels).score(X, labels) > 0.85


def test_a_transformed_target():
    model = TransformedTargetRegressor(tiny(NPTRegressor, max_steps=40), func=np.log, inverse_func=np.exp)
    assert np.corrcoef(np.log(model.fit(X, np.exp(y)).predict(X)), y)[0, 1] > 0.9


def test_a_pipeline_passes_quantiles_on():
    pipeline = make_pipeline(FunctionTransformer(), tiny(NPTRegressor)).fit(X, y)
    assert pipeline.predict(X, quantiles=[0.1, 0.9]).shape == (160, 2)


def test_metadata_routing(monkeypatch):
    received, real = [], BaseNPT._fit
    monkeypatch.setattr(BaseNPT, "_fit", lambda self, *args: received.append(args) or real(self, *args))
    rows = np.arange(160)
    with sklearn.config_context(enable_metadata_routing=True):
        model = tiny(NPTRegressor).set_fit_request(sample_weight=True, groups=True, X_val=True, y_val=True)
        drop = FunctionTransformer(lambda frame: frame.drop(columns="flag"))
        pipeline = Pipeline([("drop", drop), ("npt", model)], transform_input=["X_val"])
        # In scikit-learn 1.6, a Pipeline's own `score` cannot be routed weights.
        scorer = make_scorer(r2_score).set_score_request(sample_weight=True)
        params = {"sample_weight": rows + 1.0, "groups": rows % 8, "X_val": X[:20], "y_val": y[:20]}
        cross_validate(pipeline, X, y, cv=GroupKFold(2), scoring=scorer, params=params, error_score="raise")
    frame, _, weights, groups, X_val, _, _ = received[0]
    assert list(weights) == list(frame.index + 1) and list(groups) == list(frame.index % 8)
    assert X_val.shape == (20, 3)
