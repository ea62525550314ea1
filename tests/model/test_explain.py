import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from support import answers, linear, shops, table, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, load
from npt_sklearn._explanation import plan
from npt_sklearn.inspection import ExplanationDisplay

matplotlib.use("Agg")


def additive(n_rows, seed):
    X = linear(n_rows, 0, seed)[0].assign(kind=np.random.default_rng(seed).choice(["p", "q"], n_rows), same=1)
    zero = np.zeros(n_rows)
    return X, np.c_[
        2 * X["a"], X["b"] ** 2 - 1, np.sin(2 * X["c"]), zero, zero, np.where(X["kind"] == "p", 1, -1), zero
    ]


@pytest.fixture(scope="module")
def model():
    X, terms = additive(800, 0)
    return tiny(NPTRegressor, max_steps=120).fit(X, 50 + terms.sum(1))


@pytest.mark.slow
def test_the_contributions_are_the_terms_of_an_additive_target(model):
    X, terms = additive(200, 1)
    contributions, base = model.explain(X)
    # A term is known only up to a constant, which the base takes up.
    assert np.std(contributions - terms, axis=0).max() < 0.3 and base[0] == pytest.approx(50, abs=1.5)
    assert not contributions[:, -1].any()
    assert_array_equal(model.explain(X)[0], contributions)
    assert_allclose(model.explain(X[7:8])[0], contributions[7:8], atol=1e-3)


def every_kind(n_rows, seed):
    """An ID, a date, a vector and a text, with the term that each adds to the target."""
    (X, y), rng = shops(n_rows, 60, seed), np.random.default_rng(seed + 50)
    big, of_shop = rng.random(n_rows) < 0.5, y - 2 * X["a"] - X["b"] + X["c"]
    table = X[["shop"]].assign(
        day=pd.Timestamp("2020") + pd.to_timedelta(X["a"].round(1), "D"),
        vector=X[["b", "c"]].to_numpy().tolist(),
        note=[f"{'big' if b else 'small'} lot" for b in big],
    )
    return table, np.c_[of_shop, 2 * X["a"], X["b"] - X["c"], np.where(big, 1.5, -1.5)]


@pytest.mark.parametrize(
    ("architecture", "cls", "target", "signs"),
    [
        ("compact", NPTRegressor, lambda y: np.c_[y, -y], [1, -1]),
        ("compact", NPTClassifier, lambda y: np.digitize(y, [-1, 1]), [-1, 0, 1]),
        ("paper", NPTRegressor, np.asarray, 1),
    ],
)
@pytest.mark.slow_variants
def test_a_column_of_any_kind_gets_its_own_term_in_each_output(architecture, cls, target, signs):
    (X, terms), (X_test, test_terms) = every_kind(600, 0), every_kind(60, 1)
    model = tiny(cls, architecture, max_steps=60, batch_size=128, text_features=["note"], transductive=False)
    contributions, base = model.fit(X, target(terms.sum(1))).explain(X_test)
    assert contributions.shape == (60, 4, *np.shape(signs)) and base.shape == (60, *np.shape(signs))
    assert_allclose(base + contributions.sum(1), answers(model, X_test), atol=1e-10)
    for output in np.flatnonzero(signs):
        found = np.atleast_3d(contributions)[..., output] * np.ravel(signs)[output]
        assert np.diag(np.corrcoef(found.T, test_terms.T), 4).min() > 0.75
        if cls is NPTRegressor:
            assert_allclose(found.std(0), test_terms.std(0), rtol=0.3)


def test_importances_are_of_rows_that_have_left_the_context():
    X, y = linear(90, 1)
    model = tiny(NPTRegressor, precision="float64").fit(X, y)
    sample = np.isin(np.arange(90), model._model.table.sample(30))
    sizes = np.abs(model.with_context(X[~sample], y[~sample]).explain(X[sample])[0]).sum(0)
    assert_allclose(model.feature_importances_, sizes / sizes.sum(), rtol=1e-5)


@pytest.mark.parametrize("n_columns", [1, 4, 30])
def test_the_orders_give_shapleys_values_for_pairs(n_columns):
    rng = np.random.default_rng(0)
    pairs, (coalitions, weights) = rng.normal(size=(n_columns, n_columns)), plan(n_columns)
    worth = np.einsum("ci,ij,cj->c", coalitions, pairs, coalitions)
    assert_allclose(weights @ worth, (pairs.sum(0) + pairs.sum(1)) / 2)
    assert len(coalitions) <= 60


