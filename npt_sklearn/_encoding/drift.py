"""Finds the feeds that have broken since `fit`, among a table's columns or its children's fields."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from .._saved import saved
from .advice import lost_digits
from .cells import Cells, read_cells, sources_of
from .columns import Column, RawColumn
from .columns.quantity import Quantity
from .columns.vocabulary import Vocabulary
from .values import Distinct, canonical

MIN_BATCH_ROWS = 100  # Fewer rows may well be alike, or in order, without a fault.
MIN_VALUES = 10  # A few new IDs or words, or a few wild numbers, are no sign of a fault.
DRIFT_ROWS = 1_024  # A sample of this size stands for a large table.
MARKED_SHARE = 0.2  # A share that grows by this much, or a size that shrinks to it, has clearly changed.
# A whole batch may have a value that is this common in training, as when asking "what if".
COMMON_SHARE = 0.05
CHANCE = 0.01

Findings = Iterator[tuple[int, str]]  # Each is a column's position, and what is wrong with it.


def sample_of(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, DRIFT_ROWS), replace=False)


class Batch(NamedTuple):
    """Some encoded rows. A number may be in any unit, but must count from its true 0."""

    columns: Sequence[Column]
    sources: Cells
    numbers: np.ndarray  # (rows, numbers)
    levels: np.ndarray  # (rows, categorical columns)
    ids: np.ndarray  # (rows, ID columns)

    @classmethod
    def read(cls, frame: pd.DataFrame, columns: Sequence[Column]) -> "Batch":
        cells = read_cells(frame, dict(enumerate(columns)))
        return cls(columns, sources_of(columns), cells.numbers.T, cells.levels, cells.ids)

    @property
    def with_gaps(self) -> list[int]:
        """The positions of the columns in which some number is missing."""
        return np.unique(self.sources.numbers[np.isnan(self.numbers).any(0)]).tolist()

    def take(self, rows: np.ndarray) -> "Batch":
        return self._replace(numbers=self.numbers[rows], levels=self.levels[rows], ids=self.ids[rows])

    @property
    def cells(self) -> np.ndarray:
        """(..., columns): each cell's hash, or else its level or its first number. A gap is NaN."""
        cells = np.full((*self.levels.shape[:-1], len(self.columns)), np.nan)
        columns, firsts = np.unique(self.sources.numbers, return_index=True)
        cells[..., self.sources.levels] = np.where(self.levels, self.levels, np.nan)
        cells[..., columns] = self.numbers[..., firsts]
        cells[..., self.sources.ids] = np.where(self.ids, self.ids, np.nan)
        is_set = np.array([column.kind == "set" for column in self.columns], dtype=bool)
        return np.where(is_set & (cells == 0), np.nan, cells)  # A set's first number is its size.

    @property
    def sizes(self) -> np.ndarray:
        """(..., numbers): how far each lies from 0. That of 0 is NaN, since 0 is the same in any unit."""
        return np.where(self.numbers, np.abs(self.numbers), np.nan)

    def pace(self, order: np.ndarray) -> np.ndarray:
        """How often a cell differs from the one before it, over how often from any. A month's is near 0."""
        index = sample_of(len(order))
        cells, before = (np.nan_to_num(self.take(order[index - lag]).cells) for lag in (0, 1))
        changes, differences = ((cells != others).sum(0) for others in (before, np.roll(cells, 1, 0)))
        return np.minimum((changes + 1) / (differences + 1), 1)


