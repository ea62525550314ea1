"""A classifier with few labels lets the rows of a large batch, or those of X_unlabeled, read each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from support import tiny

from npt_sklearn import NPTClassifier, load
from npt_sklearn._prediction import transduction

X, y = load_digits(return_X_y=True)
order = np.random.default_rng(0).permutation(len(y))
(X_few, X_test), (y_few, y_test) = (np.split(values[order], [150]) for values in (X, y))


@pytest.fixture(scope="module")
def model():
    return tiny(NPTClassifier, max_steps=60).fit(X_few, y_few)


def alone(model, X):
    return model._with_model(model._model).set_params(transductive=False).predict_proba(X)


def test_a_large_batch_lowers_the_loss_whatever_its_order_and_repeats(model, tmp_path):
    together = model.predict_proba(X_test)
    assert log_loss(y_test, together) < 0.97 * log_loss(y_test, alone(model, X_test))
    model.save(tmp_path / "model")
    rows = np.random.default_rng(1).permutation(np.r_[: len(X_test), :500])
    assert_array_equal(load(tmp_path / "model", device="cpu").predict_proba(X_test[rows]), together[rows])


def test_it_is_cut_into_graphs_of_a_bounded_size(model, monkeypatch):
    sizes, real = [], transduction.Transduction._spread
    monkeypatch.setattr(transduction, "MAX_ROWS", 900)
    monkeypatch.setattr(
        transduction.Transduction,
        "_spread",
        lambda self, rows, judge: sizes.append(len(rows)) or real(self, rows, judge=judge),
    )
    assert log_loss(y_test, model.predict_proba(X_test)) < log_loss(y_test, alone(model, X_test))
    assert sizes == [824, 823]


@pytest.mark.parametrize("rows", [[0], [0] * 999, range(299)], ids=["lone", "repeated", "few"])
def test_a_small_batch_gets_the_inductive_answers_with_no_more_work(model, rows, monkeypatch):
    monkeypatch.setattr(transduction.Transduction, "_spread", None)
    assert_array_equal(model.predict_proba(X_test[list(rows)]), alone(model, X_test[list(rows)]))


def test_junk_and_a_batch_of_one_class_are_not_read(model):
    rng = np.random.default_rng(0)
    threes = np.repeat(X_test[y_test == 3], 4, 0)
    for batch in (
        np.r_[X_test[:200], rng.permuted(X_test, axis=0)],
        threes + rng.normal(0, 0.1, threes.shape) * (X_few.std(0) > 2),
    ):
        assert_array_equal(model.predict_proba(batch), alone(model, batch))


def test_rows_without_labels_help_rows_that_come_one_at_a_time():
    model = tiny(NPTClassifier, max_steps=60, transductive=False).fit(X_few, y_few, X_unlabeled=X_test[400:])
    helped = model.predict_proba(X_test[:400])
    assert log_loss(y_test[:400], helped) < 0.97 * log_loss(
        y_test[:400], model.with_context(X_few, y_few).predict_proba(X_test[:400])
    )
    assert_allclose(model.predict_proba(X_test[:1]), helped[:1], atol=1e-4)
