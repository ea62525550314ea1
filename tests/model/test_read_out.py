from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from support import answers, target_for, target_of, tiny
from torch.testing import assert_close

from npt_sklearn import NPTClassifier, NPTRegressor, inspection, load
from npt_sklearn._model import read_out
from npt_sklearn._model.kernels import Kernel
from npt_sklearn._model.read_out import ReadOut
from npt_sklearn._networks.rows import Schema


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


def test_classes_get_a_geometric_mean_raised_to_a_power_and_numbers_a_mean():
    each, blend = torch.tensor([[[0.64, 0.36]], [[1.21, -0.21]]]), ReadOut(shares=(0.5,), sharpness=2.0)
    expected = torch.tensor([[0.64 * 1.21, 0.36 * 0.025]])  # the kernel's floor
    assert_close(blend._blended(Schema(0, (), target_of(2, True)), each), expected / expected.sum())
    blend = ReadOut(shares=(0.5,))
    assert_close(blend._blended(Schema(0, (), target_of(2, False)), each), torch.tensor([[0.925, 0.075]]))


@pytest.mark.parametrize("validation_fraction", [0, 0.1])
@pytest.mark.slow_variants
def test_no_probability_is_far_below_one_in_the_number_of_rows(validation_fraction):
    separable = np.c_[X[:200], 10 * (y[:200] > 0)]
    params = {"validation_fraction": validation_fraction, "max_steps": 60}
    least = tiny(NPTClassifier, **params).fit(separable, y[:200] > 0).predict_proba(separable).min()
    assert 0.49 / 201 <= least < 2 / 201


def test_sharpening_needs_evidence():
    def sharpness(n_rows, in_time_order=False):
        labels = torch.eye(2).double()
        always_right = read_out._Scored((0.2 + 0.6 * labels).expand(3, 2, 2), labels, torch.ones(2).double())
        return (
            ReadOut()
            ._choose(Schema(0, (), target_of(2, True)), always_right, n_rows, in_time_order)
            .sharpness
        )

    assert sharpness(3) < 1.05 and sharpness(500) > 2 and sharpness(500, in_time_order=True) == 1


def test_the_column_kernel_gets_nearly_all_of_a_faint_linear_signal_in_collinear_columns():
    rng = np.random.default_rng(0)
    level, signal = rng.normal(size=(2, 400, 1))
    spectra = level + 0.02 * signal * np.linspace(-1, 1, 20) + 0.001 * rng.normal(size=(400, 20))
    model = tiny(NPTRegressor, max_steps=40).fit(spectra[:200], signal[:200, 0])
    assert model._model.read_out.shares[0] > 0.85 and model.score(spectra[200:], signal[200:, 0]) > 0.97
    contributions = np.abs(model.explain(spectra[200:220])[0]).mean(0)
    assert contributions[[0, -1]].min() > 3 * contributions[9:11].max(), "the explanation shows it"


def test_each_region_is_solved_once(monkeypatch):
    model, solves, real = fitted(max_context=200), [], Kernel.solve
    monkeypatch.setattr(Kernel, "solve", lambda *args: solves.append(1) or real(*args))
    assert model.score(X_test, y_test) > 0.7 and not solves
    model.with_context(X, y).predict(X_test)
    assert len(solves) == len(model._model.known_regions().rows) * len(model._model.read_out.kernels) > 4


def test_a_huge_max_context_is_not_solved_whole():
    model = fitted(max_context=10**6)
    settings = replace(model.settings_, constants=replace(model.settings_.constants, solved_rows=300))
    bounded = model._with_model(replace(model._model, settings=settings))
    assert bounded.score(X_test, y_test) > 0.7
    assert {len(rows) for rows in bounded._model.known_regions().rows} == {300}


@pytest.mark.parametrize(
    "params", [{"validation_fraction": 0}, {"p_target": 1.0}, {"architecture": "paper"}], ids=str
)
def test_it_has_no_share_without_held_out_rows_or_labels_or_in_the_papers_network(params):
    assert fitted(**params)._model.read_out.share == 0


def test_it_has_no_share_when_no_held_out_row_has_a_weight():
    labels = np.where(np.arange(len(y)) < 700, y > 0, 2)
    model = fitted(NPTClassifier, y=labels, class_weight={2: 0}, validation_split="last")
    assert model._model.read_out.share == 0


def test_a_warm_start_chooses_it_anew():
    model, noise = fitted(warm_start=True), np.random.default_rng(0).normal(size=len(y))
    assert model._model.read_out.kernels[0].noise < 0.2
    assert model.fit(X, noise)._model.read_out.kernels[0].noise > 1


def test_held_out_groups_show_that_near_copies_will_not_be_there():
    groups = np.repeat(np.arange(300), 3)
    noise = np.random.default_rng(0).normal(size=300)[groups]
    blur = np.random.default_rng(1).normal(0, 1e-4, X.shape)  # exact copies are found without groups
    leaky, grouped = (fitted(X=X[groups] + blur, y=noise, groups=g) for g in (None, groups))
    assert grouped.predict(X_test).std() < 0.3 and grouped.best_score_ > 0.7 > 2 * leaky.best_score_


def test_it_follows_the_context(model):
    assert model.with_context(X, -y).score(X_test, -y_test) > 0.6
    assert inspection.row_corruption(model, X_test, y_test, random_state=0).increase > 1


@pytest.mark.parametrize("cls", [NPTClassifier, NPTRegressor])
@pytest.mark.slow_variants
def test_it_is_saved(cls, tmp_path):
    model = fitted(cls, y=target_for(cls, y))
    model.save(tmp_path / "model")
    assert model._model.read_out.share > 0
    assert_array_equal(answers(load(tmp_path / "model", device="cpu"), X_test), answers(model, X_test))


def test_the_neighbours_show_it(model):
    weights, indices = model.neighbors(X_test, len(X))
    assert_allclose(weights.sum(1), 1, atol=1e-5)
    assert np.corrcoef((weights * y[indices]).sum(1), y_test)[0, 1] > 0.8
    # The network alone spreads its attention widely, and the solved weights lie on the nearest few.
    plain = without_it(model).neighbors(X_test, 5)[0].sum(1)
    assert np.mean(weights[:, :5].sum(1) > plain + 0.1) > 0.9
    assert (model.neighbors()[1] != np.arange(len(X))[:, None]).all()


def test_the_quantiles_lie_around_its_answer(model):
    low, median, high = model.predict(X_test, quantiles=[0.1, 0.5, 0.9]).T
    assert np.corrcoef(median, y_test)[0, 1] > 0.8
    assert ((low < y_test) & (y_test < high)).mean() > 0.7
    assert np.median(high - low) < 0.6 * np.ptp(np.quantile(y_test, [0.1, 0.9]))


def test_an_answer_does_not_depend_on_its_batch(model):
    alone = [model.predict(row[None])[0] for row in X_test[:30]]
    assert_allclose(alone, model.predict(X_test)[:30], atol=1e-3)
