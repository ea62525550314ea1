"""Finds the series of a table: the columns that name them, their period, their seasons and the horizon."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._encoding.parsing import DAY
from .._saved import saved
from .track import SPAN, Season

YEAR = 365.2425 * DAY
USUAL_PERIODS = (DAY, 7 * DAY, 14 * DAY, 28 * DAY, *(YEAR / n for n in (24, 12, 6, 4, 3, 2, 1)))
SEARCHED_ROWS, MAX_KEYS, N_STARTS = 100_000, 5, 4
# Rows form series if they meet all of these:
MIN_PERIODS, MIN_LENGTH = 8, 4  # The table has so many periods, and the average series so many rows.
MAX_REPEATS = 0.1  # At most this share of the rows repeat their series' period.
MIN_SUCCESSIVE = 1 / 3  # At least this share follow their series' previous row by one period.
SLACK = 0.2  # Nine in ten lie within this share of a period from where they are due.


@saved
@dataclass(frozen=True)
class Calendar:
    """It numbers the periods. A date counts as the nearest one, or as the month or year that it lies in."""

    start: float
    step: float
    seasons: tuple[tuple[float, int], ...]  # Each is the length and the width of a `Season`.
    horizon: int
    #: For periods of whole calendar months, their length in months and the number of period 0.
    months: tuple[int, int] | None = None

    def periods(self, times: Tensor, undated: int) -> Tensor:
        periods = ((times - self.start) / self.step).round().clamp(-SPAN // 8, SPAN // 8)
        if self.months:
            periods = (_calendar_periods(times, self.months[0]) - self.months[1]).to(times.dtype)
        return periods.where(~times.isnan(), float(undated)).long()

    @classmethod
    def of(
        cls, times: np.ndarray, series: np.ndarray, values: np.ndarray, are_dates: bool, horizon: int | None
    ) -> "Calendar":
        """No time is missing. `values` has a number for each row, to show a season where no date does."""
        step = _period(_gaps(times, series), are_dates)
        start = times.min() + step * np.angle(_mean_phase(times, step)) / (2 * np.pi)
        periods = np.rint((times - start) / step)
        n_periods = np.ptp(periods) + 1
        if are_dates:
            cycles = [cycle / step for cycle in (DAY, 7 * DAY, YEAR)]
            # The usual plan is for three days, four weeks or a year, and for six years of yearly data.
            reach = 3 * cycles[0] if cycles[0] >= 2 else 4 * cycles[1] if cycles[1] >= 2 else cycles[2]
            reach = reach if cycles[1] >= 2 else np.clip(reach, 8 if cycles[2] >= 2 else 6, 26)
        else:
            cycles = _clear_cycles(periods, series, values)
            reach = np.clip(max(cycles, default=0), 12, 26)
        seasons = [Season(cycle, 1) for cycle in cycles if 1.9 < cycle < n_periods / 1.2][:2]
        if seasons and are_dates and seasons[-1].length == cycles[2] > 50:
            # A year's pattern is averaged over a week of days, or also over some weeks.
            seasons[-1:] = [Season(cycles[2], 7)] if len(seasons) > 1 else [*seasons, Season(cycles[2], 5)]
        horizon = horizon or max(round(min(reach, n_periods / 3)), 1)
        months = _whole_months(times, periods, step) if are_dates else None
        return cls(float(start), step, tuple((float(a), b) for a, b in seasons), int(horizon), months)


def _whole_months(times: np.ndarray, periods: np.ndarray, step: float) -> tuple[int, int] | None:
    """`Calendar.months`. It is None unless the calendar numbers these times as rounding does."""
    if (n_months := round(12 * step / YEAR)) < 1 or abs(12 * step / YEAR - n_months) > 1e-6:
        return None
    firsts = _calendar_periods(torch.tensor(times), n_months).numpy() - periods
    return None if np.ptp(firsts) else (n_months, int(firsts[0]))


def _calendar_periods(times: Tensor, n_months: int) -> Tensor:
    """The number of the month, quarter or year of each time, from 1700 to 2300."""
    starts = (
        np.arange("1700", "2300", n_months, dtype="datetime64[M]").astype("datetime64[s]").astype(np.int64)
    )
    seconds = times.where(~times.isnan(), 0.0).clamp(-1e12, 1e12).floor().long()
    return torch.searchsorted(torch.from_numpy(starts), seconds + 1)


def find_keys(times: np.ndarray, codes: Mapping[int, np.ndarray], are_dates: bool) -> list[int] | None:
    """The fewest of these columns that name a series, or None. Earlier ones win a tie. No time is missing."""
    moments = np.unique(times)
    if len(moments) < MIN_PERIODS:
        return None
    recent = times >= min(np.sort(times)[-SEARCHED_ROWS:][0], moments[-4])
    searched, columns = times[recent], {j: column[recent] for j, column in codes.items()}

    @cache
    def n_successive(keys: frozenset[int]) -> int:
        gaps = _gaps(searched, combined([columns[j] for j in keys], len(searched)))
        return int(_are_successive(gaps, _period(gaps, are_dates)).sum())

    def grown(keys: frozenset[int]) -> frozenset[int]:
        """A column that names series makes more rows follow another by one period. Any other makes fewer."""
        changes = [keys - {j} for j in keys] + [keys] + [keys | {j} for j in columns if len(keys) < MAX_KEYS]
        best = max(changes, key=n_successive)
        return keys if best == keys else grown(best)

    # A count with many values can seem the best first column, and lead nowhere. So several are tried.
    starts = sorted((frozenset([j]) for j in columns), key=n_successive, reverse=True)[:N_STARTS]
    for keys in map(grown, starts or [frozenset()]):
        if are_regular(times, combined([codes[j] for j in keys], len(times)), are_dates):
            return sorted(keys)
    return None


def are_regular(times: np.ndarray, series: np.ndarray, are_dates: bool) -> bool:
    gaps = _gaps(times, series)
    if len(gaps) < (1 - 1 / MIN_LENGTH) * len(times) or not gaps.any():
        return False
    step = _period(gaps, are_dates)
    are_due = np.abs(gaps / step - np.rint(gaps / step)) <= SLACK
    # Series may report on different days of a week. At different times of a day, they are events.
    share_a_grid = abs(_mean_phase(times, step)) > 0.7 or (are_dates and abs(_mean_phase(times, DAY)) > 0.9)
    few_repeat = np.mean(gaps < step / 2) <= MAX_REPEATS
    many_follow = _are_successive(gaps, step).mean() >= MIN_SUCCESSIVE
    return bool(few_repeat and many_follow and are_due.mean() >= 0.9 and share_a_grid)


def combined(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    """One code for each distinct row of these codes."""
    codes = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        codes = pd.factorize(codes * (column.max() + 2) + column)[0]
    return codes


def _gaps(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The time from each row to the next of its series."""
    order = np.lexsort((times, series))
    return np.diff(times[order])[np.diff(series[order]) == 0]


