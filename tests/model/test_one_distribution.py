import numpy as np
import pandas as pd
import pytest
import torch
from support import coverage, linear, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, load
from npt_sklearn._model import calibration


def test_an_answer_may_leave_the_training_range_and_its_interval_widens_there():
    rng = np.random.default_rng(0)
    X, later = (pd.DataFrame({"x": rng.uniform(*ends, 300)}) for ends in ((1, 10), (11, 15)))
    model = tiny(NPTRegressor, max_steps=100).fit(X, 3 * X["x"] + 0.2 * rng.normal(size=300))
    inside, outside = (np.diff(model.predict(each, quantiles=[0.05, 0.95])).mean() for each in (X, later))
    assert model.predict(later).mean() > 30.5 and coverage(model, later, model.predict(later)) == 1
    assert coverage(model, later, 3 * later["x"]) > 0.6 and outside > 3 * inside


def test_a_bound_on_which_labels_pile_up_holds_for_answers_and_quantiles():
    X, signal = linear(800, 1)
    model = tiny(NPTRegressor, max_steps=40).fit(X, np.minimum(4 + signal, 5))
    assert model.predict(2 * X).max() == model.predict(X, quantiles=[0.99]).max() == 5
    assert model.predict(3 * X, quantiles=[0.01]).min() < (4 + signal).min()


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow_variants
def test_the_total_of_rare_claims_balances(seed):
    rng, (X, _) = np.random.default_rng(0), linear(12_000, 0)
    y = (rng.random(6000) < 0.01 * np.exp(0.5 * X["a"][:6000])) * rng.lognormal(8, 1.3, 6000)
    model = tiny(NPTRegressor, loss="tweedie", max_steps=40, random_state=seed).fit(X[:6000], y)
    assert model.predict(X[6000:]).mean() == pytest.approx(y.mean(), rel=0.07)


@pytest.mark.parametrize("has_children", [False, True])
@pytest.mark.slow_variants
def test_a_warm_start_holds_out_only_rows_that_a_member_never_trained_on(has_children, tmp_path):
    X, y = linear(1400, 2)
    if has_children:
        X["orders"] = [
            [{"amount": a} for a in row] for row in np.random.default_rng(1).normal(size=(1400, 3))
        ]
    params = {"n_estimators": 4, "effort": 0.3, "max_steps": 100, "dropout": 0.0, "validation_fraction": 0.2}
    first = tiny(NPTRegressor, warm_start=True, **params).fit(X[:300], y[:300])
    first.save(tmp_path / "model")
    order = np.random.default_rng(0).permutation(400)
    model = load(tmp_path / "model", "cpu").fit(X.iloc[order], y[order])
    assert coverage(model, X[400:], y[400:]) > 0.83
    before, after = (each._model.seen.by(4, first._model.seen.hashes) for each in (first, model))
    assert (before == after).all() and 0.75 < before.mean() < 0.85


def test_an_ensemble_is_taken_to_miss_by_less_than_one_member(monkeypatch):
    X, y = linear(400, 1)
    usual = tiny(NPTRegressor).fit(X, y)
    monkeypatch.setattr(calibration, "ENSEMBLE_ERROR", 1.0)
    widths = [
        np.diff(m.predict(X, quantiles=[0.05, 0.95])).mean() for m in (usual, tiny(NPTRegressor).fit(X, y))
    ]
    assert 0.9 < widths[0] / widths[1] < 0.98


def test_the_best_score_is_the_finished_models_validation_loss():
    X, y = linear(1500, 1)
    model = tiny(NPTClassifier, max_steps=60).fit(
        X[:500], y[:500] > 0, X_val=X[500:1000], y_val=y[500:1000] > 0
    )
    of_truth = torch.tensor(model.predict_proba(X[1000:]))[
        torch.arange(500), torch.tensor(y[1000:] > 0).long()
    ]
    assert model.best_score_ == pytest.approx(-of_truth.log().mean().item(), rel=0.25)
    assert tiny(NPTRegressor, validation_fraction=0).fit(X, y).best_score_ is None
