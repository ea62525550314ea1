"""Warns of a table on which a fit would go well and mean little."""

import numpy as np

from .._encoding.advice import numbers_sorted_rows
from .._encoding.quantities import Quantity
from .._encoding.values import listing
from .._prediction.checks import warn_of_lost_columns
from .._prediction.table import RowEncoder, StoredTable
from .._warnings import warn
from .detrending import MIN_ORDER, correlation_with_order
from .inputs import FitInputs

MIN_COMPARED_ROWS, SAMPLE_ROWS = 20, 100_000
MAX_SHIFT, MAX_STRETCH = 1.0, 2.0  # of the mean, in standard deviations, and of the spread


def check_inputs(inputs: FitInputs, encoder: RowEncoder, table: StoredTable, in_time_order: bool) -> None:
    kinds = encoder.features.kinds
    if encoder.target is None:
        return
    if encoder.is_blind:
        warn(
            f"No column of X can be learnt from ({listing(kinds)}): each is constant, empty, or IDs or text "
            "unrelated to y. Every answer will be the base rate."
        )
    labels = table.rows.labels[: len(inputs.frame)].numpy()
    if len(kinds) > 1 and not in_time_order and (counters := _row_numbers(inputs, encoder, labels)):
        warn(
            f"{listing(counters)} seems to number the rows of a table that was sorted by y, and so gives y "
            "away here, but not for new rows. Drop it. For rows in time order, set validation_split='last'."
        )
    if in_time_order and (dates := _falling_dates(encoder, table.rows.numbers[: len(labels)].numpy())):
        warn(
            f"{listing(dates)} falls from row to row, so validation_split='last' holds out the oldest rows. "
            "Sort the table with the oldest row first."
        )
    if inputs.X_val is not None:
        z = table.rows.numbers[..., 0].numpy()
        if not in_time_order and _look_unlike(z[: len(labels)], z[len(labels) :][: len(inputs.X_val)]):
            warn(
                "X_val looks unlike X: most of its numbers have another mean or spread. In a Pipeline, "
                "step__X_val= skips the earlier steps. Run sklearn.set_config(enable_metadata_routing=True), "
                "call set_fit_request(X_val=True, y_val=True) on this estimator, make the Pipeline with "
                "transform_input=['X_val'], and pass X_val= and y_val= to its fit."
            )
        else:
            warn_of_lost_columns(inputs.X_val, encoder, table.level_novelty, "X_val")


def _row_numbers(inputs: FitInputs, encoder: RowEncoder, labels: np.ndarray) -> list[object]:
    features = encoder.features
    return [
        name
        for j, (name, column) in enumerate(zip(features.names, features.columns, strict=True))
        if isinstance(column, Quantity)
        and column.measure == "number"
        and column.step == 1
        and column.high - column.low >= len(labels) - 1
        and numbers_sorted_rows(column.read(inputs.frame.iloc[:, j]), labels)
    ]


def _falling_dates(encoder: RowEncoder, numbers: np.ndarray) -> list[object]:
    """Of moments in time, unless another one rises. A duration, such as an age, may well fall."""
    features, orders = encoder.features, {}
    for j, (name, column) in enumerate(zip(features.names, features.columns, strict=True)):
        if isinstance(column, Quantity) and column.measure in ("naive", "aware") and column.parts:
            ranks = numbers[:, np.searchsorted(features.sources.numbers, j), 2:]
            orders[name] = correlation_with_order(np.nan_to_num(ranks))[0]
    if max(orders.values(), default=0) >= MIN_ORDER:
        return []
    return [name for name, order in orders.items() if order <= -MIN_ORDER]


def _look_unlike(own: np.ndarray, other: np.ndarray) -> bool:
    """Both are z-scores. Spreads are between deciles, which resist outliers, but jump among few values."""
    full = (np.isfinite(other).sum(0) >= MIN_COMPARED_ROWS) & np.isfinite(own).any(0)
    if not full.any():
        return False
    own, other = own[:SAMPLE_ROWS, full], other[:SAMPLE_ROWS, full]
    spread, other_spread = (np.diff(np.nanquantile(z, [0.1, 0.9], axis=0), axis=0)[0] for z in (own, other))
    stretched = (other_spread > MAX_STRETCH * spread) | (spread > MAX_STRETCH * other_spread)
    many_values = (np.diff(np.sort(own, 0), axis=0) > 0).sum(0) >= MIN_COMPARED_ROWS
    shifted = np.abs(np.nanmean(other, 0) - np.nanmean(own, 0)) > MAX_SHIFT
    return bool((shifted | stretched & many_values & (spread > 0) & (other_spread > 0)).mean() > 0.5)
