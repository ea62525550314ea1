"""Three views of each number: its z-score, a robust value and its rank."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._progress import progress
from .._saved import saved

MAX_RANK_KNOTS = 2_000
DENSE_CELLS = 2**21  # the most numbers that are worked on at once in float64


def binary_exponent(values: np.ndarray) -> int:
    """Dividing by 2 to this power is exact, and then no sum or square of the values over- or underflows."""
    return int(np.frexp(np.abs(values).max())[1])


@saved
@dataclass(frozen=True, eq=False)
class NumberScaler:
    """The statistics of all numbers, stacked. Each is in units of 2 ** exponent."""

    exponents: np.ndarray  # (numbers,)
    moments: np.ndarray  # (numbers, 4): mean, standard deviation, median, interquartile range
    ends: np.ndarray  # (numbers,): where each number's knots end
    knots: np.ndarray  # (2, all knots): increasing values, and their mid-ranks
    margin: float = 3.0  # standard deviations beyond the training range, at which a z-score stops growing

    def __post_init__(self) -> None:
        n_knots, n_numbers = np.diff(self.ends, prepend=0), len(self.exponents)
        are_whole = self.exponents.dtype.kind == self.ends.dtype.kind == "i"
        shapes_agree = self.moments.shape == (n_numbers, 4) and self.knots.shape == (2, n_knots.sum())
        if not (are_whole and shapes_agree and (n_knots > 0).all()):
            raise ValueError("The saved statistics of the numbers are not valid.")

    @classmethod
    def fit(cls, values: np.ndarray) -> "NumberScaler":
        """`values` is (numbers, rows), with NaN for gaps."""
        exponents, moments, knots = [], [], []
        for column in progress(values, "Scaling numbers"):
            seen = np.sort(column[~np.isnan(column)])  # sorted, so that sums do not depend on the row order
            seen = seen if len(seen) else np.zeros(1)  # one place of a vector may always be empty
            exponents.append(binary_exponent(seen))
            seen = np.ldexp(seen, -exponents[-1])
            knots.append(_knots(seen))
            moments.append(_moments(seen, knots[-1][0]))
        return cls(
            np.array(exponents, dtype=np.int32),
            np.array(moments, dtype=np.float64).reshape(-1, 4),
            np.cumsum([part.shape[1] for part in knots], dtype=np.int64),
            np.concatenate([np.empty((2, 0)), *knots], axis=1),
        )

    def widened(self, number: int, values: np.ndarray) -> "NumberScaler":
        """Stretch one number's range and ranks over these values too. Its z-scores do not change."""
        knots = np.split(self.knots, self.ends[:-1], 1)
        new = np.ldexp(values[~np.isnan(values)], -self.exponents[number])
        knots[number] = _knots(np.union1d(knots[number][0], new))
        ends = np.cumsum([part.shape[1] for part in knots], dtype=np.int64)
        return replace(self, ends=ends, knots=np.concatenate(knots, 1))

    def transform(self, values: np.ndarray) -> np.ndarray:
        """(numbers, rows) -> float32 (rows, numbers, 3)."""
        n_numbers, n_rows = values.shape
        out = np.empty((n_rows, n_numbers, 3), dtype=np.float32)
        block = max(1, DENSE_CELLS // max(1, n_numbers))
        with np.errstate(over="ignore", under="ignore"):  # what overflows is far out, and is clipped
            for start in progress(range(0, n_rows, block), "Encoding"):
                for channel, view in enumerate(self._views(values[:, start : start + block])):
                    out[start : start + block, :, channel] = view.T
        return out

    def _views(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x = np.ldexp(values, -self.exponents[:, None])
        mean, sd, median, iqr = self.moments.T[:, :, None]
        starts, (points, ranks) = np.append(0, self.ends)[:-1], self.knots
        low, high = points[starts, None] - self.margin * sd, points[self.ends - 1, None] + self.margin * sd
        score = ((x - mean) / sd).clip((low - mean) / sd, (high - mean) / sd)
        z = ((x - median) / iqr).clip(-1e9, 1e9)
        rank = np.empty_like(x)
        for j, (start, end) in enumerate(zip(starts.tolist(), self.ends.tolist(), strict=True)):
            rank[j] = np.interp(x[j], points[start:end], ranks[start:end])
        rank[np.isnan(x)] = np.nan  # np.interp loses NaN when there is a single knot
        return score, z / np.sqrt(1 + (z / 3) ** 2), rank.clip(-0.5, 0.5)

    def to_onnx(self, graph: Any, values: str) -> str:
        """As `transform`, from (rows, numbers)."""
        x, (mean, sd, median, iqr) = graph.ldexp(values, -self.exponents), self.moments.T
        firsts, lasts, (points, ranks) = np.append(0, self.ends)[:-1], self.ends - 1, self.knots
        low, high = points[firsts] - self.margin * sd, points[lasts] + self.margin * sd
        score = graph.Div(graph.Sub(graph.clip(x, low, high), mean), sd)
        z = graph.Clip(graph.Div(graph.Sub(x, median), iqr), -1e9, 1e9)
        robust = graph.Div(z, graph.Sqrt(graph.Add(graph.Div(graph.Mul(z, z), 9.0), 1.0)))

        # Bisection finds the last knot that is not above the value.
        inside = graph.clip(x, points[firsts], points[lasts])
        knots, knot = graph.constant(points), firsts[None]
        for bit in reversed(range(int((lasts - firsts).max()).bit_length())):
            further = graph.Min(graph.Add(knot, 2**bit), lasts)
            knot = graph.Where(graph.Less(inside, graph.Gather(knots, further)), knot, further)
        widths = np.where(np.isin(np.arange(len(points)), lasts), 1, np.diff(points, append=0))
        share = graph.Div(graph.Sub(inside, graph.Gather(knots, knot)), graph.Gather(widths, knot))
        rise = graph.Gather(np.diff(ranks, append=0), knot)
        rank = graph.Add(graph.Gather(ranks, knot), graph.Mul(share, rise))

        views = graph.Concat(*(graph.Unsqueeze(view, [2]) for view in (score, robust, rank)), axis=2)
        return graph.cast(graph.Where(graph.Unsqueeze(graph.IsNaN(x), [2]), np.nan, views), np.float32)

    def invert(self, scores: np.ndarray) -> np.ndarray:
        """z-scores (rows, numbers) -> their original units, kept below overflow."""
        (mean, sd), largest = self.moments.T[:2], np.nextafter(1, 0)
        return np.ldexp((scores.astype(np.float64) * sd + mean).clip(-largest, largest), self.exponents)


def _moments(seen: np.ndarray, knots: np.ndarray) -> tuple[float, float, float, float]:
    if seen[0] == seen[-1]:
        return seen[0], 1.0, seen[0], 1.0
    first, median, third = np.percentile(seen, [25, 50, 75])
    if np.count_nonzero(seen == median) == 1:
        median = knots[np.searchsorted(knots, median).clip(max=len(knots) - 1)]
    sd = seen.std()
    return seen.mean(), sd, median, third - first or 2 * sd


def _knots(seen: np.ndarray) -> np.ndarray:
    """A repeated value is a knot. That of a single row is not, since a knot outlives its row.

    It has a knot on either side instead, which is rounded, so that the value cannot be worked out from them.
    """
    points, counts = np.unique(seen, return_counts=True)
    if len(points) == 1:
        return np.stack([points + 0.0, [0.0]])
    # A value counts by the root of its repeats, or a column of mostly zeros would have few ranks left.
    shares = np.sqrt(counts) / np.sqrt(counts).sum()
    below = np.append(0, shares.cumsum()) - 0.5
    mean, unit = seen.mean(), seen.std()
    scores = (points - mean) / unit
    scores = np.concatenate([scores[:1] - 0.01, scores, scores[-1:] + 0.01])
    # Each grid is a quarter to a half of its interval.
    grids = np.ldexp(1.0, np.frexp(np.diff(scores))[1] - 2)
    between = mean + unit * grids * np.rint((scores[1:] + scores[:-1]) / 2 / grids)
    low, high = np.append(-np.inf, points), np.append(points, np.inf)
    first, last = np.nextafter(points[:1], -2), np.nextafter(points[-1:], 2)
    middles = np.concatenate([first, (low + high)[1:-1] / 2, last])
    # Where floats are too coarse for that, the middle serves.
    between = np.where((low < between) & (between < high), between, middles)
    is_single = np.pad(counts == 1, 1)
    beside_singles = np.stack([between, below])[:, is_single[1:] | is_single[:-1]]
    knots = np.hstack([np.stack([points + 0.0, below[1:] - shares / 2])[:, counts > 1], beside_singles])
    knots = knots[:, np.unique(knots[0], return_index=True)[1]]
    if knots.shape[1] <= MAX_RANK_KNOTS:
        return knots
    # These are evenly spaced in rank. The rank jumps at a much repeated value, so its neighbours stay too.
    even = np.searchsorted(knots[1], np.linspace(-0.5, 0.5, MAX_RANK_KNOTS))
    heavy = np.searchsorted(knots[0], points[shares > 3 / MAX_RANK_KNOTS])
    kept = np.concatenate([even, heavy - 1, heavy, heavy + 1]).clip(0, knots.shape[1] - 1)
    return knots[:, np.unique(kept)]
