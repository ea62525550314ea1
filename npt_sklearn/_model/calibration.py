"""Quantiles at any level from a network's few knots, corrected by where held-out labels really fell."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from .._encoding.evidence import EVIDENCE_ROWS
from .._frozen import CALIBRATED_LEVELS, EXTRAPOLATION_DOUBT, KNOTS
from .._networks.network import Network
from .._networks.rows import Rows
from .._saved import saved
from .._table.split import Evaluation, informative

_SPACING = KNOTS[1] - KNOTS[0]
# The ensemble's error is this share of one member's. Without it, 90% intervals cover up to 94%.
ENSEMBLE_ERROR = 0.95
FORECAST_ERROR, PRIOR_PERIODS = 1.1, 30  # A forecast is taken to miss by this much more than in training.


@saved
@dataclass(frozen=True, eq=False)
class Calibration:
    scores: np.ndarray | None = None  # (targets, levels): see `normal_scores`
    #: (2 + targets, numbers): the least and the greatest z-score in training, and the labels' slope on each.
    extent: np.ndarray | None = None
    factors: tuple[float, ...] = ()  # For each target, what makes the answers add up to the labels.

    @classmethod
    def fit(cls, network: Network, held_out: Evaluation) -> "Calibration":
        if not network.has_quantiles:
            return cls()
        knots = network.quantiles(held_out.output, held_out.answers)
        knots = torch.stack([knots[members].mean(0) for members in held_out.ensembles])
        labels, weights = held_out.rows.labels[: len(knots)], held_out.weights[: len(knots)]
        held, labels = weights > 0, labels[..., : knots.shape[-2]]
        scores = normal_scores(knots[held], labels[held], weights[held], held_out.n_distinct)
        if len(held_out.ensembles) > 1:  # each row was answered by one member, and a new row meets them all
            medians = np.median(scores, 1, keepdims=True)
            scores = medians + ENSEMBLE_ERROR * (scores - medians)
        if held_out.n_periods:  # A few periods may be calm or wild, so they correct the knots only in part.
            usual = FORECAST_ERROR * ndtri(CALIBRATED_LEVELS)
            scores = usual + (scores - usual) * held_out.n_periods / (held_out.n_periods + PRIOR_PERIODS)
        return cls(scores)

    @classmethod
    @torch.no_grad()
    def of_constant(cls, network: Network, rows: Rows, weights: Tensor) -> "Calibration":
        """For a network that gives every row one answer. It cannot overfit, so all the rows count."""
        if not network.has_quantiles:
            return cls()
        useful, row = informative(rows, weights), rows[:1].to(network.device, network.dtype)
        context = network.eval().encode_context(row, row.labels.new_zeros(network.size.members, 1))
        knots = network.quantiles(network.predict(row.without_labels(), context)).mean(0).cpu()
        labels = rows.labels[useful, : knots.shape[-2]].to(knots)
        return cls(normal_scores(knots.expand(len(labels), -1, -1), labels, weights[useful], len(labels)))

    def with_extent_of(self, rows: Rows, network: Network) -> "Calibration":
        if not network.has_quantiles:
            return self
        z, rows = rows.numbers[..., 0], rows[:: len(rows) // EVIDENCE_ROWS + 1]
        values = network.schema.target.values(rows.labels)
        slopes = (values - values.mean(0)).T @ rows.numbers[..., 0].nan_to_num() / len(rows)
        # An interval that widened with a monotone column would move one of its ends against the constraint.
        slopes[:, [position for position, _ in network.schema.constraints]] = 0
        ends = z.nan_to_num(torch.inf).amin(0, keepdim=True), z.nan_to_num(-torch.inf).amax(0, keepdim=True)
        return replace(self, extent=torch.cat([*ends, slopes]).nan_to_num(0, 0, 0).numpy())

    def widened(self, knots: Tensor, rows: Rows) -> Tensor:
        """Beyond the training range, nothing shows whether a number's effect goes on or stops."""
        if self.extent is None or not self.extent.size:
            return knots
        z, extent = rows.numbers[..., 0].nan_to_num(), knots.new_tensor(self.extent)
        beyond = (extent[0] - z).clamp(min=0) + (z - extent[1]).clamp(min=0)
        effects = beyond[:, None] * extent[2:]
        doubt = EXTRAPOLATION_DOUBT**2 * effects.square().sum(-1, keepdim=True)
        middle = knots[..., len(KNOTS) // 2, None]
        deviation = (knots[..., -1:] - knots[..., :1]) / (2 * KNOTS[-1])
        if self.scores is not None:  # The calibration will stretch the knots by about this much.
            stretch = (self.scores[:, 949] - self.scores[:, 49]) / 3.29  # These are the levels 0.95 and 0.05.
            deviation = deviation * knots.new_tensor(stretch[:, None])
        return middle + (knots - middle) * (1 + doubt / deviation.square().clamp(min=1e-12)).sqrt()

    def quantiles(self, knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(rows, targets, knots) -> (rows, targets, levels): interpolated in the normal score."""
        if self.scores is None:
            scores = np.tile(ndtri(levels), (knots.shape[1], 1))
        else:
            scores = np.stack([np.interp(levels, CALIBRATED_LEVELS, target) for target in self.scores])
        position = (scores - KNOTS[0]) / _SPACING
        segment = position.astype(int).clip(0, len(KNOTS) - 2)
        low, high = (np.take_along_axis(knots, (segment + i)[None], 2) for i in (0, 1))
        return low + (position - segment) * (high - low)


def normal_scores(knots: Tensor, labels: Tensor, weights: Tensor, n_distinct: int) -> np.ndarray:
    """(targets, levels): the normal score below which each share of the labels fell.

    `knots` is (rows, targets, knots), `labels` (rows, targets) and `weights` (rows,). Rows may repeat.
    """
    segment = (knots[..., 1:-1] < labels[..., None]).sum(-1, keepdim=True)
    low, high = knots.gather(-1, segment)[..., 0], knots.gather(-1, segment + 1)[..., 0]
    scores = KNOTS[0] + _SPACING * (segment[..., 0] + (labels - low) / (high - low).clamp(min=1e-6))
    scores, order = scores.double().cpu().T.sort()
    shares = weights.double().cpu()[order].cumsum(1)
    shares /= shares[:, -1:] * (1 + 1 / n_distinct)  # i / (n + 1), as in conformal prediction
    of_targets = zip(shares, scores, strict=True)
    return np.stack([np.interp(CALIBRATED_LEVELS, share, score) for share, score in of_targets])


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
