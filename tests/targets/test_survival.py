import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import linear, tiny

from npt_sklearn import NPTRegressor, NPTSurvival, load
from npt_sklearn._estimators.survival import concordance
from npt_sklearn._targets.survival import Survival
from npt_sklearn.inspection import ExplanationDisplay, SurvivalDisplay

rng, (X, _) = np.random.default_rng(0), linear(1600, 0)
rate = np.exp(X["a"] - X["b"] / 2).to_numpy()
TIMES = np.array([0, 0.1, 0.3, 1, 2])


def censored(times):
    last_seen = rng.uniform(0, 4, len(times))
    return pd.DataFrame({"event": times <= last_seen, "time": np.minimum(times, last_seen)})


def kaplan_meier(y, times):
    steps = np.unique(y["time"][y["event"]])
    falls = [(y["event"] & (y["time"] == t)).sum() / (y["time"] >= t).sum() for t in steps]
    return np.append(1, np.cumprod(1 - np.array(falls)))[np.searchsorted(steps, times, "right")]


y = censored(rng.exponential(1 / rate))


@pytest.fixture(scope="module")
def model():
    return tiny(NPTSurvival, max_steps=80).fit(X[:1200], y[:1200])


def test_the_curves_are_near_the_true_ones_and_never_rise(model):
    curves = model.predict_survival_function(X[1200:], TIMES)
    assert np.abs(curves - np.exp(-np.outer(rate[1200:], TIMES))).mean() < 0.045
    assert_allclose(curves.mean(0), kaplan_meier(y, TIMES), atol=0.03)
    wild = model.predict_survival_function(5 * X, np.linspace(0, 9, 200))
    assert (wild[:, 0] == 1).all() and (np.diff(wild) <= 1e-12).all() and wild.min() >= 0
    assert model.score(X[1200:], y[1200:]) > 0.7


def test_curves_cross_where_the_hazards_do():
    is_treated = X["a"].to_numpy() > 0
    model = tiny(NPTSurvival, max_steps=100).fit(X, censored(rng.weibull(np.where(is_treated, 0.5, 4))))
    curves = model.predict_survival_function(X, [0.4, 1.5])
    early, late = curves[is_treated].mean(0) - curves[~is_treated].mean(0)
    assert early < -0.3 and late > 0.15


def test_without_censoring_a_pseudo_value_says_whether_the_row_outlived_the_time():
    times = rng.integers(0, 12, 300).astype(float)
    y = np.c_[np.ones(300), times]
    target = Survival.fit(y, np.ones(300))
    values, events, exposures = np.split(target.encode(y), 3, 1)
    assert_allclose(values, times[:, None] > target.times[target.ends], atol=1e-5)
    assert_allclose(events.sum(0)[:-1], exposures.sum(0)[:-1], rtol=1e-4)


@pytest.mark.parametrize("kind", ["ties", "one time", "three events", "no features"])
@pytest.mark.slow_variants
def test_awkward_times_give_kaplan_and_meiers_curve_on_average(kind):
    table, labels = X[:300], y[:300]
    if kind in ("ties", "one time"):
        labels = labels.assign(time=np.floor(labels["time"]) if kind == "ties" else 1.0)
    elif kind == "three events":
        labels = labels.assign(event=np.arange(300) < 3)
    else:
        table = table * 0
    curves = (
        tiny(NPTSurvival, max_steps=30).fit(table, labels).predict_survival_function(table, [0, 0.5, 1, 2])
    )
    assert (curves[:, 0] == 1).all()
    assert_allclose(curves[:, 1:].mean(0), kaplan_meier(labels, [0.5, 1, 2]), atol=0.06)


def test_each_form_of_y_gives_one_model():
    forms = y[:100], y[:100].to_numpy(float), y[:100].to_records(index=False)
    first, *others = (tiny(NPTSurvival).fit(X[:100], form).predict(X[:5]) for form in forms)
    assert_array_equal(others, [first, first])
    with pytest.raises(ValueError, match="use NPTSurvival"):
        tiny(NPTRegressor).fit(X[:100], forms[2])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (y.assign(event=False), "no event"),
        (y.assign(time=y["time"] - 1), "negative or infinite time"),
        (y[["time", "event"]], "Swap its two columns"),
        (y[["time", "event"]].to_records(index=False), "Swap its two columns"),
        (y["time"], "two columns or fields"),
        (y.assign(time=y["time"].mask(y.index == 3)), "NaN.*first in row 3"),
        (y.assign(event="yes"), "booleans and then numbers"),
    ],
)
def test_a_wrong_y_is_refused_with_its_cause(labels, message):
    with pytest.raises(ValueError, match=message):
        tiny(NPTSurvival).fit(X, labels)


