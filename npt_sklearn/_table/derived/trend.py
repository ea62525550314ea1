"""A steady trend of the target in time, which is taken out of the labels and put back into the answers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from torch import Tensor

from ..._encoding.columns.quantity import Quantity
from ..._encoding.evidence import CLEAR_Z, EVIDENCE_ROWS, best_predictors, correlations
from ..._encoding.features import Cells, FeatureEncoder
from ..._encoding.parsing import DAY
from ..._networks.rows import Rows, Schema
from ..._saved import saved
from ..._targets.median import Median
from ..._targets.numbers import Numbers
from ..._warnings import warn
from ..split import N_PERIODS
from . import Derived, Draft

STEADINESS = 0.3  # the slope in each of the last two thirds must be at least this share of the whole's


@saved
@dataclass(frozen=True, eq=False)
class Trend(Derived):
    """It is linear in the time's z-score, which stops growing nearly one training span past the last date."""

    number: int  # which of the encoded numbers is the time
    slopes: np.ndarray  # (targets,)
    in_logs: bool
    limits: np.ndarray  # (2,): the network sees the time's robust value only within these
    moments: np.ndarray  # (2, targets): the centre and the scale of what the trend leaves of the labels
    undated: float  # the z-score for a row without a time. A new row is most like the latest in `fit`

    @classmethod
    def fit(cls, draft: Draft, earlier: "Trend | None" = None) -> tuple["Trend | None", Draft]:
        if draft.time_position is None or not draft.schema.n_outputs:
            return None, draft
        weights = draft.weights.numpy() * draft.visible
        trend = cls._along(draft.rows, weights, draft.time_position, draft.features, draft.schema, earlier)
        return (trend, trend._taken_out_of(draft)) if trend else (None, draft)

    def refit(self, draft: Draft) -> tuple["Trend | None", Draft]:
        """It keeps its slopes, unless the new rows show steady ones of their own."""
        return (self, self._taken_out_of(draft)) if draft.time_position is None else self.fit(draft, self)

    def _taken_out_of(self, draft: Draft) -> Draft:
        rows = self.take_out(draft.rows)
        return replace(draft, rows=rows, weights=self.usable_weights(rows, draft.weights, draft.features))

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
        if isinstance(target := schema.target, Numbers) and len(sample) >= 2 * N_PERIODS:
            covariates = _covariates(rows[sample], weights[sample], features)
            for j, labels in enumerate(rows.labels[sample].numpy().T.astype(np.float64)):
                slope = _steady_slope(time[sample], covariates, labels, weights[sample], target)
                slopes[j] = slope if slope and slope * column.direction >= 0 else slopes[j]
        limits = np.array([np.nanmin(robust), np.nanmax(robust)])
        latest = np.nanmax(time[~rows.lacks_label.numpy()])
        moments = np.tile(np.array([[0], [1]], np.float32), schema.n_outputs)
        trend = cls(number, slopes, target.link == "log", limits, moments, float(latest))
        if not (isinstance(target, Numbers) and slopes.any()):
            return trend
        left = trend.take_out(rows[index]).labels.numpy().astype(np.float64)
        centres, scales = target.moments_of(left, weights[index])
        return replace(trend, moments=np.stack([centres, np.where(scales > 0, scales, 1)], dtype=np.float32))

    def apply(self, rows: Rows, cells: Cells) -> Rows:
        return self.take_out(rows)

    def usable_weights(self, rows: Rows, weights: Tensor, features: FeatureEncoder) -> Tensor:
        """A label without a time gets 0, since how much of the trend it holds is unknown."""
        if not self.slopes.any():
            return weights
        undated = rows.numbers[:, self.number, 0].isnan() & rows.labelled & (weights > 0)
        if undated.any():
            name = features.names[features.sources.numbers[self.number]]
            warn(
                f"y has a trend in time, so the labels of the {int(undated.sum()):,} row(s) in which "
                f"{name!r} is missing cannot be used. To use them, fill in their times."
            )
        return weights * ~undated

    def take_out(self, rows: Rows) -> Rows:
        (offset, factor), numbers = self._line(rows.numbers), rows.numbers.clone()
        numbers[:, self.number, 1].clamp_(*self.limits.tolist())
        return replace(rows, numbers=numbers, labels=(rows.labels - offset) / factor)

    def put_back(self, answers: Tensor, numbers: Tensor) -> Tensor:
        """`answers` is (..., rows, targets), and `numbers` as in `Rows`."""
        offset, factor = self._line(numbers)
        return answers * factor + offset

    def _line(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """What is added to the network's answers at each row's time, and what they are multiplied by."""
        time = numbers[..., self.number, :1].nan_to_num(self.undated)
        line, (centres, scales) = time * time.new_tensor(self.slopes), time.new_tensor(self.moments)
        return (centres, scales * line.exp()) if self.in_logs else (centres + line, scales)


def _covariates(rows: Rows, weights: np.ndarray, features: FeatureEncoder) -> np.ndarray:
    """The ranks of the numbers that explain most of the labels, but none that would absorb the trend."""
    ranks = np.nan_to_num(rows.numbers[..., 2].numpy()).astype(np.float64)
    moves_with_time = correlations(ranks, np.arange(len(ranks))[:, None], np.ones(len(ranks))) >= 0.5
    ranks = ranks[:, ~moves_with_time & ~_unrepeated_seasons(features)]
    return best_predictors(ranks, rows.labels.numpy(), weights)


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
    time: np.ndarray, covariates: np.ndarray, labels: np.ndarray, weights: np.ndarray, target: Numbers
) -> float:
    """It is fitted to the means of periods, which unlike rows are about independent. 0 if it is unclear."""
    if isinstance(target, Median):
        labels = labels.clip(*np.quantile(labels, [0.02, 0.98]))
    if target.link == "log":
        from sklearn.linear_model import PoissonRegressor

        effects = PoissonRegressor(alpha=1e-4).fit(np.column_stack([time, covariates]), labels, weights).coef_
        labels = labels / np.exp(covariates @ effects[1:])
    else:
        design, roots = np.column_stack([np.ones(len(time)), time, covariates]), np.sqrt(weights)
        labels = labels - covariates @ np.linalg.lstsq(design * roots[:, None], labels * roots, None)[0][2:]
    periods = np.array_split(np.arange(len(time)), N_PERIODS)
    times, means = (np.array([np.average(x[p], weights=weights[p]) for p in periods]) for x in (time, labels))
    if target.link == "log":
        means = np.log(means.clip(1e-3 * means.mean() + 1e-30))
    later_thirds = np.split(np.arange(N_PERIODS), 3)[1:]
    if min(np.ptp(times[third]) for third in later_thirds) == 0:
        return 0.0
    whole = stats.linregress(times, means)
    if abs(whole.slope) <= CLEAR_Z * whole.stderr:
        return 0.0
    shares = [stats.linregress(times[third], means[third]).slope / whole.slope for third in later_thirds]
    return whole.slope if min(shares) > STEADINESS else 0.0
