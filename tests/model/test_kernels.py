"""The kernels that the read-out solves, against scikit-learn's Gaussian process."""

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern
from support import linear, tiny
from torch.testing import assert_close

from npt_sklearn import NPTRegressor
from npt_sklearn._model import read_out
from npt_sklearn._model.kernels import ColumnKernel, KeyKernel

rng = np.random.default_rng(0)
POINTS, LABELS, QUERIES = (torch.from_numpy(rng.normal(size=shape)) for shape in ((40, 3), (40, 2), (9, 3)))
WEIGHTS = torch.from_numpy(rng.uniform(0.2, 3, 40))
KERNELS = [KeyKernel(), ColumnKernel(0.1, 0.3, True, *[torch.empty(0)] * 4)]
both = pytest.mark.parametrize("kernel", KERNELS, ids=["keys", "columns"])


def answers(kernel, points=POINTS, labels=LABELS, weights=WEIGHTS, queries=QUERIES):
    return kernel.predict(kernel.solve(points, labels, weights), queries)


def test_the_column_kernel_is_a_gaussian_process_whose_noise_is_divided_by_the_weights():
    centre, mean = (np.average(values, 0, WEIGHTS) for values in (POINTS, LABELS))
    process = GaussianProcessRegressor(
        Matern(nu=1.5) + 0.3 * DotProduct(0), alpha=0.1 / WEIGHTS.numpy(), optimizer=None
    ).fit(POINTS.numpy() - centre, LABELS.numpy() - mean)
    np.testing.assert_allclose(
        answers(KERNELS[1]), mean + process.predict(QUERIES.numpy() - centre), atol=1e-6
    )


@both
def test_a_weight_counts_as_repeats_do_and_a_weight_of_zero_as_no_row(kernel):
    counts = torch.arange(40) % 3
    rows = torch.arange(40).repeat_interleave(counts)
    repeated = answers(kernel, POINTS[rows], LABELS[rows], torch.ones(len(rows)).double())
    assert_close(answers(kernel, weights=counts.double()), repeated, atol=1e-5, rtol=0)


@both
def test_the_attention_weights_give_the_answers_and_can_leave_a_row_out(kernel):
    solution, nobody = kernel.solve(POINTS, LABELS, WEIGHTS), torch.zeros(9, 40, dtype=torch.bool)
    assert_close(kernel.attention(solution, QUERIES, WEIGHTS, nobody) @ LABELS, answers(kernel))
    within = kernel.attention(solution, POINTS, WEIGHTS, torch.eye(40, dtype=torch.bool))
    assert within.diagonal().abs().max() < 1e-9
    without_first = answers(kernel, POINTS[1:], LABELS[1:], WEIGHTS[1:], POINTS[:1])
    assert_close(within[:1] @ LABELS, without_first, atol=0.02, rtol=0)  # the centre moves a little


@both
@pytest.mark.parametrize("size", [0, 1e-20, 1e6])
@pytest.mark.parametrize("heaviest", [1, 1e15])
def test_rows_that_all_tie_give_their_weighted_mean_whatever_their_size_and_weights(kernel, size, heaviest):
    dtype = torch.float32 if isinstance(kernel, KeyKernel) else torch.float64  # as each gives its points
    points, labels = torch.full((500, 3), size, dtype=dtype), torch.arange(500.0)[:, None] % 2
    weights = heaviest * (1 + 2 * labels[:, 0])
    assert answers(kernel, points, labels, weights, points[:1]).item() == pytest.approx(0.75, abs=0.05)


@both
def test_a_solve_never_fails(kernel):
    wild = POINTS.float() * torch.logspace(-20, 15, 40)[:, None]
    for weights in torch.zeros(40), torch.logspace(-30, 30, 40), torch.eye(40)[0]:
        assert answers(kernel, wild, LABELS.float(), weights, wild).isfinite().all()


def learnt(X, y, monkeypatch, **fit_params):
    monkeypatch.setattr(read_out, "MIN_SHARE", 0)
    return tiny(NPTRegressor, max_steps=40, n_estimators=1).fit(X, y, **fit_params)._model.read_out.kernels[0]


def test_it_learns_which_columns_matter_and_how_much_noise_there_is(monkeypatch):
    X, noise = linear(300, 0)[0], np.random.default_rng(1).normal(size=300)
    clean, noisy = (learnt(X, np.sin(3 * X["b"]) + size * noise, monkeypatch) for size in (0.03, 0.5))
    by_column = clean.scales.view(2, 5).norm(dim=0)
    assert by_column[1] > 5 * by_column[[0, 2, 3, 4]].max() and noisy.noise > 10 * clean.noise


@pytest.mark.slow
def test_what_the_rows_of_a_group_share_is_taken_for_noise(monkeypatch):
    groups, (X, y) = np.arange(300) // 3, linear(100, 2)
    X, y = X.iloc[groups] + np.random.default_rng(1).normal(0, 0.01, (300, 5)), y[groups]
    alone, grouped = (learnt(X, y, monkeypatch, groups=given) for given in (None, groups))
    assert grouped.noise > 20 * alone.noise
