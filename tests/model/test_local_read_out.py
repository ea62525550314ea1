"""The read-out that models of format 2 keep."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from npt_sklearn._legacy import read_out as local_read_out
from npt_sklearn._legacy.read_out import Candidates, solve_locally

OWN = -7.0  # the network's answer


def read(keys, labels, queries, weights=None, count=32, ridge=0.01):
    keys, labels, queries = (torch.as_tensor(a).float() for a in (keys, labels, queries))
    weights = torch.ones(len(keys)) if weights is None else torch.tensor(weights)
    candidates = Candidates(
        keys.view(len(keys), -1), labels[:, None], weights, torch.arange(len(keys)), count
    )
    solution = solve_locally(candidates, queries.view(1, len(queries), -1), ridge)
    return solution.answers(candidates, torch.full((len(queries), 1), OWN)).flatten()


def test_it_is_kernel_ridge_around_the_local_mean(monkeypatch):
    monkeypatch.setattr(local_read_out, "TAPER", 1e-9)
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
