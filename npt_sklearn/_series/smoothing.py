"""Exponential smoothing with regressors, for every series at every origin, over a small grid of rates.

A smoother is a linear filter. So it runs over the values and over each regressor alike, and a regression of
the values' misses on the regressors' misses gives their coefficients. The smoothers are averaged twice: by
how well each has done one period ahead, and by how well further on. Nothing is used before it was observed.
"""

from typing import Any, NamedTuple

import numpy as np

from .._frozen import (
    CLEAR_DRIFT,
    DAMPING,
    LEVEL_RATES,
    LINE_PENALTY,
    LINE_RATES,
    MISS_LIMIT,
    POOLED_OBSERVATIONS,
    SHARPNESS,
    SLOPE_RATES,
    YOUTH,
)
from .._progress import progress

_DAMPED_RATES = [(a, a * b) for a in LEVEL_RATES for b in SLOPE_RATES]
_LEVEL_RATE, _SLOPE_RATE = np.array([*_DAMPED_RATES, *LINE_RATES]).T
_IS_LINE = np.arange(len(_LEVEL_RATE)) >= len(_DAMPED_RATES)  # A line is a smoother whose slope never fades.
_RIVALS = slice(0, len(_DAMPED_RATES), 2 * len(SLOPE_RATES))


class States(NamedTuple):
    """What a series had shown after each observation. An axis of 2 has the near average and the far one."""

    level: Any  # (observations, 2), at that observation's own regressors.
    slope: Any  # (observations, 2)
    coefficients: Any  # (observations, 2, regressors)
    rivals: Any  # (observations, 3): the levels of a slow, a middling and a fast smoother.
    drift: Any  # The steady slope, which takes over as the latest one dies away.
    deviation: Any  # That of a miss one period ahead.
    growth: Any  # The power of the horizon with which the deviation grows.
    miss: Any  # The latest miss, in deviations.
    age: Any  # The number of observations.

    @classmethod
    def zeros(cls, n_observations: int, n_regressors: int) -> "States":
        shapes = [(2,), (2,), (2, n_regressors), (3,), (), (), (), (), ()]
        return cls._make(np.zeros((n_observations, *shape)) for shape in shapes)


class Memory(NamedTuple):
    """What the smoothers remember of some series. The columns are the value, and then the regressors."""

    level: np.ndarray  # (series, smoothers, columns), as are the next four.
    slope: np.ndarray
    anchor_level: np.ndarray  # The anchor is an earlier origin, from which the far misses are measured.
    anchor_slope: np.ndarray
    first_level: np.ndarray  # It is from the end of the series' youth, and the drift is measured from it.
    contrast: np.ndarray  # 1 for the value, and minus each regressor's coefficient.
    products: np.ndarray  # (series, smoothers, columns, columns): the sums of the products of the misses.
    misfit: np.ndarray  # (series, 2, smoothers): the mean square of the near and of the far misses.
    weights: np.ndarray  # (series, smoothers): those of the near average.
    age: np.ndarray  # (series,), as are the rest.
    n_zeros: np.ndarray
    period: np.ndarray
    anchor_period: np.ndarray
    first_period: np.ndarray
    distance: np.ndarray  # The mean horizon of the far misses.
    size: np.ndarray  # The mean size of the values.
    variance: np.ndarray
    deviation: np.ndarray

    @classmethod
    def empty(cls, n_series: int, prior: np.ndarray) -> "Memory":
        shape, width = (n_series, len(_LEVEL_RATE)), 1 + len(prior)
        contrast = np.tile(np.r_[1, -prior], (*shape, 1))
        products = np.zeros((*shape, width, width))
        misfit = np.zeros((n_series, 2, len(_LEVEL_RATE)))
        weights = np.full(shape, 1 / len(_LEVEL_RATE))
        lines, scalars = np.zeros((5, *shape, width)), np.zeros((9, n_series))
        return cls._make([*lines, contrast, products, misfit, weights, *scalars])


def damped(periods: Any) -> Any:
    """How many periods' worth of a slope add up over so many."""
    return DAMPING * (1 - DAMPING**periods) / (1 - DAMPING)


def _reach(periods: np.ndarray) -> np.ndarray:
    """As `damped`, for each series and smoother: (series, smoothers, 1)."""
    return np.where(_IS_LINE, periods[:, None], damped(periods)[:, None])[..., None]


