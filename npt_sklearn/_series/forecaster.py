"""A classical forecast of any series from any origin, with what else the series had shown by then."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._frozen import MEMORY, SEASON_PRIOR, YOUTH
from .smoothing import Smoothers, States, damped
from .track import Season, Track

LOOKUP_ROWS = 32_768  # Seasons are looked up for this many observations at once.


class Forecast(NamedTuple):
    """All are float64, with a row for each question. Where `is_known` is False, the rest means nothing."""

    is_known: Tensor  # Whether the series has an observation by the origin.
    horizon: Tensor  # The periods since the latest one.
    base: Tensor  # The forecast, if the covariates stay as they were then.
    unit: Tensor  # How far such a forecast usually misses.
    coefficients: Tensor  # (rows, covariates)
    covariates: Tensor  # (rows, covariates): as they were then.
    differences: Tensor  # (rows, ...): how other forecasts differ from the base, and what its parts are.
    facts: Tensor  # (rows, ...): numbers without a unit, such as the latest miss and the series' age.


class Forecaster:
    """Observations come sorted by series and period, one for each pair. Gaps in covariates are NaN."""

    def __init__(
        self,
        series: np.ndarray,
        periods: np.ndarray,
        values: np.ndarray,
        covariates: np.ndarray,
        seasons: Sequence[Season],
        smoothers: Smoothers,
    ) -> None:
        self.track, self.seasons, self.in_logs = Track(series, periods, values), seasons, smoothers.in_logs
        self.resolution, patterns = smoothers.resolution, []
        for start in range(0, len(series), LOOKUP_ROWS):
            own, period = (torch.from_numpy(x[start : start + LOOKUP_ROWS]) for x in (series, periods))
            previous = self.track.periods[self.track.latest(own, period - 1)]
            patterns.append(self._patterns(own, period, previous)[0])
        covariates = pd.DataFrame(covariates).groupby(series).ffill().fillna(0).to_numpy(np.float64)
        regressors = np.hstack([torch.cat(patterns).numpy(), covariates])
        states = smoothers.run(series, periods, np.column_stack([values, regressors]))
        self.regressors, self.states = _with_blank(regressors), States(*map(_with_blank, states))

    @staticmethod
    def smoothers(
        seasons: Sequence[Season], n_covariates: int, in_logs: bool, horizon: int, resolution: float
    ) -> Smoothers:
        prior = np.r_[[SEASON_PRIOR / len(seasons) for _ in seasons], np.zeros(n_covariates)]
        memory = max(MEMORY, round(4 * min((each.length for each in seasons), default=0)))
        return Smoothers(prior, in_logs, memory, horizon, resolution)

    def _patterns(self, series: Tensor, period: Tensor, origin: Tensor) -> tuple[Tensor, Tensor]:
        """Each season's usual pattern at these periods, and its latest. Both are (rows, seasons)."""
        found = [self.track.seasonal(series, period, origin, season) for season in self.seasons]
        none = period.double()[:, None][:, :0]
        usual, latest = (torch.stack([each[i] for each in found], 1) if found else none for i in (0, 1))
        return usual, latest

    def at(self, series: Tensor, period: Tensor, origin: Tensor) -> Forecast:
        """No observation after the `origin` is read."""
        latest, n_seasons = self.track.latest(series, origin), len(self.seasons)
        is_known, origin = latest > 0, self.track.periods[latest]
        horizon = (period - origin).clamp(min=1).double()
        state, then = States(*(part[latest] for part in self.states)), self.regressors[latest]
        patterns, last_patterns = self._patterns(series, period, origin)

        # The further ahead, the more the far average counts.
        shares = torch.stack([1 / horizon.sqrt(), 1 - 1 / horizon.sqrt()], 1)
        level, slope = (state.level * shares).sum(1), (state.slope * shares).sum(1)
        trend = slope * damped(horizon) + state.drift * (horizon - damped(horizon))
        coefficients = (state.coefficients * shares[..., None]).sum(1)
        base, value = level + trend, self.track.values[latest]
        others = [(torch.cat([value[:, None], state.rivals], 1) - level[:, None]), trend[:, None]]
        if n_seasons:
            base = base + ((patterns - then[:, :n_seasons]) * coefficients[:, :n_seasons]).sum(1)
            others += [patterns, last_patterns - patterns]

        deviation = state.deviation.where(is_known, 1.0)
        size = 1.0 if self.in_logs else state.rivals[:, 0].abs() + deviation + self.resolution
        # Only youth is told. A greater age would stand for the time, and the network would learn its shocks.
        facts = state.miss, (deviation / size).log(), state.age.clamp(max=YOUTH).log1p()
        return Forecast(
            is_known=is_known,
            horizon=horizon,
            base=base,
            unit=deviation * horizon**state.growth,
            coefficients=coefficients[:, n_seasons:],
            covariates=then[:, n_seasons:],
            differences=torch.cat(others, 1),
            facts=torch.stack(facts, 1),
        )


def _with_blank(array: np.ndarray) -> Tensor:
    """The first row stands for a series that has no observation, as it does in a `Track`."""
    return torch.from_numpy(np.concatenate([np.zeros_like(array[:1]), array]))
