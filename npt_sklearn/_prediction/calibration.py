"""Quantiles at any level from a network's few knots, corrected by where held-out labels really fell."""

import numpy as np
from scipy.special import ndtri
from torch import Tensor

from .._networks.network import KNOTS

LEVELS = np.arange(1, 1000) / 1000
ENSEMBLE_SHRINK = 0.96  # held-out rows meet one member, which errs a few percent more than the ensemble
_SPACING = KNOTS[1] - KNOTS[0]


def calibrate(knots: Tensor, labels: Tensor, weights: Tensor, n_distinct: int) -> np.ndarray:
    """(targets, levels): the normal score below which each share of the labels fell.

    `knots` is (rows, targets, knots), `labels` (rows, targets) and `weights` (rows,). Rows may repeat.
    """
    segment = (knots[..., 1:-1] < labels[..., None]).sum(-1, keepdim=True)
    low, high = knots.gather(-1, segment)[..., 0], knots.gather(-1, segment + 1)[..., 0]
    scores = KNOTS[0] + _SPACING * (segment[..., 0] + (labels - low) / (high - low).clamp(min=1e-6))
    scores, order = scores.double().cpu().T.sort()
    shares = weights.double().cpu()[order].cumsum(1)
    shares /= shares[:, -1:] * (1 + 1 / n_distinct)  # i / (n + 1), as in conformal prediction
    return np.stack([np.interp(LEVELS, share, score) for share, score in zip(shares, scores, strict=True)])


def read_quantiles(knots: np.ndarray, levels: np.ndarray, calibration: np.ndarray | None) -> np.ndarray:
    """(rows, targets, knots) -> (rows, targets, levels): linear in the normal score, beyond the ends too."""
    if calibration is None:
        scores = np.tile(ndtri(levels), (knots.shape[1], 1))
    else:
        scores = np.stack([np.interp(levels, LEVELS, target) for target in calibration])
    position = (scores - KNOTS[0]) / _SPACING
    segment = position.astype(int).clip(0, len(KNOTS) - 2)
    low, high = (np.take_along_axis(knots, (segment + i)[None], 2) for i in (0, 1))
    return low + (position - segment) * (high - low)


def check_levels(quantiles: object) -> np.ndarray:
    try:
        levels = np.asarray(quantiles, dtype=np.float64)
    except (TypeError, ValueError):
        levels = np.empty(0)
    if levels.ndim != 1 or not levels.size or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(
            "quantiles must be a list of numbers strictly between 0 and 1, such as [0.05, 0.95], "
            f"got {quantiles!r}."
        )
    return levels