def _rates(age: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """While a series is young, a level is its plain mean, and a line is that of least squares."""
    n_pairs = age * (age + 1) / 2
    level_rate = np.maximum(_LEVEL_RATE, np.where(_IS_LINE, (2 * age - 1) / n_pairs, 1 / age))
    return level_rate, np.maximum(_SLOPE_RATE, _IS_LINE * 3 / n_pairs)


class Smoothers(NamedTuple):
    prior: np.ndarray  # (regressors,): their coefficients before there is evidence. Only a season's is not 0.
    in_logs: bool
    memory: int
    horizon: int
    resolution: float  # The least size that a series is taken to have.

    def run(self, series: np.ndarray, periods: np.ndarray, columns: np.ndarray) -> States:
        """`columns` is (observations, 1 + regressors). All the series of a period take one step together."""
        memory = Memory.empty(series.max() + 1, self.prior)
        states = States.zeros(len(columns), len(self.prior))
        order, usual_variance = np.argsort(periods, kind="stable"), 0.01
        steps = np.split(order, np.flatnonzero(np.diff(periods[order])) + 1)
        for step, index in enumerate(progress(steps, "Following the series")):
            own, now = series[index], columns[index][:, None]
            some, miss = self._observe(Memory(*(part[own] for part in memory)), periods[index], now)
            some, usual_variance = self._with_deviation(some, usual_variance)
            if len(self.prior) and (step < 32 or step % 4 == 0):  # Later on, the coefficients change slowly.
                some.contrast[..., 1:] = -self._coefficients(some)
            some, found = self._averaged(some, now, miss)
            for whole, part in zip(memory, some, strict=True):
                whole[own] = part
            for whole, part in zip(states, found, strict=True):
                whole[index] = part
        return states

    def _observe(self, old: Memory, period: np.ndarray, now: np.ndarray) -> tuple[Memory, np.ndarray]:
        """The memory after one more observation of each series, and how far the near average missed it."""
        age, is_known = old.age + 1, old.age[:, None] > 0
        gap, distance = (np.where(old.age > 0, period - then, 1) for then in (old.period, old.anchor_period))
        expected = old.level + old.slope * _reach(gap)
        anchored = old.anchor_level + old.anchor_slope * _reach(distance)
        misses = now - expected
        near, far = ((each * old.contrast).sum(2) * is_known for each in (misses, now - anchored))
        # Where most values are 0, one that is not is no outlier, however large its miss.
        active_share = 1 - old.n_zeros / np.maximum(old.age, 1)
        limit = MISS_LIMIT * old.deviation * np.sqrt(gap) / np.maximum(active_share, 1e-12)
        limit = np.where(age > 4, limit, np.inf)[:, None]
        misses[..., 0] += near.clip(-limit, limit) - near
        near = near.clip(-limit, limit)

        level_rate, slope_rate = _rates(age[:, None])
        level = expected + level_rate[..., None] * misses
        misses *= is_known[..., None]
        kept = np.where(_IS_LINE, 1, DAMPING ** gap[:, None])
        slope = old.slope * kept[..., None] + (slope_rate / gap[:, None])[..., None] * misses
        moves = (distance >= np.minimum(self.horizon, age / 3)) | (age == 1)
        share, miss = 1 / np.clip(old.age, 1, self.memory), (near * old.weights).sum(1)
        new = old._replace(
            level=level,
            slope=slope,
            anchor_level=np.where(moves[:, None, None], level, old.anchor_level),
            anchor_slope=np.where(moves[:, None, None], slope, old.anchor_slope),
            products=old.products * (1 - 1 / (3 * self.memory)) + misses[..., None] * misses[..., None, :],
            first_level=np.where(age[:, None, None] <= YOUTH, level, old.first_level),
            first_period=np.where(age <= YOUTH, period, old.first_period),
            misfit=old.misfit + (np.stack([near, far], 1) ** 2 - old.misfit) * share[:, None, None],
            age=age,
            n_zeros=old.n_zeros + (now[:, 0, 0] == 0),
            period=period,
            anchor_period=np.where(moves, period, old.anchor_period),
            distance=old.distance + (distance - old.distance) * share,
            size=old.size + (np.abs(now[:, 0, 0]) - old.size) / np.minimum(age, self.memory),
            variance=old.variance + (miss**2 - old.variance) / np.clip(old.age, 1, 30),
        )
        return new, miss

    def _with_deviation(self, some: Memory, usual_variance: float) -> tuple[Memory, float]:
        """A young series is taken to vary as the others do, relative to its size."""
        size = np.ones_like(some.size) if self.in_logs else some.size + self.resolution
        if (varies := some.variance > 0).any():
            usual_variance = float(np.median(some.variance[varies] / size[varies] ** 2))
        own, borrowed = np.minimum(some.age - 1, 30), 4 / np.maximum(some.age - 1, 1)
        variance = (own * some.variance + borrowed * usual_variance * size**2) / (own + borrowed)
        return some._replace(deviation=np.sqrt(variance) + 1e-9 * size), usual_variance

    def _coefficients(self, some: Memory) -> np.ndarray:
        """A ridge regression for each series and smoother, which borrows from the other series."""
        count = np.clip(some.age - 1, 1, 3 * self.memory)[:, None, None, None]
        covariances, floor = some.products / count, 1e-12 * some.deviation[:, None, None]

        def deviations() -> np.ndarray:
            return np.sqrt(np.einsum("sgii->sgi", covariances)) + floor

        # In logs, the series share their coefficients. Otherwise they share their correlations.
        if (varies := some.variance > 0).sum() > 1:
            units = deviations()[..., :1] if self.in_logs else deviations()
            units = units[..., None] * units[..., None, :]
            pooled = (covariances[varies] / units[varies]).mean(0) * units
            covariances += (pooled - covariances) * POOLED_OBSERVATIONS / (count + POOLED_OBSERVATIONS)
            count = count + POOLED_OBSERVATIONS
        units = deviations()
        system = count * covariances / units[..., None] / units[..., None, :]
        sizes = units[..., 1:] / units[..., :1]
        ridge = np.where(self.prior > 0, np.maximum(3 / np.maximum(sizes, 1e-3) ** 2, 0.1), 2.0)
        sides = system[..., 1:, 0] + ridge * self.prior * sizes
        system = system[..., 1:, 1:] + ridge[..., None] * np.eye(len(self.prior))
        return np.where(sizes > 1e-9, np.linalg.solve(system, sides[..., None])[..., 0] / sizes, self.prior)

    def _averaged(self, some: Memory, now: np.ndarray, miss: np.ndarray) -> tuple[Memory, States]:
        misfit = np.log(np.sqrt(some.misfit) + 1e-12 * some.deviation[:, None, None])
        best = misfit.min(2, keepdims=True)
        excess = misfit - best
        growth = (best[:, 1, 0] - best[:, 0, 0]) / np.log(np.maximum(some.distance, 1.5))
        count = np.minimum(some.age - 1, self.memory)
        if (varies := some.variance > 0).sum() > 1:
            borrowed = POOLED_OBSERVATIONS / (count + POOLED_OBSERVATIONS)
            excess += (excess[varies].clip(max=1).mean(0) - excess) * borrowed[:, None, None]
            growth += (growth[varies].mean() - growth) * np.sqrt(borrowed)
            count = count + POOLED_OBSERVATIONS
        # A smoother with a slope must be a little better to get the same weight, and a line more so.
        handicap = (_SLOPE_RATE > 0) + LINE_PENALTY * _IS_LINE
        penalties = SHARPNESS * np.minimum(count / 20, 1)[:, None, None] * excess + handicap
        weights = np.exp(penalties.min(2, keepdims=True) - penalties)
        weights /= weights.sum(2, keepdims=True)

        levels = some.level[..., 0] + ((some.level - now) * some.contrast)[..., 1:].sum(2)
        slopes = (some.slope * some.contrast).sum(2)
        level, slope = ((weights * x[:, None]).sum(2) for x in (levels, slopes))
        coefficients, rivals = -weights @ some.contrast[..., 1:], levels[:, _RIVALS]
        growth = (growth + (0.3 - growth) * 10 / (count + 10)).clip(0.05, 0.8)
        miss = miss / some.deviation
        steady = _steady_drift(some, weights[:, 1], growth)
        drift = (weights[:, 1] * np.where(_IS_LINE, slopes, steady[:, None])).sum(1)
        found = States(level, slope, coefficients, rivals, drift, some.deviation, growth, miss, some.age)
        return some._replace(weights=weights[:, 0]), found


def _steady_drift(some: Memory, weights: np.ndarray, growth: np.ndarray) -> np.ndarray:
    """The mean slope over each series' life. It counts only as far as chance cannot explain it."""
    rise = (weights * ((some.level - some.first_level) * some.contrast).sum(2)).sum(1)
    span = np.maximum(some.period - some.first_period, 1)
    by_chance = CLEAR_DRIFT * some.deviation * span**growth
    return rise / span * (1 - 1 / (1 + (rise / by_chance) ** 4))
