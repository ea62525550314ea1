"""For `validation_split="last"`: which column is the time, and how it orders the rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .._encoding.columns import RawColumn
from .._encoding.columns.children import holds_collections
from .._encoding.columns.quantity import Quantity
from .._encoding.declared import Declared, column_position
from .._encoding.values import listing
from .._warnings import warn
from .inputs import FitInputs

MIN_ORDER = 0.95  # a column follows the rows if its ranks correlate at least this much with their order


class _Candidate(NamedTuple):
    """A column of dates or numbers."""

    is_date: bool
    counts_rows: bool
    order: float  # the correlation of its ranks with the order of the rows
    position: int


@dataclass(frozen=True)
class Timeline:
    """The column that says when each row happened, read once."""

    position: int | None  # It is None if there is no such column.
    in_order: bool  # Whether the newest rows are held out.
    is_named: bool  # Rows are reordered only by a column that the user has named.

    @classmethod
    def find(cls, frame: pd.DataFrame, params: Mapping[str, Any]) -> "Timeline":
        feature, in_order = params["time_feature"], params["validation_split"] == "last"
        if feature is not None and feature != "auto":
            positions = {name: j for j, name in enumerate(frame.columns)}
            return cls(column_position(feature, positions, "time_feature"), in_order, True)
        return cls(_following_column(frame, params) if in_order else None, in_order, False)

    @property
    def orders(self) -> int | None:
        """The position of the column by which the rows are in time order, if they are."""
        return self.position if self.in_order else None

    def put_in_order(self, inputs: FitInputs) -> tuple[FitInputs, np.ndarray]:
        """The inputs, and where each row has gone."""
        if self.orders is None:
            return inputs, np.arange(len(inputs.frame))
        return _put_in_time_order(inputs, self.orders, self.is_named)


def _following_column(frame: pd.DataFrame, params: Mapping[str, Any]) -> int | None:
    """The position of the column of dates or numbers that best follows the order of the rows."""
    declared = Declared.of(frame, params).tags
    candidates = []
    for j in set(range(frame.shape[1])) - {j for j, tag in declared.items() if tag != Quantity.tag}:
        with suppress(ValueError):  # it is neither dates nor numbers
            candidates.append(_candidate(RawColumn.at(frame, j), j))
    following = [each for each in candidates if abs(each.order) >= MIN_ORDER]
    # A row number comes last, since it may restart in a later file.
    best = max(following, key=lambda each: (each.is_date, not each.counts_rows, each.order), default=None)
    if params["time_feature"] is not None:
        _warn_of_doubts(frame.columns.tolist(), candidates, following, best)
    return best and best.position


def _candidate(raw: RawColumn, position: int) -> _Candidate:
    if holds_collections(raw.cells):
        raise ValueError("It holds sets or vectors.")
    quantity = Quantity.of_time(raw)
    times = quantity.amounts(raw)
    rows = np.flatnonzero(~np.isnan(times))
    if quantity.low == quantity.high:
        raise ValueError("It is constant.")
    is_date = quantity.measure in ("naive", "aware")
    counts_rows = not is_date and bool((np.diff(times[rows]) == 1).all())
    ranks = rankdata(times[rows])
    in_order = np.sort(ranks) if is_date else rows  # dates may be few, but a sorted flag is no time
    return _Candidate(is_date, counts_rows, np.corrcoef(ranks, in_order)[0, 1], position)


def _warn_of_doubts(
    names: list[Any], candidates: list[_Candidate], following: list[_Candidate], best: _Candidate | None
) -> None:
    dates = [names[each.position] for each in candidates if each.is_date]
    advice = "Name the time in time_feature or, if the rows are in time order as they are, set it to None."
    if best and best.order < 0 and not dates:
        dates = [names[best.position]]
    if dates and not (best and best.is_date and best.order > 0):
        warn(
            f"validation_split='last' holds out the last rows as the newest, but {listing(dates)} does not "
            f"rise from row to row. {advice}"
        )
    elif best and not best.is_date and len(following) > 1:
        rivals = listing(names[each.position] for each in following)
        warn(f"{rivals} all follow the rows, and {names[best.position]!r} was taken for the time. {advice}")


def _put_in_time_order(inputs: FitInputs, position: int, reorder: bool) -> tuple[FitInputs, np.ndarray]:
    """The inputs with wild times as gaps and, if asked, oldest first; and where each row has gone.

    Reordered rows without a time count as the oldest. Unless the user has given groups, the rows of one
    moment form a group, and so stay on one side of every split.
    """
    raw = RawColumn.at(inputs.frame, position)
    times = Quantity.of_time(raw).amounts(raw)
    if (wild := _are_wild(times)).any():
        warn(
            f"{raw.name!r} is the time, and in {wild.sum():,} row(s) it lies far from the others, as with "
            f"{raw.cells[wild].iloc[0]!r}. That is read as missing. Correct it, or replace it with None."
        )
        frame = inputs.frame.copy(deep=False)
        frame.isetitem(position, raw.cells.astype(object).mask(wild, None).array)
        inputs, times = replace(inputs, frame=frame), np.where(wild, np.nan, times)
    if not reorder:
        return inputs, np.arange(len(times))
    if np.nanmin(times) == np.nanmax(times):
        raise ValueError(
            f"time_feature names {raw.name!r}, which is the same in every row, and so cannot order them. "
            "Name another column, or set validation_split='random'."
        )
    moments = np.unique(np.nan_to_num(times, nan=-np.inf), return_inverse=True)[1]
    order = np.argsort(moments, kind="stable")
    groups = inputs.groups if inputs.has_users_groups else moments
    return replace(inputs, groups=groups).take(order), np.argsort(order)


def _are_wild(times: np.ndarray) -> np.ndarray:
    """Such as a mistyped year, or 9999-12-31: far outside the span of nine in ten of the distinct times."""
    low, high = np.quantile(np.unique(times[~np.isnan(times)]), [0.05, 0.95], method="nearest")
    return (times < low - 2 * (high - low)) | (times > high + 2 * (high - low))
