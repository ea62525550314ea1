"""Each row's own series, as far as it was known before that row: as features, and as a baseline.

A regressor learns a label's distance from a classical forecast, in units of that series' usual miss. So
series of any size teach each other, and where there is nothing to learn, the answer is that forecast. A
labelled row gets an origin some periods back, so that training meets every horizon. Others get the latest.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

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
from ..._series.forecaster import LOOKUP_ROWS, Forecast
from ..._series.observations import UNDATED, Followed, Observations
from ..._series.scale import grows_by_factors, usual_lean
from ..._series.track import SPAN
from ..._warnings import warn
from . import Batch, Derived, Draft
from .regressions import Covariates, LinearModel

NEW_SHARE = 0.04  # This share of the labelled rows get no history, so that the network learns new series too.
WILD_DISTANCE = 30.0  # No label counts as further than this many units from its forecast.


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
    lean: Tensor  # (tracks,): the baseline lies this many units from the forecast.
    moments: Tensor  # (2, features): their mean, and the inverse of their deviation.

    @classmethod
    def fit(cls, draft: Draft) -> tuple["History | None", Draft]:
        timeline, features = draft.timeline, draft.features
        if timeline.keys is None or timeline.position is None or timeline.calendar is None:
            return None, draft
        position, keys, sources = timeline.position, tuple(timeline.keys), features.sources
        key_ids = tuple(_place(sources.ids, j) for j in keys)
        key_level = _place(sources.levels, keys[0]) if len(keys) == 1 else -1
        rows, visible = _without_level(draft.rows, key_level), draft.visible
        series, values = _series_of(rows, key_ids).numpy(), _tracked(draft.batches)

        relative = draft.schema.target.relative() if rows.offsets is None else None
        in_logs = tuple(bool(relative) and grows_by_factors(track, series, visible) for track in values.T)
        linked = np.log(values, out=values.copy(), where=np.array(in_logs))
        new_series, guesses = LinearModel.cross_fit(rows, features, linked, series, visible)
        barred = {position, *keys}
        covariates = Covariates.choose(rows, features, linked, series, visible, barred, all(in_logs))
        none = Observations(series[:0], series[:0], values[:0], np.empty((0, len(covariates)), np.float32))
        history = cls(
            time_position=position,
            time=features.of_kind(Quantity)[position],
            time_number=_place(sources.numbers, position),
            keys=keys,
            key_ids=key_ids,
            key_level=key_level,
            calendar=timeline.calendar,
            covariates=covariates,
            in_logs=in_logs,
            is_baseline=relative is not None,
            resolution=float(np.min(np.abs(values), initial=1.0, where=np.abs(values) > 0)),
            observations=none,
            new_series=new_series,
            lean=torch.zeros(len(in_logs)),
            moments=torch.empty(2, 0),
        )
        return history._in_training(draft.with_target(relative) if relative else draft, guesses)

    def refit(self, draft: Draft) -> tuple["History", Draft]:
        """What was observed before these rows begin is still their past."""
        periods = self.calendar.periods(self._times(draft.batches[:1]), SPAN // 4)
        earlier = replace(self, observations=self.observations.before(int(periods.min())))
        return earlier._in_training(draft, None)

    def _in_training(self, draft: Draft, guesses: Tensor | None) -> tuple["History", Draft]:
        """A held-out row's origin is never before the end of the training rows, just as in a forecast."""
        history = self.observing(draft.rows, draft.batches)
        periods = self.calendar.periods(self._times(draft.batches), UNDATED)
        visible = torch.from_numpy(draft.visible)
        earliest = torch.where(visible, UNDATED, periods[visible].max()).minimum(periods - 1)
        rows, features = history._with_past(draft.rows, draft.batches, earliest, guesses)
        if not history.moments.numel():
            has_past = visible & ~features[:, 0].isnan()
            lean = (
                history._lean_of(rows, draft, has_past) if self.is_baseline and has_past.any() else self.lean
            )
            followed = history._followed
            history = replace(history, lean=lean, moments=_moments(features[visible]))
            vars(history)["_followed"] = followed  # It is slow to work out, and has not changed.
        rows = history._with_features(history._with_distances(rows, draft.batches), features)
        schema = replace(draft.schema, n_numbers=rows.numbers.shape[1])
        return history, replace(draft, rows=rows, schema=schema)

    def _lean_of(self, rows: Rows, draft: Draft, some: Tensor) -> Tensor:
        target = draft.schema.target
        centre, scale = self._line(rows)
        distances = (torch.from_numpy(_tracked(draft.batches)) - centre) / scale
        distances = distances.clamp(-WILD_DISTANCE, WILD_DISTANCE)
        labels = target.rebased(rows.labels, centre, scale, distances)
        in_logs = ((distances * scale / centre).log1p() * centre / scale).clamp(min=-WILD_DISTANCE)
        misses, labels = in_logs.where(torch.tensor(self.in_logs), distances)[some], labels[some]
        parts = (each.numpy() for each in (misses, scale[some, 0], self.series_of(rows)[some]))
        lean = usual_lean(lambda era, weights: target.best_constant(labels[era], weights), *parts)
        return torch.from_numpy(lean)

    def observing(self, rows: Rows, batches: list[Batch], keep: bool = True) -> "History":
        """The history with the labels of these plain rows. Without `keep`, the earlier ones go."""
        labelled = rows.labelled.numpy()
        periods = self.calendar.periods(self._times(batches), UNDATED)
        parts = self.series_of(rows), periods, _tracked(batches), self.covariates.of(rows)
        new = Observations(*(np.asarray(part)[labelled] for part in parts))
        if (new.values[:, np.array(self.in_logs)] < 0).any():
            warn("y has values below 0, and a model of positive series cannot forecast such. Fit it afresh.")
        return replace(self, observations=self.observations.joined(new) if keep else new)

    def apply(self, rows: Rows, batch: Batch) -> Rows:
        rows, features = self._with_past(rows, [batch])
        return self._with_features(self._with_distances(rows, [batch]), features)

    def at_times(self, rows: Rows, times: Tensor) -> Rows:
        """As `apply`, for rows without labels, in operations that an ONNX file can trace."""
        periods = self.calendar.periods(times, self._followed.last + 1)
        return self._with_features(*self._look_back(rows, periods, periods - 1, self.new_series.of(rows)))

    def _times(self, batches: list[Batch]) -> Tensor:
        times = [self.time.calendar_times(RawColumn.at(each.frame, self.time_position)) for each in batches]
        return torch.from_numpy(np.concatenate(times))

    @cached_property
    def _followed(self) -> Followed:
        return self.observations.follow(self.calendar, self.in_logs, self.resolution)

    def _with_past(
        self, rows: Rows, batches: list[Batch], earliest: Tensor | None = None, guesses: Tensor | None = None
    ) -> tuple[Rows, Tensor]:
        """The rows with their origins and baselines; and their features, not yet scaled."""
        followed, labelled, times = self._followed, rows.labelled, self._times(batches)
        periods = self.calendar.periods(times, followed.last + 1)
        periods = periods.masked_fill(labelled & times.isnan(), followed.first)
        # The draws follow from a row's series and period, so the order of the rows does not change them.
        hashes = self.series_of(rows)
        draws = pd.util.hash_array((hashes * HASH_MIXER + periods).numpy()) / 2.0**64
        back = torch.from_numpy(1 + draws * 2**16 % 1 * self.calendar.horizon).long().where(labelled, 1)
        origins = (periods - back).maximum(followed.births(hashes)).minimum(periods - 1)
        origins = origins if earliest is None else origins.maximum(earliest)
        is_new = labelled & torch.from_numpy(draws < NEW_SHARE * bool(self.keys))
        guesses = self.new_series.of(rows) if guesses is None else guesses
        blocks = (slice(start, start + LOOKUP_ROWS) for start in range(0, len(rows), LOOKUP_ROWS))
        parts = [self._look_back(rows[i], periods[i], origins[i], guesses[i], is_new[i]) for i in blocks]
        return Rows.join([part[0] for part in parts]), torch.cat([part[1] for part in parts])

    def _with_distances(self, rows: Rows, batches: list[Batch]) -> Rows:
        """The rows, with their labels measured from their baselines."""
        if not (self.is_baseline and rows.labelled.any()):
            return rows
        centre, scale = self._line(rows)
        limits = torch.tensor([LABEL_LIMITS[in_logs] for in_logs in self.in_logs])
        distances = ((torch.from_numpy(_tracked(batches)) - centre) / scale).clamp(-limits, limits)
        return replace(rows, labels=batches[0].target.rebased(rows.labels, centre, scale, distances).float())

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
        return self._followed.numbered(self.series_of(rows)) < self._followed.new_series

    def _look_back(
        self, rows: Rows, periods: Tensor, origins: Tensor, guesses: Tensor, is_new: Tensor | None = None
    ) -> tuple[Rows, Tensor]:
        series = self._followed.numbered(self.series_of(rows))
        series = series if is_new is None else series.masked_fill(is_new, self._followed.new_series)
        forecasts = [forecaster.at(series, periods, origins) for forecaster in self._followed.forecasters]
        is_known, horizon = forecasts[0].is_known[:, None], forecasts[0].horizon
        features = [horizon.clamp(max=self.calendar.horizon).sqrt()[:, None].float()]
        features += [self._features_of(each) for each in forecasts]
        if len(self.covariates):
            features.append((self.covariates.of(rows) - forecasts[0].covariates).float())
        rows = replace(rows, dates=torch.stack([periods, origins], 1))
        if self.is_baseline:
            baselines = []
            for track, each in enumerate(forecasts):
                base = each.base.where(each.is_known, guesses[:, track])
                unit = each.unit.where(each.is_known, self.new_series.deviations[track])
                parts = [base[:, None], unit[:, None]]
                if len(self.covariates):
                    parts += [each.coefficients * is_known, each.covariates]
                baselines.append(torch.cat(parts, 1))
            rows = replace(rows, baseline=torch.stack(baselines, 1))
        return rows, torch.cat(features, 1).where(is_known, math.nan)

    def _features_of(self, forecast: Forecast) -> Tensor:
        if self.is_baseline:
            differences = (forecast.differences / forecast.unit[:, None]).float().asinh()
            return torch.cat([differences, forecast.facts.float()], 1)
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
        scale = (size * unit).where(in_logs, unit)
        return size.where(in_logs, base) + self.lean.to(scale) * scale, scale