def test_concordance_counts_each_comparable_pair():
    events, times, risks = rng.random(2500) < 0.6, rng.integers(50, size=2500), rng.integers(9, size=2500)
    pairs = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    expected = (1 + np.sign(risks[:, None] - risks))[pairs].mean() / 2
    assert concordance(events, times, risks) == pytest.approx(expected)


def test_it_goes_into_a_search():
    pipeline = make_pipeline(StandardScaler(), tiny(NPTSurvival, max_steps=30))
    search = GridSearchCV(pipeline, {"nptsurvival__dropout": [0.0, 0.2]}, cv=2, refit=False)
    assert search.fit(X[:500], y[:500].to_records(index=False)).best_score_ > 0.65


def test_a_constraint_holds_for_the_whole_curve():
    model = tiny(NPTSurvival, max_steps=40, monotonic_cst={"a": 1}).fit(X[:600], y[:600])
    curves = [model.predict_survival_function(X[:50].assign(a=a), TIMES) for a in np.linspace(-3, 3, 7)]
    assert (np.diff(curves, axis=0) <= 1e-6).all() and (curves[0] - curves[-1]).max() > 0.3


def test_it_takes_children_ids_text_weights_and_groups():
    table = pd.DataFrame({"orders": [[{"amount": a}, {"amount": 0.0}] for a in X["a"][:600]]})
    table["branch"] = [f"b{b:.1f}" for b in X["b"][:600]]
    table["note"] = [f"{'very late' if r > 1 else 'paid up'} account n{i}" for i, r in enumerate(rate[:600])]
    model = tiny(NPTSurvival, max_steps=40, effort=0.1)
    model.fit(table[:450], y[:450], rng.uniform(1, 2, 450), groups=np.arange(450) // 3)
    assert model.score(table[450:], y[450:600]) > 0.65


def test_it_explains_is_updated_and_is_saved(model, tmp_path):
    contributions, base = model.explain(X[:20])
    assert_allclose(base + contributions.sum(1), model.predict(X[:20]), atol=1e-5)
    assert np.abs(contributions).mean(0).argmax() == model.feature_importances_.argmax() == 0
    assert model.with_context(X[1200:], y[1200:], append=True).neighbors(X[1200:])[1].max() >= 1200
    model.save(tmp_path / "model")
    for again in load(tmp_path / "model", "cpu"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(
            again.predict_survival_function(X, TIMES), model.predict_survival_function(X, TIMES)
        )


def test_an_onnx_file_gives_the_risk_and_the_curves(model, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "model.onnx", times=TIMES)
    inputs = {name: X[[name]].to_numpy() for name in X}
    risk, curves = runtime.InferenceSession(tmp_path / "model.onnx").run(["risk", "survival"], inputs)
    assert_allclose(risk[:, 0], model.predict(X), atol=1e-3)
    assert_allclose(curves, model.predict_survival_function(X, TIMES), atol=1e-3)


def test_the_displays_draw_it(model):
    first, second = pytest.importorskip("matplotlib.figure").Figure().subplots(2)
    display = SurvivalDisplay.from_estimator(model, X[:2], TIMES, names=["$a", "b"], ax=first)
    assert_allclose(
        display.lines_[1].get_ydata(), model.predict_survival_function(X[1:2], TIMES)[0], atol=1e-5
    )
    assert len(ExplanationDisplay.from_estimator(model, X[:1], ax=second).bars_) == 5


def test_an_event_after_the_curves_end_has_survived_it():
    target = Survival.fit(y, np.ones(len(y)))
    assert_array_equal(target.encode([[1, 99.0]]), target.encode([[0, 99.0]]))


def test_no_row_is_ever_out_of_danger():
    """A kernel's own curve can be flat, or rise."""
    target, shares = Survival.fit(y, np.ones(len(y))), torch.tensor([0.1, 0.9])[:, None, None]
    own = target.answers(torch.zeros(1, target.n_outputs))
    curve = target.blend(torch.stack([own, torch.full_like(own, 1.1)]), shares, 1.0, torch.zeros(1))
    assert curve[0, 0] < 1 and (curve.diff() < 0).all()
