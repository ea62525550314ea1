"""The loss weighs rare classes up and noisy rows down, and neither moves the best answer."""

import numpy as np
import pytest
import torch
from support import random_network, target_of, tiny

from npt_sklearn import NPTRegressor
from npt_sklearn._training.masking import mask_batch
from npt_sklearn._training.objectives import LambdaLoss, label_loss
from npt_sklearn._training.schedule import Rates


def step(n_rows=200, **params):
    settings, network, table = random_network("compact", n_rows=n_rows, p_feature=0, **params)
    masked = mask_batch(table, torch.arange(n_rows), network, settings, None, Rates(0))
    return network, network(masked.inputs), masked


@pytest.mark.parametrize(
    ("n_rare", "rare_weight", "expected"),
    [(500, 1, [1, 10]), (100, 1, [1, 2]), (20, 1, None), (500, 100, None), (20_000, 1, None)],
)
def test_a_class_is_weighed_up_if_it_is_rare_by_weight_and_has_rows_to_learn_from(
    n_rare, rare_weight, expected
):
    rare = torch.arange(100_000) < n_rare
    labels, weights = torch.stack([~rare, rare], 1).float(), torch.where(rare, rare_weight, 1.0)
    factors = target_of(2, True).balance(labels, weights)[1]
    assert (factors if factors is None else factors.tolist()) == expected


def test_logit_adjustment_changes_the_gradients_but_not_the_best_probabilities():
    network, output, masked = step(classify=True)
    adjusted = masked._replace(class_factors=torch.tensor([1.0, 8.0, 3.0], dtype=torch.float64))

    def gradient(batch, logits):
        logits = logits.clone().requires_grad_()
        losses = LambdaLoss()(network, output._replace(scores=logits.expand_as(output.scores)), batch, 0)
        return torch.autograd.grad(losses.total.sum(), logits)[0]

    assert gradient(adjusted, masked.truth.labels.mean(0).log()).abs().max() < 1e-9
    even = torch.zeros(3, dtype=torch.float64)
    assert (gradient(adjusted, even) - gradient(masked, even)).abs().max() > 1e-3


def test_a_row_counts_less_the_wider_its_predicted_spread(monkeypatch):
    network, output, masked = step()
    spread = torch.tensor([1.0, 3.0], dtype=torch.float64).repeat(100)
    quantiles = (spread[:, None, None] * torch.arange(7)).expand(2, -1, 2, -1)
    monkeypatch.setattr(network, "quantiles", lambda _: quantiles)
    losses = LambdaLoss()(network, output, masked, 0)
    weighed, plain = (
        label_loss(network, output, masked.truth, masked.label_weights / s) for s in (spread, 1)
    )
    torch.testing.assert_close(losses.total, weighed)
    torch.testing.assert_close(losses.task, plain)


@pytest.mark.slow
def test_skewed_noise_that_grows_with_the_target_leaves_the_prediction_at_the_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.5, 1.5, (3000, 1))
    mean = np.exp(X[:, 0])
    model = tiny(NPTRegressor, max_steps=150, validation_fraction=0).fit(X, rng.exponential(mean))
    for part in X[:, 0] < 0, X[:, 0] > 0:  # the median is 0.69 of the mean
        assert model.predict(X[part]).mean() == pytest.approx(mean[part].mean(), rel=0.1)