@saved
@dataclass(frozen=True, eq=False)
class Profile:
    """What the training rows were like. Later rows are suspect if they are unlike every stretch of those."""

    filled: np.ndarray  # (columns,): the share of cells that are no gaps
    variety: np.ndarray  # (columns,): the least share of a stretch that differs from its usual value
    pace: np.ndarray  # (columns,): see `Batch.pace`
    common: np.ndarray  # (values, columns), padded with NaN
    latest: np.ndarray  # (columns,): about the latest value of a time, and NaN for other columns
    novelty: np.ndarray  # (categorical columns,): the chance of a new value
    sizes: np.ndarray  # (2, numbers): how small and how large the usual ones of any stretch are
    limits: np.ndarray  # (2, numbers): from here on, a number is far outside its range

    @classmethod
    def of(cls, rows: Batch, time: int | None = None) -> "Profile":
        """`time` is the position of a column that is the time, though it may hold plain numbers."""
        index, order = sample_of(len(rows.levels)), np.arange(len(rows.levels))
        n_stretches = max(len(index) // MIN_BATCH_ROWS, 1)
        stretches = rows.take(np.sort(index[len(index) % n_stretches :]).reshape(n_stretches, -1).T)
        cells, sample = stretches.cells, rows.take(index)
        filled = ~np.isnan(cells)
        others = (filled & (cells != _middle(cells))).sum(0) / np.where(filled.any(0), filled.sum(0), np.nan)
        small, large = _quantiles(stretches.sizes, [MARKED_SHARE, 1 - MARKED_SHARE])
        is_time = [j == time or (isinstance(c, Quantity) and c.is_date) for j, c in enumerate(rows.columns)]
        low, high = _quantiles(sample.numbers, [0, 1])
        categorical = zip(rows.sources.levels, rows.levels.T, strict=True)
        return cls(
            filled=filled.mean((0, 1)),
            variety=np.fmin.reduce(others),
            pace=rows.pace(order),
            common=_common(sample.cells),
            latest=np.where(is_time, _quantiles(sample.cells, [0.99])[0], np.nan),
            novelty=np.array([_novelty(rows.columns[j], codes) for j, codes in categorical]),
            sizes=np.stack([np.fmin.reduce(small), np.fmax.reduce(large)]),
            limits=np.stack([np.nextafter(2 * low - high, -np.inf), np.nextafter(2 * high - low, np.inf)]),
        )

    def findings(self, frame: pd.DataFrame, rows: Batch, ids: Collection[int] = ()) -> dict[int, str]:
        """`rows` is the encoded frame. New values still count in the columns `ids`, by target encoding."""
        findings = dict(self._stuck_columns(frame, rows, ids) if len(frame) >= MIN_BATCH_ROWS else ())
        findings |= dict(self._new_levels(frame, rows, ids)) | dict(later_doubts(frame, rows.columns))
        return findings | dict(self._far_numbers(frame, rows) if len(frame) >= MIN_VALUES else ())

    def _stuck_columns(self, frame: pd.DataFrame, rows: Batch, ids: Collection[int]) -> Findings:
        """Nearly all cells are gaps, or have one unusual value. A time may be later than all before it."""
        cells = rows.cells
        filled, commonest = ~np.isnan(cells), _middle(cells)
        for j in np.flatnonzero(_are_scarce(filled.sum(0), len(frame) * self.filled)).tolist():
            if (
                j in ids
                and isinstance(rows.columns[j], Vocabulary)
                and (values_at(frame, j).codes >= 0).all()
            ):
                continue  # They are new entities or series, and no gaps.
            now, before = 1 - filled[:, j].mean(), 1 - self.filled[j]
            yield j, f"has missing or unknown values in {now:.0%} of its cells, up from {before:.0%}"
        is_usual = (commonest > self.latest) | (commonest == self.common).any(0)
        expected = filled.sum(0) * self.variety * self.pace * ~is_usual
        for j in np.flatnonzero(_are_scarce((filled & (cells != commonest)).sum(0), expected)).tolist():
            values = values_at(frame, j)  # Cells that differ may be encoded alike, as rare levels are.
            if _are_scarce((counts := values.counts()).sum() - counts.max(), expected[j]):
                value, share = values.values[counts.argmax()], counts.max() / counts.sum()
                yield j, f"is stuck at {value!r:.40} in {share:.0%} of its filled cells. Check its source"

    def _far_numbers(self, frame: pd.DataFrame, rows: Batch) -> Findings:
        """Time moves on, so it can only be too early."""
        sizes, (small, large), (low, high) = rows.sizes, self.sizes, self.limits
        is_amount, half = np.isnan(self.latest)[rows.sources.numbers], np.isfinite(sizes).sum(0) / 2
        rescaled = is_amount & ((sizes < small * MARKED_SHARE) | (sizes > large / MARKED_SHARE))
        outside = (rows.numbers <= low) | is_amount & (rows.numbers >= high)
        for far, where in (rescaled, "larger or smaller than"), (outside, "outside its range"):
            for number in np.flatnonzero(far.sum(0) > half.clip(min=MIN_VALUES - 1)):
                if rows.columns[j := rows.sources.numbers[number]].kind not in ("text", "set"):
                    example = quote(frame, j, far[:, number])
                    yield j, f"is mostly far {where} in fit, zeros aside, as with {example}. Check its unit"

    def _new_levels(self, frame: pd.DataFrame, rows: Batch, ids: Collection[int]) -> Findings:
        for j, codes, novelty in zip(rows.sources.levels.tolist(), rows.levels.T, self.novelty, strict=True):
            if j in ids or not (isinstance(column := rows.columns[j], Vocabulary) and column.levels):
                continue
            if not (unknown := codes == (column.n_levels if column.is_open else 0)).any():
                continue
            filled = values_at(frame, j).codes >= 0
            new = unknown & filled
            many = new.sum() > (novelty + MARKED_SHARE) * filled.sum()
            if many and bdtrc(new.sum() - 1, filled.sum(), novelty) < CHANCE:
                problem = f"has values that fit never met, such as {quote(frame, j, new)}"
                extent = f"in {new.sum() / filled.sum():.0%} of its filled cells"
                example = "" if column.hasher else f", like {column.levels[0]!r:.40}"
                yield j, f"{problem}, {extent}. Write them as in fit{example}"


def unreadable_text(frame: pd.DataFrame, columns: Sequence[Column], with_gaps: Collection[int]) -> Findings:
    """Find those of the columns `with_gaps` that have clearly more junk than in `fit`."""
    for j in with_gaps:
        if not (isinstance(column := columns[j], Quantity) and column.lenient):
            continue
        odd = column.unreadable(values_at(frame, j))
        if odd.any() and bdtrc(odd.sum() - 1, len(odd), column.junk) < CHANCE:
            advice = "Write it so or, if these are codes, name the column in categorical_features"
            yield j, f"held {column.description}, and {quote(frame, j, odd)} is read as missing. {advice}"


def later_doubts(frame: pd.DataFrame, columns: Sequence[Column]) -> Findings:
    """Find IDs that floats have rounded, and vectors with junk."""
    for j, (column, dtype) in enumerate(zip(columns, frame.dtypes.tolist(), strict=True)):
        is_id = column.identifier or (column.kind == "categorical" and dtype.kind == "f")
        if is_id or column.kind == "vector":
            raw = RawColumn.at(frame, j)
            if doubt := lost_digits(raw.cells) if is_id else column.doubt(raw):
                yield j, doubt


def _quantiles(values: np.ndarray, levels: list[float]) -> np.ndarray:
    """Take quantiles along the first axis, without the gaps. NumPy's function is slow for many columns."""
    ordered, places = np.sort(values, 0), np.multiply.outer(levels, (~np.isnan(values)).sum(0) - 1)
    below, above = (np.take_along_axis(ordered, f(places).astype(int), 0) for f in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)


def _middle(cells: np.ndarray) -> np.ndarray:
    """The value that most of a column's filled cells have, if there is one."""
    return _quantiles(cells, [0.5])[0]


def _common(cells: np.ndarray) -> np.ndarray:
    """Among sorted cells, a common value is found at two marks in a row."""
    marks = np.sort(cells, 0)[:: max(int(len(cells) * COMMON_SHARE / 2), 1)]
    return np.where(marks[1:] == marks[:-1], marks[1:], np.nan)


def _novelty(column: Column, codes: np.ndarray) -> float:
    """A categorical column's chance of a new value, by the Good-Turing estimate."""
    counts = np.bincount(codes, minlength=column.n_levels + 1)[1:]
    pooled = counts[len(column.levels) :].sum() if isinstance(column, Vocabulary) else 0
    return min(((counts == 1).sum() + pooled + 0.5) / (counts.sum() + 1), 1)


def _are_scarce(count: Any, expected: Any) -> Any:
    """Whether there are many times fewer than expected, and would be with one more."""
    return (count + 1) * MIN_VALUES <= expected


def values_at(frame: pd.DataFrame, position: int) -> Distinct:
    return RawColumn.at(frame, position).distinct


def quote(frame: pd.DataFrame, position: int, rows: np.ndarray) -> str:
    """The cell of the first of these rows, for a message."""
    return f"{canonical(frame.iloc[int(rows.argmax()), position])!r:.40}"
