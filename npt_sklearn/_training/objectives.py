"""The λ loss (Kossen et al., 2021, section 2.6) and its terms, each a weighted mean of shape (members,)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .._frozen import KNOTS
from .._networks.network import Network
from .._networks.rows import Output, Rows
from .masking import MaskedBatch

PRECISION_RANGE = (0.1, 4.0)  # of the factor that a row's predicted noise puts on its weight


class Losses(NamedTuple):
    total: Tensor
    task: Tensor  # the term that validation scores too


class LambdaLoss(nn.Module):
    """``(1 - λ) · labels + λ · features``, where a table without labels has only the second term."""

    def forward(self, network: Network, output: Output, batch: MaskedBatch, feature_weight: float) -> Losses:
        truth, chosen = batch.truth, batch.chosen
        if not network.schema.n_outputs:
            assert chosen is not None
            features = feature_loss(network, output, truth, chosen, batch.row_weights)
            return Losses(features, features)
        masked = None if chosen is None else chosen.any(1)
        labels = task = label_loss(network, output, truth, batch.label_weights, masked)
        if batch.class_factors is not None:
            labels = _logit_adjusted_loss(network, output, truth, batch.label_weights, batch.class_factors)
        elif network.scores_context and network.schema.target.is_least_squares:
            weights = batch.label_weights * _precision(network, output, batch.label_weights)
            labels = label_loss(network, output, truth, weights, masked)
        if chosen is None or feature_weight == 0:
            return Losses(labels, task)
        features = feature_loss(network, output, truth, chosen, batch.row_weights)
        return Losses(labels.lerp(features.to(labels.dtype), feature_weight), task)


def label_loss(
    network: Network, output: Output, truth: Rows, weights: Tensor, masked: Tensor | None = None
) -> Tensor:
    """The target's loss.

    A row with an important cell masked can have a hundred times the usual error, and would dominate the
    gradient. So under squared error, `masked` rows get a Huber loss, which turns linear beyond
    the batch's mean error.
    """
    target = network.schema.target
    errors = target.losses(output.scores, truth.labels.nan_to_num())
    if masked is not None and target.is_least_squares:
        usual = _mean(errors.detach(), weights)[:, None].clamp(min=1e-12)
        huber = 2 * (usual * errors.maximum(usual)).sqrt() - usual
        errors = huber.where(masked & (errors > usual), errors)
    return _mean(errors, weights)


def _logit_adjusted_loss(
    network: Network, output: Output, truth: Rows, weights: Tensor, class_factors: Tensor
) -> Tensor:
    """Logit adjustment: rare classes weigh more, so that the columns which only they need are learnt.

    The logits are shifted by the log of the same factors, so the network's own stay calibrated.
    """
    shifted = output._replace(scores=output.scores + class_factors.log())
    return label_loss(network, shifted, truth, weights * (truth.labels.nan_to_num() * class_factors).sum(1))


@torch.no_grad()
def _precision(network: Network, output: Output, weights: Tensor) -> Tensor:
    """(members, rows): the mean predicted interval width over each row's own. Noisy rows weigh less.

    It does not depend on the row's label, so the best prediction is still the mean.
    """
    quantiles = network.quantiles(output)
    width = (quantiles[..., -2] - quantiles[..., 1]).mean(2).clamp(min=1e-12)
    return (_mean(width, weights)[:, None] / width).clamp(*PRECISION_RANGE)


def feature_loss(network: Network, output: Output, truth: Rows, chosen: Tensor, weights: Tensor) -> Tensor:
    """One mean over the chosen cells: squared error for a number, cross-entropy for a level."""
    numbers, log_probabilities = network.restore(output)
    slots = ((truth.levels - 1).clamp(min=0) + network.level_index.starts).mT
    errors = [
        (numbers - truth.numbers[..., 0].mT.nan_to_num()).square(),
        -log_probabilities.gather(1, slots.expand(len(numbers), -1, -1)),
    ]
    return _mean(torch.cat(errors, 1).flatten(1), (chosen.mT * weights[:, None]).flatten(1))


def quantile_loss(network: Network, output: Output, truth: Rows, weights: Tensor) -> Tensor:
    """The pinball loss at the network's knots."""
    target = network.schema.target
    errors = truth.labels.nan_to_num()[..., : target.n_outputs, None] - network.quantiles(output)
    # Where the deviation grows with the answer, the rows with the largest answers would dominate.
    errors = errors / target.spread(target.answers(output.scores.detach()).clamp(min=1)[..., None])
    knots = torch.linspace(KNOTS[0], KNOTS[-1], len(KNOTS), device=errors.device)
    return _mean((errors * (torch.special.ndtr(knots) - (errors < 0).to(errors.dtype))).mean((2, 3)), weights)


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    """0, not NaN, for a member that has nothing to score."""
    return (losses * weights).sum(1) / weights.sum(1).clamp(min=1e-20)
