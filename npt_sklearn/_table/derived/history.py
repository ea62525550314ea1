"""Each row's own series, as far as it was known before that row: as features, and as a baseline.

A regressor learns a label's distance from a classical forecast, in units of that series' usual miss. So
series of any size teach each other, and where there is nothing to learn, the answer is that forecast. A
labelled row gets an origin some periods back, so that training meets every horizon. Others get the latest.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..._encoding.columns import RawColumn
from ..._encoding.columns.quantity import Quantity
from ..._frozen import HASH_MIXER, LABEL_LIMITS
from ..._networks.rows import Rows, normal_numbers
from ..._saved import saved
from ..._series.detection import Calendar
from ..._series.forecaster import LOOKUP_ROWS, Forecast, Forecaster
from ..._series.track import SPAN, Season
from . import Batch, Derived, Draft
from .regressions import Covariates, LinearModel

NEW_SHARE = 0.04  # This share of the labelled rows get no history, so that the network learns new series too.
UNDATED = -SPAN // 4  # The period of an observation without a time, until it is put before all the others.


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


class _Followed(NamedTuple):
    names: Tensor  # The series' hashes, in order, and then the greatest integer.
    forecasters: list[Forecaster]  # There is one for each track.
    first: int
    last: int


@saved
@dataclass(frozen=True, eq=False)
class History(Derived):
    time_position: int
    time: Quantity
    time_number: int  # The time's place among the numbers, or -1. The network is not shown it.
    keys: tuple[int, ...]  # The positions of the columns that name a series.
    key_ids: tuple[int, ...]  # Their places among the IDs.
    key_level: int  # The place among the levels of a column that names a series alone, or -1. It is hidden.
    calendar: Calendar
    covariates: Covariates
    in_logs: tuple[bool, ...]  # For each track, which is a target or a class.
    is_baseline: bool  # Whether labels are measured from the forecast. A class cannot be.
    resolution: float  # The least size of a label, other than 0.
    observations: Observations
    new_series: LinearModel  # It stands in for the forecast where a series has no past.
    moments: Tensor  # (2, features): their mean, and the inverse of their deviation.

    @classmethod
    def fit(cls, draft: Draft) -> tuple["History | None", Draft]:
        timeline, features, rows = draft.timeline, draft.features, draft.rows
        if timeline.keys is None or timeline.position is None or timeline.calendar is None:
            return None, draft
        position, keys, sources = timeline.position, tuple(timeline.keys), features.sources
        relative = draft.schema.target.relative() if rows.offsets is None else None
        values = _tracked(draft.batches)
        in_logs = tuple(bool(relative and np.nanmin(track) > 0) for track in values.T)
        key_ids = tuple(_place(sources.ids, j) for j in keys)
        series, visible = _series_of(rows, key_ids).numpy(), draft.visible
        linked = np.log(values, out=values.copy(), where=np.array(in_logs))
        key_level = _place(sources.levels, keys[0]) if len(keys) == 1 else -1
        rows = _without_level(rows, key_level)
        new_series, guesses = LinearModel.cross_fit(rows, features, linked, series, visible)
        covariates = Covariates.choose(
            rows, features, linked, series, visible, {position, *keys}, all(in_logs)
        )
        none = Observations(series[:0], series[:0], values[:0], np.empty((0, len(covariates)), np.float32))
        history = cls(
            position,
            features.of_kind(Quantity)[position],
            _place(sources.numbers, position),
            keys,
            key_ids,
            key_level,
            timeline.calendar,
            covariates,
            in_logs,
            relative is not None,
            float(np.min(np.abs(values), initial=1.0, where=np.abs(values) > 0)),
            none,
            new_series,
            torch.empty(2, 0),
        )
        return history._in_training(draft.with_target(relative) if relative else draft, guesses)

    def refit(self, draft: Draft) -> tuple["History", Draft]:
        """What was observed before these rows begin is still their past."""
        periods = self.calendar.periods(self._times(draft.batches[:1]), SPAN // 4)
        return replace(self, observations=self.observations.before(int(periods.min())))._in_training(
            draft, None
        )

    def _in_training(self, draft: Draft, guesses: Tensor | None) -> tuple["History", Draft]:
        """A held-out row's origin is never before the end of the training rows, just as in a forecast."""
        history = self.observing(draft.rows, draft.batches)
        periods = self.calendar.periods(self._times(draft.batches), UNDATED)
        visible = torch.from_numpy(draft.visible)
        earliest = torch.where(visible, UNDATED, periods[visible].max()).minimum(periods - 1)
        rows, features = history._with_past(draft.rows, draft.batches, earliest, guesses)
        if not history.moments.numel():
            deviations = torch.from_numpy(
                np.nan_to_num(pd.DataFrame(features[visible].numpy()).std().to_numpy())
            )
            factors = (1 / deviations).where(deviations > 1e-6, 0).float()
            moments = torch.stack([features[visible].nanmean(0).nan_to_num(), factors])
            followed, history = history._followed, replace(history, moments=moments)
            vars(history)["_followed"] = followed
        rows = history._with_features(rows, features)
        return history, replace(
            draft, rows=rows, schema=replace(draft.schema, n_numbers=rows.numbers.shape[1])
        )

    def observing(self, rows: Rows, batches: list[Batch], keep: bool = True) -> "History":
        """The history with the labels of these plain rows. Without `keep`, the earlier ones go."""
        labelled = rows.labelled.numpy()
        periods = self.calendar.periods(self._times(batches), UNDATED)
        parts = self.series_of(rows), periods, _tracked(batches), self.covariates.of(rows)
        new = Observations(*(np.asarray(part)[labelled] for part in parts))
        return replace(self, observations=self.observations.joined(new) if keep else new)

    def apply(self, rows: Rows, batch: Batch) -> Rows:
        return self._with_features(*self._with_past(rows, [batch]))

    def at_times(self, rows: Rows, times: Tensor) -> Rows:
        """As `apply`, for rows without labels, in operations that an ONNX file can trace."""
        periods = self.calendar.periods(times, self._followed.last + 1)
        return self._with_features(*self._look_back(rows, periods, periods - 1, self.new_series.of(rows)))

    def _times(self, batches: list[Batch]) -> Tensor:
        times = [self.time.calendar_times(RawColumn.at(each.frame, self.time_position)) for each in batches]
        return torch.from_numpy(np.concatenate(times))

    @cached_property
    def _followed(self) -> _Followed:
        """Repeats of a period are averaged. Undated rows count, as the latest, only in a series without dates."""
        seen, dated = self.observations, self.observations.periods[self.observations.periods > UNDATED]
        first, last = (int(dated.min()) - 1, int(dated.max())) if len(dated) else (0, 0)
        names, series = np.unique(seen.series, return_inverse=True)
        table = pd.DataFrame(np.hstack([seen.values, seen.covariates]))
        has_dates = np.bincount(series, seen.periods > UNDATED)[series] > 0
        table = table.set_axis(pd.MultiIndex.from_arrays([series, np.where(has_dates, seen.periods, last)]))
        table = table[~has_dates | (seen.periods > UNDATED)].groupby(level=[0, 1]).mean()
        series, periods = (table.index.get_level_values(i).to_numpy(np.int64, copy=True) for i in (0, 1))
        tracks, covariates = np.split(table.to_numpy(), [len(self.in_logs)], 1)
        seasons, forecasters = [Season(*each) for each in self.calendar.seasons], []
        for values, in_logs in zip(tracks.T, self.in_logs, strict=True):
            if (
                in_logs
            ):  # A later label may not be above 0. It then counts as a hundredth of the last that was.
                positive = pd.Series(values).where(values > 0).groupby(series).ffill().fillna(self.resolution)
                values = np.log(np.where(values > 0, values, positive / 100))
            smoothers = Forecaster.smoothers(
                seasons, covariates.shape[1], in_logs, self.calendar.horizon, self.resolution
            )
            forecasters.append(Forecaster(series, periods, values, covariates, seasons, smoothers))
        return _Followed(torch.from_numpy(np.append(names, 2**63 - 1)), forecasters, first, last)

    def _with_past(
        self, rows: Rows, batches: list[Batch], earliest: Tensor | None = None, guesses: Tensor | None = None
    ) -> tuple[Rows, Tensor]:
        """The rows with their origins, baselines and labels; and their features, not yet scaled."""
        followed, labelled, times = self._followed, rows.labelled, self._times(batches)
        periods = self.calendar.periods(times, followed.last + 1).where(
            ~(labelled & times.isnan()), followed.first
        )
        # The draws follow from a row's series and period, so the order of the rows does not change them.
        hashes = self.series_of(rows)
        draws = pd.util.hash_array((hashes * HASH_MIXER + periods).numpy()) / 2.0**64
        back = torch.from_numpy(1 + draws * 2**16 % 1 * self.calendar.horizon).long().where(labelled, 1)
        track = followed.forecasters[0].track
        births = track.periods[track.first_from(self._numbered(hashes), torch.full_like(periods, -SPAN // 2))]
        origins = (periods - back).maximum(births).minimum(periods - 1)
        origins = origins if earliest is None else origins.maximum(earliest)
        is_new = labelled & torch.from_numpy(draws < NEW_SHARE * bool(self.keys))
        guesses = self.new_series.of(rows) if guesses is None else guesses
        blocks = (slice(start, start + LOOKUP_ROWS) for start in range(0, len(rows), LOOKUP_ROWS))
        parts = [self._look_back(rows[i], periods[i], origins[i], guesses[i], is_new[i]) for i in blocks]
        rows, features = Rows.join([part[0] for part in parts]), torch.cat([part[1] for part in parts])
        if self.is_baseline and labelled.any():
            centre, scale = self._line(rows)
            limits = torch.tensor([LABEL_LIMITS[in_logs] for in_logs in self.in_logs])
            labels = ((torch.from_numpy(_tracked(batches)) - centre) / scale).clamp(-limits, limits)
            rows = replace(rows, labels=batches[0].target.rebased(rows.labels, centre, scale, labels).float())
        return rows, features

    def series_of(self, rows: Rows) -> Tensor:
        return _series_of(rows, self.key_ids)

    def past_of(self, series: int) -> tuple[np.ndarray, np.ndarray]:
        """The times and the values of one series' dated observations, oldest first."""
        seen = self.observations
        own = np.flatnonzero((seen.series == series) & (seen.periods > UNDATED))
        own = own[np.argsort(seen.periods[own], kind="stable")]
        return self.calendar.start + self.calendar.step * seen.periods[own], seen.values[own]

    def knows(self, rows: Rows) -> Tensor:
        """Whether each row's series has any observation."""
        return self._numbered(self.series_of(rows)) < len(self._followed.names) - 1

    def _numbered(self, hashes: Tensor) -> Tensor:
        """Each series' number. A new one gets a number that has no observations."""
        names = self._followed.names
        places = torch.searchsorted(names, hashes)
        return places.where(names[places] == hashes, len(names) - 1)

    def _look_back(
        self, rows: Rows, periods: Tensor, origins: Tensor, guesses: Tensor, is_new: Tensor | None = None
    ) -> tuple[Rows, Tensor]:
        series = self._numbered(self.series_of(rows))
        series = series if is_new is None else series.masked_fill(is_new, len(self._followed.names) - 1)
        forecasts = [forecaster.at(series, periods, origins) for forecaster in self._followed.forecasters]
        is_known, horizon = forecasts[0].is_known[:, None], forecasts[0].horizon
        features = [horizon.clamp(max=self.calendar.horizon).sqrt()[:, None].float()]
        features += [self._features_of(each) for each in forecasts]
        features += [(self.covariates.of(rows) - forecasts[0].covariates).float()] * bool(
            len(self.covariates)
        )
        rows = replace(rows, dates=torch.stack([periods, origins], 1))
        if self.is_baseline:
            baselines = []
            for track, each in enumerate(forecasts):
                base = each.base.where(each.is_known, guesses[:, track])
                unit = each.unit.where(each.is_known, self.new_series.deviations[track])
                parts = [base[:, None], unit[:, None]]
                parts += [each.coefficients * is_known, each.covariates] * bool(len(self.covariates))
                baselines.append(torch.cat(parts, 1))
            rows = replace(rows, baseline=torch.stack(baselines, 1))
        return rows, torch.cat(features, 1).where(is_known, math.nan)

    def _features_of(self, forecast: Forecast) -> Tensor:
        if self.is_baseline:
            return torch.cat(
                [(forecast.differences / forecast.unit[:, None]).float().asinh(), forecast.facts.float()], 1
            )
        return torch.cat([forecast.base[:, None], forecast.differences, forecast.facts], 1).float()

    def _with_features(self, rows: Rows, features: Tensor) -> Rows:
        """The time itself is hidden, since a future row's lies beyond all that the network has learnt."""
        added = normal_numbers(((features - self.moments[0]) * self.moments[1]).clamp(-6, 6))
        is_time = torch.arange(rows.numbers.shape[1])[:, None] == self.time_number
        numbers = torch.cat([rows.numbers.masked_fill(is_time, 0), added], 1)
        return _without_level(replace(rows, numbers=numbers), self.key_level)

    @property
    def sources(self) -> np.ndarray:
        """The column that each feature is credited to. Those of the series' past go to its first column."""
        own = np.full(self.moments.shape[1] - 1 - len(self.covariates), (*self.keys, self.time_position)[0])
        return np.concatenate([[self.time_position], own, self.covariates.positions]).astype(int)

    def put_back(self, answers: Tensor, rows: Rows) -> Tensor:
        if not self.is_baseline:
            return answers
        centre, scale = self._line(rows)
        return answers.double() * scale + centre

    def _line(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each row's baseline and unit, (rows, targets), in the units of the labels."""
        assert rows.baseline is not None
        base, unit, n_covariates = rows.baseline[..., 0], rows.baseline[..., 1], len(self.covariates)
        if n_covariates:
            coefficients, then = rows.baseline[..., 2:].split(n_covariates, -1)
            base = base + (coefficients * (self.covariates.of(rows)[:, None] - then).nan_to_num()).sum(-1)
        in_logs, size = torch.tensor(self.in_logs, device=base.device), base.clamp(-600, 600).exp()
        return size.where(in_logs, base), (size * unit).where(in_logs, unit)


def _tracked(batches: list[Batch]) -> np.ndarray:
    """The values to follow in time, (rows, tracks). They are NaN for rows without labels."""
    known = [None if each.y is None else each.target.tracked(each.y) for each in batches]
    width = next(each.shape[1] for each in known if each is not None)
    blanks = (np.full((len(each.frame), width), np.nan) for each in batches)
    return np.concatenate(
        [blank if each is None else each for each, blank in zip(known, blanks, strict=True)]
    )


def _series_of(rows: Rows, key_ids: tuple[int, ...]) -> Tensor:
    """A hash of each row's series."""
    hashes = rows.levels.new_zeros(rows.levels.shape[0])
    for slot in key_ids:
        hashes = hashes * HASH_MIXER + rows.tensors["ids"][:, slot]
    return hashes


def _without_level(rows: Rows, slot: int) -> Rows:
    return (
        rows if slot < 0 else replace(rows, levels=rows.levels * (torch.arange(rows.levels.shape[1]) != slot))
    )


def _place(sources: np.ndarray, position: int) -> int:
    return sources.tolist().index(position) if position in sources else -1
