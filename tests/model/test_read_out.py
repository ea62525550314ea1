from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from support import answers, target_for, tiny
from torch.testing import assert_close

from npt_sklearn import NPTClassifier, NPTRegressor, inspection, load
from npt_sklearn._model import read_out
from npt_sklearn._model.read_out import Candidates, ReadOut, solve
from npt_sklearn._networks.rows import Schema

OWN = -7.0  # the network's answer


def read(keys, labels, queries, weights=None, count=32, ridge=0.01):
    keys, labels, queries = (torch.as_tensor(a).float() for a in (keys, labels, queries))
    weights = torch.ones(len(keys)) if weights is None else torch.tensor(weights)
    candidates = Candidates(keys.view(len(keys), -1), labels[:, None], weights, torch.arange(len(keys)))
    solution = solve(candidates, queries.view(1, len(queries), -1), count, [ridge])
    return solution.answers(candidates, torch.full((len(queries), 1), OWN)).flatten()


def test_it_is_kernel_ridge_around_the_local_mean(monkeypatch):
    monkeypatch.setattr(read_out, "TAPER", 1e-9)
    rng = np.random.default_rng(0)
    keys, labels, query = rng.normal(size=(40, 3)), rng.normal(size=40), rng.normal(size=(1, 3))
    distances = np.linalg.norm(keys - query, axis=1)
    *near, furthest = np.argsort(distances)[:10]
    bandwidth, mean = 2 * distances[furthest], labels[near].mean()
    among = np.exp(-np.linalg.norm(keys[near, None] - keys[near], axis=2) / bandwidth)
    weights = np.linalg.solve(among + 0.2 * np.eye(9), np.exp(-distances[near] / bandwidth))
    expected = mean + weights @ (labels[near] - mean)
    assert read(keys, labels, query, count=10, ridge=0.2).item() == pytest.approx(expected, abs=1e-5)


def test_repeated_keys_are_averaged_by_weight_and_do_not_outvote_a_nearer_row():
    assert read([0, 0, 5], [1, 5, 0], [0], weights=[3.0, 1.0, 1.0]).item() == pytest.approx(2, abs=0.02)
    assert read([0] + [1] * 20 + [3], [1] + [0] * 21, [0.1]).item() == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e6])
@pytest.mark.parametrize("n_rows", [1, 500])
def test_rows_that_all_tie_leave_the_answer_to_the_network(size, n_rows):
    assert read([size] * n_rows, np.arange(n_rows), [size, 2 * size + 1]).tolist() == [OWN, OWN]


def test_weights_do_not_hide_a_tie():
    assert read([1] * 500, [1] * 10 + [0] * 490, [1], [1.0] * 10 + [0.9] * 490).item() == OWN


@pytest.mark.parametrize("weight", [0.0, 1e-12])
def test_rows_of_no_weight_are_not_read_however_near(weight):
    keys, labels = np.linspace(-1, 1, 50), np.linspace(0, 5, 50)
    crowded = read(np.r_[keys, [0.3] * 99], np.r_[labels, [1e3] * 99], [0.3], [1.0] * 50 + [weight] * 99)
    assert_close(crowded, read(keys, labels, [0.3]))


def test_an_answer_does_not_jump_where_the_near_rows_change():
    labels = np.random.default_rng(0).normal(size=30)
    assert read(np.arange(30), labels, np.linspace(10, 20, 2001), count=6, ridge=1).diff().abs().max() < 0.03


def test_the_striped_search_finds_the_best_scores():
    scores = torch.randn(20, 2048, generator=torch.Generator().manual_seed(0))
    assert read_out._top(scores, 32)[1].sort().values.equal(scores.topk(32).indices.sort().values)


def test_sharpening_keeps_the_mean_of_a_rare_class():
    rare = torch.rand(500, generator=torch.Generator().manual_seed(0)) ** 20 / 4
    probabilities, bold = torch.stack([1 - rare, rare], 1), ReadOut(sharpness=1.5)
    assert bold.sharpen(probabilities)[:, 1].mean() < 0.6 * rare.mean()
    kept = bold.keeping_rates(probabilities, torch.ones(500)).sharpen(probabilities)[:, 1]
    assert kept.mean().item() == pytest.approx(rare.mean().item(), rel=1e-3) and kept.max() > rare.max()


def ripples(n_rows, seed):
    """Too fine for a short fit, but smooth from one row to the next."""
    X = np.random.default_rng(seed).random((n_rows, 2))
    return X, np.sin(14 * X[:, 0] + 9 * X[:, 1]) * np.cos(13 * X[:, 1] - 5 * X[:, 0])


