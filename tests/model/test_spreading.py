"""A classifier with few labels lets the rows of a large batch, or those of X_unlabeled, read each other."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from support import tiny

from npt_sklearn import NPTClassifier, load
from npt_sklearn._model import spreading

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
    sizes, real = [], spreading.Spreader._spread
    monkeypatch.setattr(spreading, "GRAPH_ROWS", 900)
    monkeypatch.setattr(
        spreading.Spreader,
        "_spread",
        lambda self, rows, judge: sizes.append(len(rows)) or real(self, rows, judge=judge),
    )
    assert log_loss(y_test, model.predict_proba(X_test)) < log_loss(y_test, alone(model, X_test))
    assert sizes == [824, 823]


@pytest.mark.parametrize("rows", [[0], [0] * 999, range(299)], ids=["lone", "repeated", "few"])
def test_a_small_batch_gets_the_inductive_answers_with_no_more_work(model, rows, monkeypatch):
    monkeypatch.setattr(spreading.Spreader, "_spread", None)
    assert_array_equal(model.predict_proba(X_test[list(rows)]), alone(model, X_test[list(rows)]))


def test_junk_is_not_read(model):
    batch = np.r_[X_test[:200], np.random.default_rng(0).permuted(X_test, axis=0)]
    assert_array_equal(model.predict_proba(batch), alone(model, batch))


@pytest.mark.parametrize("digits", [[3], [0], [8], [1, 7]], ids=str)
def test_a_batch_of_few_classes_is_not_read_whatever_the_other_guards_say(model, digits, monkeypatch):
    monkeypatch.setattr(spreading.Graph, "resembles", lambda *_: True)
    monkeypatch.setattr(spreading.SpreadingGuard, "finds_no_harm", lambda *_: True)
    rows = np.repeat(X_test[np.isin(y_test, digits)], 4, 0)
    batch = rows + np.random.default_rng(0).normal(0, 0.1, rows.shape) * (X_few.std(0) > 2)
    assert_array_equal(model.predict_proba(batch), alone(model, batch))
    unguarded = replace(model._model.spreading_guard, max_class_shift=None)  # as in a model of format 2
    old = model._with_model(replace(model._model, spreading_guard=unguarded))
    assert np.abs(old.predict_proba(batch) - alone(model, batch)).max() > 0.02


def test_a_batch_is_not_read_if_that_harms_the_held_out_rows(model):
    """Here they have other labels than the rows around them, and the network had them right."""
    guard = model._model.spreading_guard
    labels = guard.rows.labels.roll(1, -1)
    harmed = replace(guard, rows=replace(guard.rows, labels=labels), answers=0.9 * labels.nan_to_num() + 0.01)
    wary = model._with_model(replace(model._model, spreading_guard=replace(harmed, max_class_shift=None)))
    assert_array_equal(wary.predict_proba(X_test), alone(model, X_test))


@pytest.mark.slow
def test_rows_without_labels_help_rows_that_come_one_at_a_time():
    """With so few held-out rows, the guard refuses by chance for some seeds."""
    ratios = []
    for seed in range(3):
        model = tiny(NPTClassifier, max_steps=60, transductive=False, random_state=seed)
        helped = model.fit(X_few, y_few, X_unlabeled=X_test[400:]).predict_proba(X_test[:400])
        unhelped = model.with_context(X_few, y_few).predict_proba(X_test[:400])
        ratios.append(log_loss(y_test[:400], helped) / log_loss(y_test[:400], unhelped))
    assert min(ratios) < 0.95 and max(ratios) < 1.1
    assert_allclose(model.predict_proba(X_test[:1]), helped[:1], atol=1e-4)
