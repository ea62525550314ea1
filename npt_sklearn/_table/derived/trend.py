"""For events that form no series: a steady trend, taken out of the labels and put back into the answers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse, stats
from torch import Tensor

from ..._encoding.columns.quantity import Quantity
from ..._encoding.evidence import CLEAR_Z, EVIDENCE_ROWS, best_predictors, correlations
from ..._encoding.features import FeatureEncoder
from ..._encoding.parsing import DAY
from ..._networks.rows import Rows, Schema
from ..._saved import saved
from ..._targets.numbers import Numbers
from ..._targets.target import Target
from ..split import N_PERIODS
from . import Batch, Derived, Draft
from .regressions import indicators

MAX_TIME_CORRELATION = 0.9
STEADINESS = 0.3  # The slope in each of the last two thirds must be at least this share of the whole's.


@saved
@dataclass(frozen=True, eq=False)
class Trend(Derived):
    """It is linear in the time's z-score, which stops growing nearly one training span past the last date."""

    number: int  # This one of the encoded numbers is the time.
    slopes: np.ndarray  # (targets,)
    in_logs: bool
    limits: np.ndarray  # (2,): the network sees the time's robust value only within these
    moments: np.ndarray  # (2, targets): the centre and the scale of what the trend leaves of the labels
    undated: float  # A row without a time gets this z-score, that of the latest row in `fit`.
    undated_weight: float  # Such a row's label weighs by the share of its variance that the trend leaves.

    @classmethod
    def fit(cls, draft: Draft, earlier: "Trend | None" = None) -> tuple["Trend | None", Draft]:
        if draft.timeline.orders is None or draft.timeline.keys is not None or not draft.schema.n_outputs:
            return None, draft
        weights = draft.weights.numpy() * draft.visible
        plain = replace(draft.rows, labels=draft.rows.labels[:, : draft.schema.n_outputs])
        trend = cls._along(plain, weights, draft.timeline.orders, draft.features, draft.schema, earlier)
        return (trend, trend._taken_out_of(draft)) if trend else (None, draft)

    def refit(self, draft: Draft) -> tuple["Trend | None", Draft]:
        """It keeps its slopes, unless the new rows show steady ones of their own."""
        return (self, self._taken_out_of(draft)) if draft.timeline.orders is None else self.fit(draft, self)

    def _taken_out_of(self, draft: Draft) -> Draft:
        rows = self.take_out(draft.rows, draft.schema.target)
        return replace(draft, rows=rows, weights=self.usable_weights(rows, draft.weights))

    @classmethod
    def _along(
        cls,
        rows: Rows,
        weights: np.ndarray,
        position: int,
        features: FeatureEncoder,
        schema: Schema,
        earlier: "Trend | None",
    ) -> "Trend | None":
        """The trend along the column at `position`. Labels of weight 0 are not seen."""
        if not isinstance(column := features.columns[position], Quantity) or not column.n_numbers:
            return None
        number = int(np.searchsorted(features.sources.numbers, position))
        time, robust, _ = rows.numbers[:, number].numpy().T
        if not len(index := np.flatnonzero(weights * ~np.isnan(time))):
            return None
        sample = index[:: len(index) // EVIDENCE_ROWS + 1]
        slopes = np.zeros(schema.n_outputs, dtype=np.float32)
        if earlier and earlier.number == number:
            slopes = earlier.slopes.copy()
        target = schema.target
        if isinstance(target, Numbers) and rows.offsets is None and len(sample) >= 2 * N_PERIODS:
            covariates = _covariates(rows[sample], weights[sample], features)
            for j, labels in enumerate(rows.labels[sample].numpy().T.astype(np.float64)):
                slope = _steady_slope(time[sample], covariates, labels, weights[sample], target)
                slopes[j] = slope if slope and slope * column.direction >= 0 else slopes[j]
        limits = np.array([np.nanmin(robust), np.nanmax(robust)])
        latest = np.nanmax(time[~rows.lacks_label.numpy()])
        moments = np.tile(np.array([[0], [1]], np.float32), schema.n_outputs)
        trend = cls(number, slopes, target.link == "log", limits, moments, float(latest), 1.0)
        if not (isinstance(target, Numbers) and slopes.any()):
            return trend
        left = trend.take_out(rows[index], None).labels.numpy().astype(np.float64)
        centres, scales = target.moments_of(left, weights[index])
        moments = np.stack([centres, np.where(scales > 0, scales, 1)], dtype=np.float32)
        undated_weight = min(float(np.min((left.std(0) / rows.labels[index].numpy().std(0)) ** 2)), 1.0)
        return replace(trend, moments=moments, undated_weight=undated_weight)

    def apply(self, rows: Rows, batch: Batch) -> Rows:
        return self.take_out(rows, batch.target)

    def usable_weights(self, rows: Rows, weights: Tensor) -> Tensor:
        """The weights of new context rows. How much of the trend an undated label holds is unknown."""
        undated = rows.numbers[:, self.number, 0].isnan() & rows.labelled
        return weights.where(~undated, weights * self.undated_weight)

    def take_out(self, rows: Rows, target: Target | None) -> Rows:
        """A label without a time is placed in the middle of the training period."""
        numbers = rows.numbers.clone()
        offset, factor = self._line(numbers, undated=0.0 if self.undated_weight else self.undated)
        numbers[:, self.number, 1].clamp_(*self.limits.tolist())
        if not self.slopes.any():
            return replace(rows, numbers=numbers)
        scaled = (rows.labels[:, : len(self.slopes)] - offset) / factor
        labels = target.rebased(rows.labels, offset, factor, scaled) if target else scaled
        return replace(rows, numbers=numbers, labels=labels)

    def put_back(self, answers: Tensor, numbers: Tensor) -> Tensor:
        """`answers` is (..., rows, targets), and `numbers` as in `Rows`."""
        offset, factor = self._line(numbers, self.undated)
        return answers * factor + offset

    def _line(self, numbers: Tensor, undated: float) -> tuple[Tensor, Tensor]:
        """What is added to the network's answers at each row's time, and what they are multiplied by."""
        time = numbers[..., self.number, :1].nan_to_num(undated)
        line, (centres, scales) = time * time.new_tensor(self.slopes), time.new_tensor(self.moments)
        return (centres, scales * line.exp()) if self.in_logs else (centres + line, scales)


def _covariates(rows: Rows, weights: np.ndarray, features: FeatureEncoder) -> sparse.csr_matrix:
    """What the rows' mix consists of: the ranks of the numbers that explain most, the levels and the IDs.

    A number that follows the time almost exactly would absorb the trend, and is left out.
    """
    ranks = np.nan_to_num(rows.numbers[..., 2].numpy()).astype(np.float64)
    with_order = correlations(ranks, np.arange(len(ranks))[:, None], np.ones(len(ranks)))
    is_usable = ~((with_order >= MAX_TIME_CORRELATION) | _unrepeated_seasons(features))
    ranks = best_predictors(ranks[:, is_usable], rows.labels.numpy(), weights)
    columns = [*rows.levels.T.numpy(), *(() if rows.ids is None else rows.ids.T.numpy())]
    codes = np.array([pd.factorize(column)[0] for column in columns], dtype=int).reshape(-1, len(ranks)).T
    return sparse.hstack([ranks, indicators(codes, codes.max(0))], "csr")


def _unrepeated_seasons(features: FeatureEncoder) -> np.ndarray:
    """(numbers,): True for the time of year of dates that span under two years.

    A season that has not come round twice cannot be told from a trend: with a line, it fits almost any curve.
    """
    marks = np.zeros(features.n_numbers, dtype=bool)
    for j, column in features.of_kind(Quantity).items():
        if column.high - column.low < 2 * 365 * DAY:
            marks[features.sources.numbers == j] = [part.startswith("year") for part in column.parts]
    return marks


def _steady_slope(
    time: np.ndarray, covariates: sparse.csr_matrix, labels: np.ndarray, weights: np.ndarray, target: Numbers
) -> float:
    """It is fitted to the means of periods, which unlike rows are about independent. 0 if it is unclear."""
    design = sparse.hstack([time[:, None], covariates], "csr")
    labels, effects = target.linear_effects(design, labels, weights / weights.mean())
    labels = target.shift(torch.from_numpy(labels), torch.from_numpy(-covariates @ effects[1:])).numpy()
    periods = np.array_split(np.arange(len(time)), N_PERIODS)
    times, means = (np.array([np.average(x[p], weights=weights[p]) for p in periods]) for x in (time, labels))
    means = target.linked(means)
    later_thirds = np.split(np.arange(N_PERIODS), 3)[1:]
    if min(np.ptp(times[third]) for third in later_thirds) == 0:
        return 0.0
    whole = stats.linregress(times, means)
    if abs(whole.slope) <= CLEAR_Z * whole.stderr:
        return 0.0
    shares = [stats.linregress(times[third], means[third]).slope / whole.slope for third in later_thirds]
    return whole.slope if min(shares) > STEADINESS else 0.0