def _moments(features: Tensor) -> Tensor:
    deviations = torch.from_numpy(np.nan_to_num(pd.DataFrame(features.numpy()).std().to_numpy()))
    factors = (1 / deviations).where(deviations > 1e-6, 0).float()
    return torch.stack([features.nanmean(0).nan_to_num(), factors])


def _tracked(batches: list[Batch]) -> np.ndarray:
    """The values to follow in time, (rows, tracks). They are NaN for rows without labels."""
    known = [None if each.y is None else each.target.tracked(each.y) for each in batches]
    width = next(each.shape[1] for each in known if each is not None)
    blanks = (np.full((len(each.frame), width), np.nan) for each in batches)
    filled = [blank if each is None else each for each, blank in zip(known, blanks, strict=True)]
    return np.concatenate(filled)


def _series_of(rows: Rows, key_ids: tuple[int, ...]) -> Tensor:
    """A hash of each row's series."""
    hashes = rows.levels.new_zeros(rows.levels.shape[0])
    for slot in key_ids:
        hashes = hashes * HASH_MIXER + rows.tensors["ids"][:, slot]
    return hashes


def _without_level(rows: Rows, slot: int) -> Rows:
    if slot < 0:
        return rows
    return replace(rows, levels=rows.levels * (torch.arange(rows.levels.shape[1]) != slot))


def _place(sources: np.ndarray, position: int) -> int:
    return sources.tolist().index(position) if position in sources else -1
