"""Finds the parent's time in `fit`. The children's ages count from it, and nothing later is ever read."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ..._warnings import warn
from ..declared import Declared
from ..values import listing
from . import Column, RawColumn
from .child_fields import with_linear_part
from .quantity import Quantity
from .sets import Sets


def with_clock(raws: Sequence[RawColumn], columns: Sequence[Column], declared: Declared) -> list[Column]:
    """Tell each column of sets the parent's time: the declared one, or else the table's only date."""
    dates = {j: each for j, each in enumerate(columns) if isinstance(each, Quantity) and each.is_date}
    position = next((j for j in dates if j == declared.time or len(dates) == 1), None)
    all_sets = {j: each for j, each in enumerate(columns) if isinstance(each, Sets)}
    _check_known_ahead(declared.known_ahead, [raws[j] for j in all_sets])
    columns = list(columns)
    for j, sets in all_sets.items():
        if _dates_of(sets) and position is not None:
            sets = _timed(sets, raws[j], (position, dates[position]), declared)
            columns[position] = with_linear_part(dates[position])
        elif _dates_of(sets) and dates:
            warn(
                f"X has several dates, {listing(raws[each].name for each in dates)}, so no child in "
                f"{raws[j].name!r} is left out as later than its row, and their ages are counted from the "
                "latest child. Name the row's time in time_feature."
            )
        columns[j] = sets if raws[j].has_labels else sets.without_labels(raws[j])
    return columns


def _dates_of(sets: Sets) -> list[tuple[Hashable, Quantity]]:
    return [(name, each) for name, each in sets.fields if isinstance(each, Quantity) and each.is_date]


def _timed(sets: Sets, raw: RawColumn, clock: tuple[int, Quantity], declared: Declared) -> Sets:
    """If anything is cut, the fields are detected again, so that it cannot decide how they are read."""
    exempt, time = set(declared.known_ahead), raw.table.columns[clock[0]]
    cut_by = tuple(date for date in _dates_of(sets) if exempt.isdisjoint([date[0], raw.name]))
    timed = replace(sets, clock=clock, cut_by=cut_by)
    later, unborn = timed.future(raw) if cut_by else np.zeros((2, 1, 1), dtype=bool)
    if clock[1].direction:  # The answer would depend on it through the children too.
        problem = f"{time!r} is in monotonic_cst, so it cannot be the time of the children in {raw.name!r}"
        if later.any():
            raise ValueError(f"{problem}, and some are dated after it. Give it a 0.")
        warn(f"{problem}: none is ever left out as later, and their ages count from the latest. Give it a 0.")
        return sets
    if not later.any():
        return timed
    if not (declared.names_time and clock[0] == declared.time):
        names = [name or raw.name for (name, _), each in zip(cut_by, later, strict=True) if each.any()]
        advice = (
            f"If {time!r} is the moment of prediction, name it in time_feature. If it is not, add a column "
            f"that is, and name that. If later dates are known by then, pass known_ahead={names!r}."
        )
        found = f"{unborn.sum():,} of the {len(unborn):,} children in {raw.name!r} are dated after {time!r}"
        if unborn.mean() > 0.5:
            raise ValueError(f"{found}, which was taken for their row's time. {advice}")
        gaps = f"{(later & ~unborn).sum():,} later date(s) of the others are read as missing"
        warn(f"{found} and are left out, and {gaps}. {advice}")
    return replace(Sets.of(timed.known(raw)), clock=clock, cut_by=cut_by)


def _check_known_ahead(names: Sequence[Hashable], raws: Sequence[RawColumn]) -> None:
    known = [name for raw in raws for name in (raw.name, *raw.flat.fields)] if names else []
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"known_ahead has {listing(unknown)}, but must name fields of child rows, or whole columns of "
            f"them. X has {listing(known) or 'no child rows'}."
        )
