"""Which column is the time, how it orders the rows, and which series they form."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .._encoding.columns import RawColumn
from .._encoding.columns.child_fields import holds_sets
from .._encoding.columns.children import holds_collections
from .._encoding.columns.quantity import Quantity
from .._encoding.declared import Declared, column_position, directions_of, selected_positions
from .._encoding.values import factorize, listing
from .._series.detection import MIN_LENGTH, Calendar, combined, find_keys
from .._targets.target import Target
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
    """The column that says when each row happened, and the series that the rows form."""

    position: int | None  # It is None if there is no such column.
    in_order: bool  # Whether the newest rows are held out.
    is_named: bool  # Rows are reordered only by a column that the user has named.
    keys: list[int] | None = None  # The positions of the columns that name a series, if there are series.
    calendar: Calendar | None = None

    @classmethod
    def find(cls, frame: pd.DataFrame, params: Mapping[str, Any]) -> "Timeline":
        feature, split = params["time_feature"], params["validation_split"]
        if feature is None or feature == "auto":
            return cls(_following_column(frame, params) if split == "last" else None, split == "last", False)
        position = column_position(feature, {name: j for j, name in enumerate(frame.columns)}, "time_feature")
        varies = split == "auto" and len(RawColumn.at(frame, position).distinct.values) > 1
        return cls(position, split == "last" or varies, True)

    def with_series(self, inputs: FitInputs, target: Target, params: Mapping[str, Any]) -> "Timeline":
        """With child rows, the time may be named only to age them. So an automatic order needs series."""
        found = self._with_found_series(inputs, target, params)
        if found.keys is None and params["validation_split"] == "auto" and self.in_order:
            columns = (RawColumn.at(inputs.frame, j) for j in range(inputs.frame.shape[1]))
            return replace(self, in_order=not any(map(holds_sets, columns)))
        return found

    def _with_found_series(self, inputs: FitInputs, target: Target, params: Mapping[str, Any]) -> "Timeline":
        frame, named = inputs.frame, params.get("series_features")
        is_auto = isinstance(named, str) and named == "auto"
        if self.orders is None and named is not None and not is_auto:
            raise ValueError(
                "series_features needs the rows in time order. Name their time in time_feature, and leave "
                "validation_split at 'auto'."
            )
        # A history would break what `groups` and a monotone time promise, and would show hidden labels.
        directions = directions_of(params.get("monotonic_cst"), frame.columns.tolist())
        is_barred = inputs.has_users_groups or self.orders in directions or params.get("p_target") == 1
        if self.orders is None or named is None or (is_auto and is_barred):
            return self
        if self.orders in directions:
            raise ValueError(
                "Seasons are not monotone in time. Drop that constraint, or set series_features=None."
            )
        raw = RawColumn.at(frame, self.orders)
        time = Quantity.of_time(raw)
        dated = ~(np.isnan(times := time.calendar_times(raw)) | _are_wild(times))
        if is_auto:
            columns = _possible_keys(frame, {self.orders, *directions})
            keys = find_keys(times[dated], {j: codes[dated] for j, codes in columns.items()}, time.is_date)
        else:
            selection = named if pd.api.types.is_list_like(named) else [named]
            keys = sorted(selected_positions(selection, "series_features", frame.columns.tolist()))
            columns = {j: RawColumn.at(frame, j).distinct.codes for j in keys}
        if keys is None:
            return self
        series = combined([columns[j][dated] for j in keys], dated.sum())
        if self.orders in keys or not pd.Series(times[dated]).groupby(series).std().any():
            raise ValueError(
                f"series_features names {listing(frame.columns[keys])}, by which no series has rows at "
                "two times. Name the columns that stay the same along a series, such as its shop."
            )
        horizon = None if params["horizon"] == "auto" else params["horizon"]
        values = target.tracked(inputs.y)[dated, 0]
        calendar = Calendar.of(times[dated], series, values, time.is_date, horizon)
        return replace(self, keys=keys, calendar=calendar)

    @property
    def orders(self) -> int | None:
        """The position of the column by which the rows are in time order, if they are."""
        return self.position if self.in_order else None

    def put_in_order(self, inputs: FitInputs) -> tuple[FitInputs, np.ndarray]:
        """The inputs, and where each row has gone."""
        if self.orders is None:
            return inputs, np.arange(len(inputs.frame))
        return _put_in_time_order(inputs, self.orders, self.is_named)


def _possible_keys(frame: pd.DataFrame, barred: set[int]) -> dict[int, np.ndarray]:
    """The codes of the columns that might name a series. Those of numbers come last, and so lose a tie."""
    found: dict[int, np.ndarray] = {}
    for j in sorted(set(range(frame.shape[1])) - barred, key=lambda j: frame.dtypes.iloc[j].kind in "iuf"):
        cells = frame.iloc[:, j]
        if not (holds_collections(cells) or (cells.dtype.kind == "f" and (cells % 1 > 0).any())):
            codes, values = factorize(cells)
            found |= {j: codes} if 1 < len(values) <= len(frame) / MIN_LENGTH else {}
    return found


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