def _period(gaps: np.ndarray, are_dates: bool) -> float:
    """Holes make many gaps longer than the period, so it is among the shorter ones."""
    if not len(gaps := gaps[gaps > 0]):
        return math.inf
    rough = np.quantile(gaps, 0.25, method="lower")
    step = float(gaps[np.abs(gaps / rough - 1) <= SLACK].mean())
    if not are_dates:
        return float(rough) if (gaps % 1 == 0).all() else step
    usual = min(USUAL_PERIODS, key=lambda each: abs(each / step - 1))
    return usual if abs(usual / step - 1) < 0.04 else float(rough)


def _are_successive(gaps: np.ndarray, step: float) -> np.ndarray:
    return np.abs(gaps / step - 1) <= SLACK


def _mean_phase(times: np.ndarray, step: float) -> complex:
    """Its size is 1 if all the times fall at one point of their periods, and its angle is that point."""
    return complex(np.exp(2j * np.pi * (times - times.min()) / step).mean())


def _clear_cycles(periods: np.ndarray, series: np.ndarray, values: np.ndarray) -> list[float]:
    """The lag at which the series' changes repeat most clearly, if there is one."""
    order = np.lexsort((periods, series))[:SEARCHED_ROWS]
    changes = pd.Series(values[order]).groupby(series[order]).diff()
    sizes = changes.abs().groupby(series[order]).transform("mean")
    changes = (changes / sizes).clip(-4, 4).fillna(0).to_numpy()
    keys, changes = series[order] * SPAN + periods[order].astype(np.int64), changes - changes.mean()
    evidence = {}
    for lag in range(2, int(min(np.ptp(periods) / 2, 400))):
        later = np.searchsorted(keys, keys + lag).clip(max=len(keys) - 1)
        products = changes * changes[later] * (keys[later] == keys + lag)
        evidence[lag] = products.sum() / (np.linalg.norm(products) + 1e-12)
    clearest = max(evidence.values(), default=0)
    # A cycle's multiples repeat as well as it does, so the shortest of the clear ones is taken.
    return [float(lag) for lag, z in evidence.items() if z >= max(4, 0.85 * clearest)][:1]
