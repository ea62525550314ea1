"""A steady trend of the target in time, which is taken out of the labels and put back into the answers."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from .._encoding.columns.quantity import Quantity
from .._encoding.features import FeatureEncoder
from .._encoding.parsing import DAY
from .._networks.rows import Rows, Schema
from .._saved import State, saved_array

MIN_ORDER = 0.95  # a time column's ranks correlate at least this much with the order of the rows
TREND_ROWS = (30, 50_000)  # the fewest rows in which a trend is sought, and the size of the sample
N_TREND_PERIODS = 12  # the slope is fitted to the means of periods, which unlike rows are about independent
MIN_T = 4.0  # the t-statistic that the slope needs
STEADINESS = 0.3  # the slope in each of the last two thirds must be at least this share of the whole's
MAX_COVARIATES = 50


@dataclass(frozen=True, eq=False)
class Trend:
    """It is linear in the time's z-score, which stops growing nearly one training span past the last date."""

    number: int  # which of the encoded numbers is the time
    slopes: np.ndarray  # (targets,)
    in_logs: bool
    limits: np.ndarray  # (2,): the network sees the time's robust value only within these

    @classmethod
    def fit(cls, rows: Rows, weights: np.ndarray, features: FeatureEncoder, schema: Schema) -> "Trend | None":
        """None if no column follows the order of the rows. Labels of weight 0 are not looked at."""
        index = np.flatnonzero(weights)
        index = index[:: len(index) // TREND_ROWS[1] + 1]
        if len(index) < TREND_ROWS[0] or not schema.n_numbers:
            return None
        numbers = np.nan_to_num(rows.numbers[index].numpy()).astype(np.float64)
        order = np.abs(correlation_with_order(numbers[..., 2]))
        if order.max() < MIN_ORDER:
            return None
        # A date is preferred to a row number, which may restart in a later file.
        is_date = np.array([features.columns[j].kind == "date" for j in features.sources.numbers])
        number = int((order + (is_date & (order >= MIN_ORDER))).argmax())
        slopes = np.zeros(schema.n_outputs, dtype=np.float32)
        if not schema.classify:
            # Columns that move with time are no covariates: they would absorb the trend.
            covariates = numbers[:, (order < 0.5) & ~_unrepeated_seasons(features), 2]
            covariates, time = covariates[:, : min(MAX_COVARIATES, len(index) // 10)], numbers[:, number, 0]
            for target, labels in enumerate(rows.labels[index].numpy().T.astype(np.float64)):
                slopes[target] = _steady_slope(time, covariates, labels, weights[index], schema)
        robust = rows.numbers[:, number, 1].nan_to_num()
        return cls(
            number, slopes, schema.loss.has_log_link, np.array([robust.min(), robust.max()], np.float32)
        )

    def take_out(self, rows: Rows) -> Rows:
        line, numbers = self._line(rows.numbers), rows.numbers.clone()
        numbers[:, self.number, 1].clamp_(*self.limits.tolist())
        labels = rows.labels / line.exp() if self.in_logs else rows.labels - line
        return replace(rows, numbers=numbers, labels=labels)

    def put_back(self, answers: Tensor, numbers: Tensor) -> Tensor:
        """`answers` is (..., rows, targets), and `numbers` as in `Rows`."""
        line = self._line(numbers)
        return answers * line.exp() if self.in_logs else answers + line

    def _line(self, numbers: Tensor) -> Tensor:
        time = numbers[..., self.number, :1].nan_to_num()
        return time * torch.from_numpy(self.slopes).to(time)

    def get_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "Trend":
        if state["number"] not in range(schema.n_numbers):
            raise ValueError("Its trend follows a column that it lacks.")
        slopes = saved_array(state, "slopes", np.float32, (schema.n_outputs,))
        return cls(
            state["number"], slopes, bool(state["in_logs"]), saved_array(state, "limits", np.float32, (2,))
        )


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
    time: np.ndarray, covariates: np.ndarray, labels: np.ndarray, weights: np.ndarray, schema: Schema
) -> float:
    if schema.loss.is_robust:
        labels = labels.clip(*np.quantile(labels, [0.02, 0.98]))
    if not schema.loss.has_log_link:
        design, roots = np.column_stack([np.ones(len(time)), time, covariates]), np.sqrt(weights)
        labels = labels - covariates @ np.linalg.lstsq(design * roots[:, None], labels * roots, None)[0][2:]
    periods = np.array_split(np.arange(len(time)), N_TREND_PERIODS)
    times, means = (np.array([np.average(x[p], weights=weights[p]) for p in periods]) for x in (time, labels))
    if schema.loss.has_log_link:
        means = np.log(means.clip(1e-3 * means.mean() + 1e-30))
    later_thirds = np.split(np.arange(N_TREND_PERIODS), 3)[1:]
    if min(np.ptp(times[third]) for third in later_thirds) == 0:
        return 0.0
    whole = stats.linregress(times, means)
    if abs(whole.slope) <= MIN_T * whole.stderr:
        return 0.0
    shares = [stats.linregress(times[third], means[third]).slope / whole.slope for third in later_thirds]
    return whole.slope if min(shares) > STEADINESS else 0.0


def correlation_with_order(columns: np.ndarray) -> np.ndarray:
    """(rows, columns) -> (columns,)."""
    columns, order = columns - columns.mean(0), np.arange(len(columns)) - (len(columns) - 1) / 2
    return order @ columns / np.maximum(np.linalg.norm(columns, axis=0) * np.linalg.norm(order), 1e-30)
