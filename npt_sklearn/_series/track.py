"""The values of many series in one sorted array, and what can be looked up in it without a loop.

Look-ups are written in torch, so that an ONNX file can trace them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._frozen import SEASON_DECAY, SEASONS_READ

SPAN = 2**32  # A key is a series' number times this, plus a period, which lies within a quarter of it from 0.


class Season(NamedTuple):
    length: float  # It is counted in periods, and need not be whole: a year has 52.18 weeks.
    width: int  # Its pattern is averaged over this many periods in a row.


class Track:
    """Observations, sorted by series and then by period. A blank one stands at each end."""

    def __init__(self, series: np.ndarray, periods: np.ndarray, values: np.ndarray) -> None:
        sums = pd.Series(values).groupby(series).cumsum().to_numpy()
        self.keys = torch.from_numpy(np.concatenate([[-(2**62)], series * SPAN + periods, [2**62]]))
        self.periods, self.values = torch.from_numpy(np.pad(periods, 1)), torch.from_numpy(np.pad(values, 1))
        self.sums = torch.from_numpy(np.pad(sums, 1))

    def first_from(self, series: Tensor, period: Tensor) -> Tensor:
        """The position of the first observation that is not before this period of this series."""
        return torch.searchsorted(self.keys, series * SPAN + period)

    def latest(self, series: Tensor, period: Tensor) -> Tensor:
        """The position of the series' latest observation up to this period, or 0 if it has none."""
        position = self.first_from(series, period + 1) - 1
        return position * (self.keys[position] > series * SPAN - SPAN // 2)

    def mean(self, series: Tensor, first: Tensor, last: Tensor) -> Tensor:
        """The mean over these periods and those between. It is NaN if none was observed."""
        start, end = self.first_from(series, first), self.first_from(series, last + 1)
        total = self.sums[end - 1] - self.sums[start] + self.values[start]
        return (total / (end - start).clamp(min=1)).where(end > start, torch.nan)

    def seasonal(
        self, series: Tensor, period: Tensor, origin: Tensor, season: Season
    ) -> tuple[Tensor, Tensor]:
        """How far the series has stood above its level at this point of the season: usually, and last time.

        Only what was observed by the `origin` counts. Both are 0 until a whole season has passed.
        """
        series, period, origin = series[:, None], period[:, None], origin[:, None]
        length = round(season.length)
        back = torch.arange(SEASONS_READ, device=period.device)
        lags = ((period - origin - 0.5).double() / season.length).ceil() + back
        then = period - (lags * season.length).round().long()
        value = self.mean(series, then - season.width // 2, (then + season.width // 2).minimum(origin))

        # The level is the mean of one whole season around that time, moved to lie within the series' life.
        birth = self.periods[self.first_from(series, torch.full_like(series, -SPAN // 2))]
        end = (then + length // 2).maximum(birth + length - 1).minimum(origin)
        level = self.mean(series, end - length + 1, end)
        # Where the window is off centre, the slope between the two nearest seasons corrects for that.
        later = end.maximum(birth + 2 * length - 1).minimum(origin)
        before = self.mean(series, later - 2 * length + 1, later - length)
        rise = self.mean(series, later - length + 1, later) - before
        slope = rise.nan_to_num() * (later >= birth + 2 * length - 1) / length
        deviations = value - level - slope * (then - end + (length - 1) / 2)

        weights = (~deviations.isnan() & (origin >= birth + length - 1)) * SEASON_DECAY ** back.double()
        deviations = deviations.nan_to_num() * weights
        return deviations.sum(1) / weights.sum(1).clamp(min=1e-9), deviations[:, 0]
