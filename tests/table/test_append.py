import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import answers, shops, table, target_for, tiny

from npt_sklearn import NPTClassifier, NPTRegressor, load


@pytest.mark.parametrize("weights", [None, np.linspace(0, 300, 600)[::-1]], ids=["plain", "weighted"])
@pytest.mark.parametrize("cls", [NPTRegressor, NPTClassifier])
@pytest.mark.slow_variants
def test_appending_twice_equals_once_also_after_load_and_leaves_the_original(cls, weights, tmp_path):
    X, y = shops(600, 60)
    y = target_for(cls, y)

    def part(start, end):
        return X[start:end], y[start:end], None if weights is None else weights[start:end]

    model = tiny(cls).fit(*part(0, 300))
    before = answers(model, X[:50])
    model.with_context(*part(300, 400), append=True).save(tmp_path / "model")
    twice = load(tmp_path / "model", device="cpu").with_context(*part(400, 600), append=True)
    assert_array_equal(
        answers(twice, X[:50]), answers(model.with_context(*part(300, 600), append=True), X[:50])
    )
    assert_array_equal(answers(model, X[:50]), before)
    assert not np.allclose(answers(twice, X[:50]), before, atol=1e-3)


def test_appended_weights_are_in_the_unit_of_the_earlier_ones():
    (X, y), weights = table(200), np.linspace(100, 900, 200)
    model = tiny(NPTRegressor, max_steps=30).fit(X[:100], y[:100], weights[:100])
    stored = model.with_context(X[100:], y[100:], weights[100:], append=True)._model.table.weights
    assert_allclose(stored, weights / weights[:100].mean(), rtol=1e-6)
    assert_allclose(
        model.with_context(X[100:], y[100:], append=True)._model.table.weights[100:], 1, rtol=1e-6
    )


@pytest.mark.parametrize(("class_weight", "ratio"), [({True: 6, False: 2}, 3), ("balanced", 4)], ids=str)
def test_appended_rows_get_the_class_weights_of_fit_also_after_load(class_weight, ratio, tmp_path):
    X, rare = table(200)[0], np.arange(200) % 5 == 0
    tiny(NPTClassifier, class_weight=class_weight).fit(X[:100], rare[:100]).save(tmp_path / "model")
    updated = load(tmp_path / "model", device="cpu").with_context(X[100:], rare[100:], append=True)
    expected = np.where(rare, ratio, 1)
    assert_allclose(updated._model.table.weights, expected / expected.mean(), rtol=1e-6)


def test_an_answer_may_follow_appended_labels_beyond_those_of_fit():
    X, y = table(200)
    model = tiny(NPTRegressor, max_steps=30).fit(X[:50], y[:50])
    updated = model.with_context(X[50:], y[50:] + 100, append=True)
    assert model.predict(X).max() < y.max() + 1e-3 and updated.predict(X[50:]).max() > y.max() + 10


def test_neighbours_are_numbered_on_from_the_last_labelled_row():
    X, y = table(200)
    model = tiny(NPTRegressor, max_steps=30).fit(
        X[:80], y[:80], X_val=X[80:100], y_val=y[80:100], X_unlabeled=X[:9]
    )
    updated = model.with_context(X[100:], y[100:], np.r_[0, np.ones(99)], append=True)
    assert_array_equal(updated.neighbors(X[101:], 1)[1][:, 0], np.arange(101, 200))
    assert updated.neighbors()[1].shape == (200, 5) and (updated.neighbors()[1][100] == -1).all()
