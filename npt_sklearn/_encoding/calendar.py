"""The numbers that a date gives besides its instant, such as the weekday, and the clock that they follow."""

import datetime as dt
import re
import zoneinfo
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .parsing import DAY
from .values import as_text

OWN_CLOCK = "own"  # This stands for the zone of a column whose cells have different offsets from UTC.
ZONE_NAME = re.compile(r"[A-Z][\w/+:-]*")
_OFFSET = re.compile(r"(?:\d|M) ?([+-])(\d\d):?(\d\d)?$")


def _since_start_of(unit: str, seconds: np.ndarray) -> np.ndarray:
    """Count the whole days since the month ("M") or the year ("Y") began."""
    days = np.floor(np.nan_to_num(seconds) / DAY).astype(np.int64).astype("M8[D]")
    return np.where(np.isnan(seconds), np.nan, (days - days.astype(f"M8[{unit}]")).astype(np.float64))


def _wave(turns: np.ndarray) -> np.ndarray:
    # It is rounded, so that sin(0) and sin(π) do not pass for two values and get scaled apart.
    return np.sin(2 * np.pi * turns).round(9)


class Cycle(NamedTuple):
    days: float  # This is its length. Dates that span less never repeat it, and do not get it.
    compute: Callable[[np.ndarray], np.ndarray]


CYCLES = {
    "day_sin": Cycle(1, lambda seconds: _wave(seconds % DAY / DAY)),
    "day_cos": Cycle(1, lambda seconds: _wave(seconds % DAY / DAY + 0.25)),
    "weekday": Cycle(7, lambda seconds: (np.floor(seconds / DAY) + 3) % 7),  # 1970 began on a Thursday
    "day_of_month": Cycle(31, lambda seconds: _since_start_of("M", seconds)),
    "year_sin": Cycle(365, lambda seconds: _wave(_since_start_of("Y", seconds) / 365.25)),
    "year_cos": Cycle(365, lambda seconds: _wave(_since_start_of("Y", seconds) / 365.25 + 0.25)),
}


def cycle_to_onnx(graph: Any, name: str, seconds: str) -> str:
    """A cycle that follows the date is looked up by the day. The calendar repeats every 400 years."""
    days = graph.Floor(in_days := graph.Div(seconds, DAY))
    if name in ("day_sin", "day_cos"):
        turns = graph.Add(graph.Sub(in_days, days), 0.25 * (name == "day_cos"))
        return graph.Sin(graph.Mul(turns, 2 * np.pi))
    cycle = np.arange(7 if name == "weekday" else 146_097)
    by_day = CYCLES[name].compute(cycle * DAY).astype(np.float32)
    found = graph.cast(graph.Gather(by_day, graph.Mod(graph.cast(days, np.int64), len(cycle))), np.float64)
    return graph.Where(graph.IsNaN(seconds), seconds, found)


def digits_to_onnx(graph: Any, cells: str) -> str:
    """Turn dates such as 20210314 into seconds. A midnight in seconds ends in 00, so it is left as it is."""
    months = graph.Floor(graph.Div(cells, 100.0))
    day = graph.Sub(cells, graph.Mul(months, 100.0))
    starts = np.arange("1800", "2200", dtype="M8[M]")
    keys = 100 * (1800 + np.arange(len(starts)) // 12) + np.arange(len(starts)) % 12 + 1
    places = graph.look_up(months, dict(zip(keys, range(len(keys)), strict=True)), len(keys))
    start = graph.Gather(np.append(starts.astype("M8[s]").astype(np.float64), np.nan), places)
    seconds = graph.Add(start, graph.Mul(graph.Sub(day, 1.0), DAY))
    return graph.Where(graph.Greater(day, 0.0), seconds, graph.Where(graph.Equal(cells, 0.0), np.nan, cells))


def months_to_onnx(graph: Any, cells: str) -> str:
    """Turn months such as 202103 into seconds. No month begins at a second with six digits."""
    has_six_digits = graph.And(graph.Greater(cells, 1e5), graph.Less(cells, 1e6))
    return digits_to_onnx(graph, graph.Where(has_six_digits, graph.Add(graph.Mul(cells, 100.0), 1.0), cells))


def zone_of(cells: pd.Series, instants: np.ndarray) -> str:
    """The time zone of these dates: its name, or else their one offset from UTC, or else `OWN_CLOCK`."""
    cells = cells[~np.isnan(instants)]
    some = cells.iloc[:1] if cells.dtype.kind == "M" else cells
    first, *others = {str(getattr(cell, "tzinfo", "")) for cell in some}
    if not others and (name := ZONE_NAME.search(first)) and name[0] in _zone_names():
        return name[0]
    offset, *more = np.unique(_own_offsets(cells))
    return OWN_CLOCK if more else str(dt.timezone(dt.timedelta(seconds=offset)))


_zone_names = cache(zoneinfo.available_timezones)


def on_the_clock(zone: str, instants: np.ndarray, cells: Any) -> np.ndarray:
    """What the zone's clock showed at the instants of these cells, in seconds since 1970."""
    if zone == OWN_CLOCK:
        return instants + _own_offsets(cells)
    changes, offsets = _clock_changes(zone)
    return instants + offsets[np.searchsorted(changes, instants, side="right")]


def clock_to_onnx(graph: Any, zone: str, instants: str) -> str:
    """As `on_the_clock`, for a zone that is not `OWN_CLOCK`."""
    changes, offsets = _clock_changes(zone)
    passed = graph.cast(graph.GreaterOrEqual(instants, np.append(-np.inf, changes)), np.float64)
    return graph.Add(instants, graph.MatMul(passed, np.diff(offsets, prepend=0)[:, None]))


def _own_offsets(cells: Any) -> np.ndarray:
    def offset(cell: Any) -> float:
        if found := _OFFSET.search(as_text(cell) or ""):
            return int(f"{found[1]}1") * (3600 * int(found[2]) + 60 * int(found[3] or 0))
        return cell.utcoffset().total_seconds() if getattr(cell, "tzinfo", None) else 0

    return np.array(list(map(offset, cells)), dtype=np.float64)


@cache
def _clock_changes(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The instants from 1900 to 2200 at which the zone's offset changes, and the offsets around them."""

    def offsets(seconds: np.ndarray) -> np.ndarray:
        utc = pd.DatetimeIndex(seconds.astype("M8[s]"))
        return (utc.tz_localize("UTC").tz_convert(zone).tz_localize(None) - utc).total_seconds().to_numpy()

    weeks = np.arange("1900", "2200", 7 * int(DAY), dtype="M8[s]").astype(np.int64)
    last = weeks[:-1][np.diff(offsets(weeks)) != 0]
    before = offsets(last)
    for bit in reversed(range(20)):  # Bisection finds the last second of that week with the earlier offset.
        last += 2**bit * (offsets(last + 2**bit) == before)
    return last + 1.0, np.append(before, offsets(weeks[-1:]))
