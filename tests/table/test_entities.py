import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import coverage, linear, rmse, table, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, load


def visits(patients, seed):
    """Each patient has an age, a sex and an effect of their own, which are the same in every table."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    age, sex, effect = fixed.uniform(20, 80, 999), fixed.choice(["f", "m"], 999), fixed.normal(0, 2, 999)
    X = pd.DataFrame({"age": age[patients], "sex": sex[patients], "dose": rng.normal(size=len(patients))})
    y = X["dose"].to_numpy() + age[patients] / 20 + effect[patients] + 0.4 * rng.normal(size=len(X))
    return X.assign(patient=[f"p{i}" for i in patients]), y


X, y = visits(np.repeat(np.arange(200), 4), 1)
X_known, y_known = visits(np.repeat(np.arange(200), 2), 2)
X_new, y_new = visits(np.arange(200, 900), 3)
MIXED = pd.concat([X_known[:10], X_new[:10]]).sample(frac=1, random_state=0)


def fitted(X=X, y=y, cls=NPTRegressor, **params):
    return tiny(cls, **{"max_steps": 100, "n_estimators": 4} | params).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.mark.parametrize(("dropped", "keys"), [([], ["patient"]), (["patient"], ["age", "sex"])])
def test_intervals_are_sharp_for_known_entities_and_wide_for_new_ones(dropped, keys):
    with warnings.catch_warnings(action="error"):
        model = fitted(X.drop(columns=dropped))
        known, new = X_known.drop(columns=dropped), X_new.drop(columns=dropped)
        assert model.entity_features_ == keys
        assert coverage(model, known, y_known) > 0.8 and 0.8 < coverage(model, new, y_new) < 0.97
    assert rmse(model.predict(known), y_known) < (2.1 if dropped else 0.9)
    assert rmse(model.predict(new), y_new) < 2.3


def test_a_new_entity_gets_the_answer_that_groups_would_give(model):
    by_groups = tiny(NPTRegressor, max_steps=100, n_estimators=4).fit(X, y, groups=X["patient"])
    assert by_groups.entity_features_ is None
    assert rmse(model.predict(X_new), y_new) < 1.05 * rmse(by_groups.predict(X_new), y_new)


def test_the_words_of_a_new_entitys_name_still_count():
    def staff(jobs, seed):
        X, y = visits(jobs, seed)
        ranks = np.array(["junior", "senior", "chief"])[jobs % 3]
        titles = [f"{rank} officer of unit u{job}" for rank, job in zip(ranks, jobs, strict=True)]
        return X[["dose"]].assign(title=titles), y + 5 * (jobs % 3)

    model = fitted(*staff(np.repeat(np.arange(200), 4), 1))
    X_new, y_new = staff(np.arange(200, 500), 2)
    assert model.entity_features_ == ["title"] and model.column_kinds_["title"] == "text"
    assert rmse(model.predict(X_new), y_new) < 3.3  # Without the words it is 4.7.


def test_a_classifier_is_not_sure_of_a_new_entity():
    model = fitted(y=y > 2.5, cls=NPTClassifier)
    of_truth = model.predict_proba(X_new)[np.arange(len(y_new)), (y_new > 2.5).astype(int)]
    assert -np.log(of_truth).mean() < np.log(2) and model.score(X_known, y_known > 2.5) > 0.8


def test_near_copies_are_entities():
    (X, y), (X_test, y_test) = linear(300, 1), linear(600, 1, seed=1)
    model = fitted(pd.concat([X.assign(batch=name) for name in "xyz"]), np.tile(y, 3))
    assert model.entity_features_ and coverage(model, X_test.assign(batch="x"), y_test) > 0.8


def test_a_table_without_entities_has_none():
    rng, (X, y) = np.random.default_rng(0), table(600)
    age = rng.integers(20, 80, 600)
    X = X.assign(age=age, code=[f"c{i}" for i in rng.integers(100, size=600)])
    assert fitted(X, y + 3 * np.sin(age / 5), max_steps=1).entity_features_ is None


def test_one_batch_may_hold_both_cases(model):
    def calls(X):
        return model.predict(X), model.predict(X, quantiles=[0.9]), model.neighbors(X)[0], *model.explain(X)

    one_by_one = zip(*(calls(MIXED[i : i + 1]) for i in range(6)), strict=True)
    for together, apart in zip(calls(MIXED[:6]), one_by_one, strict=True):
        assert_allclose(together, np.concatenate(apart), atol=1e-3)


def test_an_entity_is_known_while_it_is_in_the_context(model):
    def width(model, X):
        return np.diff(model.predict(X, quantiles=[0.05, 0.95])).mean()

    assert width(model.with_context(X_new, y_new, append=True), X_new) < 0.6 * width(model, X_new)
    assert width(model.with_context(X_new, y_new), X_known) > 1.6 * width(model, X_known)


def test_both_cases_are_saved_and_warm_started(model, tmp_path):
    model.save(tmp_path / "model")
    for again in load(tmp_path / "model", "cpu"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(again.predict(MIXED), model.predict(MIXED))
    again.set_params(warm_start=True, max_steps=20).fit(X, y)
    assert again.entity_features_ == ["patient"] and coverage(again, X_new, y_new) > 0.8


@pytest.mark.parametrize("dropped", [[], ["patient"]])
@pytest.mark.slow
def test_an_onnx_file_tells_the_cases_apart(dropped, tmp_path):
    runtime, rows = pytest.importorskip("onnxruntime"), MIXED.drop(columns=dropped)
    model = fitted(X.drop(columns=dropped), max_steps=20)
    model.to_onnx(tmp_path / "model.onnx", X.drop(columns=dropped), quantiles=[0.9])
    inputs = {name: rows[[name]].to_numpy(float if name in ("age", "dose") else object) for name in rows}
    answers, quantiles = runtime.InferenceSession(tmp_path / "model.onnx").run(
        ["prediction", "quantiles"], inputs
    )
    assert_allclose(answers[:, 0], model.predict(rows), atol=2e-3)
    assert_allclose(quantiles[:, 0], model.predict(rows, quantiles=[0.9]), atol=2e-3)


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
def test_the_row_number_of_a_sorted_table_is_not_used(cls):
    X, y = linear(400, 1)
    X, y = (
        X.iloc[np.argsort(y)].assign(row=range(400)),
        np.sort(y) > 0 if cls is NPTClassifier else np.sort(y),
    )
    sample = np.random.default_rng(0).permutation(400)[:300]
    assert fitted(X.iloc[sample], y[sample], cls, max_steps=1).column_kinds_["row"] == "ignored"
    unrelated = linear(400, 1, seed=1)[0].assign(row=range(400))
    assert fitted(unrelated, y, cls, max_steps=1).column_kinds_["row"] == "numeric"


def test_rows_without_an_id_are_not_each_others_siblings():
    unnamed = X["patient"].mask(np.arange(len(X)) < 160)
    model = fitted(X.assign(patient=unnamed))
    assert model.entity_features_ == ["patient"]
    assert coverage(model, X_new.assign(patient=None), y_new) > 0.8


def test_an_x_val_of_known_entities_does_not_flatter_the_new_ones():
    model = tiny(NPTRegressor, max_steps=100, n_estimators=4).fit(X, y, X_val=X_known, y_val=y_known)
    assert coverage(model, X_new, y_new) > 0.8
    assert len(model._model.for_new_entities.table) == len(X) + len(X_known)


def test_a_warm_start_on_two_entities_still_answers_new_ones():
    model = fitted(warm_start=True, max_steps=5).fit(X[:8], y[:8])
    assert np.isfinite(model.predict(X_new[:5])).all()


def test_new_entities_in_a_column_of_few_names_get_no_warning():
    model = fitted(*visits(np.repeat(np.arange(35), 8), 1), max_steps=1)
    with warnings.catch_warnings(action="error"):
        assert model.entity_features_ and len(model.predict(X_new)) == len(X_new)