X, y = ripples(900, 0)
X_test, y_test = ripples(200, 1)


def fitted(cls=NPTRegressor, X=X, y=y, groups=None, **params):
    return tiny(cls, max_steps=20, transductive=False, **params).fit(X, y, groups=groups)


def without_it(model):
    return model._with_model(replace(model._model, read_out=ReadOut()))


@pytest.fixture(scope="module")
def model():
    return fitted()


def test_it_learns_what_a_short_fit_cannot(model):
    assert model.score(X_test, y_test) > 0.7 > 0.5 > without_it(model).score(X_test, y_test)


def test_it_gives_probabilities_that_are_as_often_right_as_they_say():
    classifier, (X_new, y_new) = fitted(NPTClassifier, y=y > 0), ripples(1000, 2)
    shares, own = (each.predict_proba(X_new) for each in (classifier, without_it(classifier)))
    assert log_loss(y_new > 0, shares) < 0.8 * log_loss(y_new > 0, own)
    assert shares.max(1).mean() == pytest.approx(classifier.score(X_new, y_new > 0), abs=0.12)


def test_a_class_gets_the_blend_of_both_probabilities_raised_to_a_power():
    own, solved, schema = torch.tensor([0.5, 0.5, 0]), torch.tensor([1.2, -0.4, 0.4]), Schema(0, (), 3, True)
    expected = torch.tensor([0.6, 0.3, 0.1]) ** 2
    assert_close(ReadOut(share=0.4, sharpness=2.0).blend(own, solved, schema), expected / expected.sum())


@pytest.mark.parametrize(
    "params", [{"validation_fraction": 0}, {"p_target": 1.0}, {"architecture": "paper"}], ids=str
)
def test_it_has_no_share_without_held_out_rows_or_labels_or_in_the_papers_network(params):
    assert fitted(**params)._model.read_out == ReadOut()


def test_it_has_no_share_when_no_held_out_row_has_a_weight():
    labels = np.where(np.arange(len(y)) < 700, y > 0, 2)
    model = fitted(NPTClassifier, y=labels, class_weight={2: 0}, validation_split="last")
    assert model._model.read_out == ReadOut()


def test_a_warm_start_chooses_it_anew_only_on_rows_that_no_member_has_trained_on():
    model, noise = fitted(warm_start=True), np.random.default_rng(0).normal(size=len(y))
    before = model._model.read_out
    assert model.fit(X, noise)._model.read_out == before
    assert (
        model.fit(X[:600], noise[:600], X_val=X[600:], y_val=noise[600:])._model.read_out.share < before.share
    )


def test_held_out_groups_tell_that_twins_will_not_be_there():
    groups = np.repeat(np.arange(300), 3)
    noise = np.random.default_rng(0).normal(size=300)[groups]
    blur = np.random.default_rng(1).normal(0, 1e-4, X.shape)  # exact copies are found without groups
    leaky, grouped = (fitted(X=X[groups] + blur, y=noise, groups=g)._model.read_out for g in (None, groups))
    assert grouped.share <= 0.15 and leaky.share >= 0.7


def test_it_follows_the_context(model):
    assert model.with_context(X, -y).score(X_test, -y_test) > 0.6
    assert inspection.row_corruption(model, X_test, y_test, random_state=0).increase > 1


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
def test_it_is_saved(cls, tmp_path):
    model = fitted(cls, y=target_for(cls, y))
    model.save(tmp_path / "model")
    assert model._model.read_out.share > 0
    assert_array_equal(answers(load(tmp_path / "model", device="cpu"), X_test), answers(model, X_test))


def test_the_neighbours_show_it(model):
    weights, indices = model.neighbors(X_test, len(X))
    assert_allclose(weights.sum(1), 1, atol=1e-5)
    assert np.corrcoef((weights * y[indices]).sum(1), y_test)[0, 1] > 0.8
    assert weights[:, 0].mean() > 5 * without_it(model).neighbors(X_test, 1)[0].mean()
    assert (model.neighbors()[1] != np.arange(len(X))[:, None]).all()


def test_the_quantiles_lie_around_its_answer(model):
    low, median, high = model.predict(X_test, quantiles=[0.1, 0.5, 0.9]).T
    assert np.corrcoef(median, y_test)[0, 1] > 0.8
    assert 0.7 < ((low < y_test) & (y_test < high)).mean() < 0.95


def test_an_answer_does_not_depend_on_its_batch(model):
    alone = [model.predict(row[None])[0] for row in X_test[:30]]
    assert_allclose(alone, model.predict(X_test)[:30], atol=1e-3)
