"""Each loss, row by row."""

import torch
from torch import Tensor

from .._losses import Loss
from .._networks.rows import Schema


def answer_errors(schema: Schema, answers: Tensor, labels: Tensor) -> Tensor:
    """Of probabilities or predicted numbers."""
    if schema.classify:
        return -(answers.clamp(min=1e-7).log() * labels).sum(-1)
    return regression_errors(schema.loss, answers, labels)


def regression_errors(loss: Loss, predicted: Tensor, labels: Tensor) -> Tensor:
    """The mean over the last axis, that of the targets. With a log link, it is the Tweedie deviance."""
    if not loss.has_log_link:
        errors = predicted - labels
        return (errors.abs() if loss.is_robust else errors.square()).mean(-1)
    p, mean = loss.power, predicted.clamp(min=1e-15)
    if p == 1:
        halves = torch.xlogy(labels, labels) - labels * mean.log() - labels + mean
    elif p == 2:
        halves = mean.log() - labels.clamp(min=1e-30).log() + labels / mean - 1
    else:
        halves = (
            labels ** (2 - p) / ((1 - p) * (2 - p))
            - labels * mean ** (1 - p) / (1 - p)
            + mean ** (2 - p) / (2 - p)
        )
    return 2 * halves.mean(-1)