@pytest.mark.slow
def test_importances_serve_selection_also_after_load(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", device="cpu")
    assert loaded.feature_importances_.sum() == pytest.approx(1) and loaded.feature_importances_[-1] == 0
    assert SelectFromModel(loaded, prefit=True, threshold=0.06).get_support(indices=True).tolist() == [
        0,
        1,
        2,
        5,
    ]
    assert not hasattr(NPTRegressor(), "feature_importances_")
    X, y = linear(200, 0.1)
    for selector in (
        RFE(tiny(NPTRegressor, max_steps=25), n_features_to_select=3, step=2),
        RFECV(tiny(NPTRegressor, max_steps=25), step=2, cv=2, min_features_to_select=3),
    ):
        assert selector.fit(X, y).support_[:3].all()


@pytest.mark.slow
def test_a_bar_shows_under_verbose_alone(model, capsys):
    X = additive(5, 1)[0]
    model.explain(X)
    assert capsys.readouterr() == ("", "")
    model._with_model(model._model).set_params(verbose=1).explain(X)
    assert "Explaining" in capsys.readouterr().err


def test_the_display_draws_a_row_with_its_values_or_a_summary():
    X, y = table()
    X = X.rename(columns={"size": r"$\bad$ " + "long " * 20 + "name"})
    model = tiny(NPTClassifier, max_steps=30).fit(X, np.where(y > 1, "high", "low"))
    one = ExplanationDisplay.from_estimator(model, X[1:2], target="high", max_display=3)
    one.figure_.canvas.draw()
    contributions, labels = (
        model.explain(X[1:2])[0][0, :, 0],
        [label.get_text() for label in one.ax_.get_yticklabels()],
    )
    assert sum(one.bars_.datavalues) == pytest.approx(contributions.sum()) and labels[-1] == "2 other columns"
    assert f"colour = {X['colour'][1]}" in labels and max(map(len, labels)) < 55
    many = ExplanationDisplay.from_estimator(model, X[:20])
    assert_allclose(many.bars_.datavalues, np.sort(np.abs(model.explain(X[:20])[0][..., 1]).mean(0))[::-1])
    with pytest.raises(ValueError, match="target must be one of high, low"):
        ExplanationDisplay.from_estimator(model, X[:1], target=1)


def test_showing_a_model_in_a_notebook_does_not_work_out_its_importances(monkeypatch):
    model, calls = tiny(NPTRegressor).fit(*table()), []
    monkeypatch.setattr("npt_sklearn._estimators.supervised.importances", lambda *_: calls.append(1))
    assert "NPTRegressor" in model._repr_html_() and not calls


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
@pytest.mark.slow_variants
def test_the_base_is_the_weighted_mean_answer_of_the_training_rows(cls):
    X, y = linear(1500, 0.5)
    weights, params = (
        np.exp(X["b"].to_numpy() / 2),
        {"class_weight": "balanced"} if cls is NPTClassifier else {},
    )
    model = tiny(cls, max_steps=40, transductive=False, **params)
    model.fit(X, y > 2 if cls is NPTClassifier else np.exp(y / 2), weights)
    (contributions, base), found = model.explain(X), answers(model, X)
    assert_allclose(base[0], np.average(found, 0, weights), atol=0.002 * found.std(0).min())
    assert np.abs(np.average(contributions, 0, weights)).max() < 0.05 * found.std(0).min()


def test_a_background_moves_the_base_and_its_own_contributions_average_zero(model):
    X = additive(300, 1)[0]
    chosen = X[X["a"] > 0.5]
    contributions, base = model.explain(X, background=chosen)
    assert base[0] == pytest.approx(model.predict(chosen).mean(), abs=1e-4)
    assert_allclose(contributions[X["a"] > 0.5].mean(0), 0, atol=1e-4)
    assert contributions[:, 0].mean() == pytest.approx(2 * (X["a"].mean() - chosen["a"].mean()), abs=0.3)
    assert_array_equal(ExplanationDisplay.from_estimator(model, X[:1], chosen).base, base[:1])


def test_a_large_background_of_equal_rows_is_as_one_of_them(model):
    X = additive(5, 1)[0]
    for many, one in zip(model.explain(X, X.iloc[[3] * 300]), model.explain(X, X[3:4]), strict=True):
        assert_allclose(many, one, atol=1e-3)


@pytest.mark.slow
def test_against_one_row_only_the_cells_that_differ_contribute():
    (X, terms), other = every_kind(400, 0), every_kind(1, 1)[0]
    model = tiny(NPTRegressor, max_steps=30, text_features=["note"]).fit(X, terms.sum(1))
    for j, name in enumerate(X):
        changed = X[:1].assign(**{name: X[name][X[name].astype(str) != str(X[name][0])].array[:1]})
        contributions, base = model.explain(changed, background=X[:1])
        expected = np.eye(4)[j] * (model.predict(changed) - model.predict(X[:1]))
        assert_allclose(contributions[0], expected, atol=1e-3)
        assert base[0] == pytest.approx(model.predict(X[:1])[0], abs=1e-4) and abs(expected[j]) > 0.01
    with pytest.raises(ValueError, match="In background: .*"):
        model.explain(other, background=X[["shop"]])
