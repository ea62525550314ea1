"""The labels that a table's series have shown, and the forecasters that follow them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._saved import saved
from .detection import Calendar
from .forecaster import Forecaster
from .track import SPAN, Season

UNDATED = -SPAN // 4  # This is the period of an observation without a time.


class Followed(NamedTuple):
    names: Tensor  # The series' hashes, in order, and then the greatest integer.
    forecasters: list[Forecaster]  # There is one for each track.
    first: int  # This period comes just before all the observations.
    last: int

    @property
    def new_series(self) -> int:
        """The number of a series that has no observations."""
        return len(self.names) - 1

    def numbered(self, hashes: Tensor) -> Tensor:
        places = torch.searchsorted(self.names, hashes)
        return places.where(self.names[places] == hashes, self.new_series)

    def births(self, hashes: Tensor) -> Tensor:
        """The period in which each of these series was first observed."""
        track = self.forecasters[0].track
        return track.periods[track.first_from(self.numbered(hashes), torch.full_like(hashes, -SPAN // 2))]


@saved
@dataclass(frozen=True, eq=False)
class Observations:
    """The labels in the user's units, but for a power of 2. There is one row for each labelled row."""

    series: np.ndarray  # (rows,): hashes.
    periods: np.ndarray  # (rows,)
    values: np.ndarray  # (rows, tracks)
    covariates: np.ndarray  # (rows, covariates)

    def joined(self, other: "Observations") -> "Observations":
        return Observations(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def before(self, period: int) -> "Observations":
        return Observations(*(part[self.periods < period] for part in vars(self).values()))

    def follow(self, calendar: Calendar, in_logs: Sequence[bool], resolution: float) -> Followed:
        """Repeats of a period are averaged. Undated labels count only in a series that has no others."""
        is_dated = self.periods > UNDATED
        dated = self.periods[is_dated]
        first, last = (int(dated.min()) - 1, int(dated.max())) if len(dated) else (0, 0)
        names, series = np.unique(self.series, return_inverse=True)
        counts = is_dated | (np.bincount(series, is_dated)[series] == 0)
        table = pd.DataFrame(np.hstack([self.values, self.covariates])[counts])
        table = table.groupby([series[counts], np.where(is_dated, self.periods, last)[counts]]).mean()
        series, periods = (table.index.get_level_values(i).to_numpy(np.int64, copy=True) for i in (0, 1))
        tracks, covariates = np.split(table.to_numpy(), [len(in_logs)], 1)

        seasons, forecasters = [Season(*each) for each in calendar.seasons], []
        for values, is_logged in zip(tracks.T, in_logs, strict=True):
            values = _logs(values, series, resolution) if is_logged else values
            smoothers = Forecaster.smoothers(
                seasons, covariates.shape[1], is_logged, calendar.horizon, resolution
            )
            forecasters.append(Forecaster(series, periods, values, covariates, seasons, smoothers))
        return Followed(torch.from_numpy(np.append(names, 2**63 - 1)), forecasters, first, last)


def _logs(values: np.ndarray, series: np.ndarray, resolution: float) -> np.ndarray:
    """A label that came after the fit may not be above 0. It counts as a hundredth of the last that was."""
    positive = pd.Series(values).where(values > 0).groupby(series).ffill().fillna(resolution)
    return np.log(np.where(values > 0, values, positive / 100))
