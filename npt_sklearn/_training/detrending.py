"""Finds, in a table in time order, its time column and the target's steady trend along it."""

import numpy as np
from scipy import stats

from .._encoding import TableEncoder
from .._encoding.parsing import DAY
from .._encoding.quantities import Quantity
from .._networks.rows import Rows, Schema
from .._prediction.table import RowEncoder
from .._prediction.trend import Trend

MIN_ORDER = 0.95  # the correlation of a time column's ranks with the order of the rows
MIN_ROWS = 30
SAMPLE_ROWS = 50_000
N_PERIODS = 12
MIN_T = 4.0  # of the slope through the periods' means, which, unlike the rows, are about independent
STEADINESS = 0.3  # the slope in each of the last two thirds must be at least this share of the whole's
MAX_COVARIATES = 50


def find_trend(rows: Rows, weights: np.ndarray, encoder: RowEncoder) -> Trend | None:
    """Rows of weight 0, such as the held-out ones, have no say in the slopes."""
    index, schema, features = np.flatnonzero(weights), encoder.schema, encoder.features
    index = index[:: len(index) // SAMPLE_ROWS + 1]
    if len(index) < MIN_ROWS or not schema.n_numbers:
        return None
    numbers = np.nan_to_num(rows.numbers[index].numpy()).astype(np.float64)
    order = np.abs(correlation_with_order(numbers[..., 2]))
    if order.max() < MIN_ORDER:
        return None
    # A date comes before a row's number, which may start again.
    is_date = np.array([features.columns[j].kind == "date" for j in features.sources.numbers])
    number = int((order + (is_date & (order >= MIN_ORDER))).argmax())
    slopes = np.zeros(schema.n_outputs, dtype=np.float32)
    if not schema.classify:
        # Columns that move with time would take the trend for theirs, and cannot carry it on.
        covariates = numbers[:, (order < 0.5) & ~_seasons_seen_once(features), 2][
            :, : min(MAX_COVARIATES, len(index) // 10)
        ]
        time = numbers[:, number, 0]
        for target, labels in enumerate(rows.labels[index].numpy().T.astype(np.float64)):
            slopes[target] = _steady_slope(time, covariates, labels, weights[index], schema)
    robust = rows.numbers[:, number, 1].nan_to_num()
    return Trend(number, slopes, schema.loss.has_log_link, np.array([robust.min(), robust.max()], np.float32))


def _seasons_seen_once(features: TableEncoder) -> np.ndarray:
    """(numbers,): the time of year, if the dates span under two. With a line, it passes for any curve."""
    marks: list[bool] = []
    for column in features.columns:
        if isinstance(column, Quantity) and column.high - column.low < 2 * 365 * DAY:
            marks += [part.startswith("year") for part in column.parts]
        else:
            marks += [False] * column.n_numbers
    return np.array(marks)


def _steady_slope(
    time: np.ndarray, covariates: np.ndarray, labels: np.ndarray, weights: np.ndarray, schema: Schema
) -> float:
    if schema.loss.is_robust:
        labels = labels.clip(*np.quantile(labels, [0.02, 0.98]))
    if not schema.loss.has_log_link:
        design, roots = np.column_stack([np.ones(len(time)), time, covariates]), np.sqrt(weights)
        labels = labels - covariates @ np.linalg.lstsq(design * roots[:, None], labels * roots, None)[0][2:]
    periods = np.array_split(np.arange(len(time)), N_PERIODS)
    times, means = (np.array([np.average(x[p], weights=weights[p]) for p in periods]) for x in (time, labels))
    if schema.loss.has_log_link:
        means = np.log(means.clip(1e-3 * means.mean() + 1e-30))
    later_thirds = np.split(np.arange(N_PERIODS), 3)[1:]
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
