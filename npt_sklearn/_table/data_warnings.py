"""Warns of data that would be accepted and give poor answers: in `fit`, and when later rows have drifted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from scipy.special import bdtrc
from scipy.stats import ks_2samp
from torch import Tensor

from .._encoding.columns import RawColumn
from .._encoding.columns.quantity import Quantity
from .._encoding.columns.sets import Sets
from .._encoding.columns.vocabulary import FEW_LEVELS, Vocabulary
from .._encoding.values import Distinct, canonical, listing
from .._networks.rows import Rows
from .._warnings import warn, warn_of_each
from .encoder import RowEncoder
from .inputs import FitInputs
from .target_encoding import TargetStatistics

MIN_BATCH_ROWS = 100  # fewer rows may well be alike, or in order, without a fault
MIN_VALUES = 10  # a few new IDs or words, or a few wild numbers, are no sign of a fault
DRIFT_ROWS = 1_024  # the sample that stands for a large table
MARKED_SHARE = 0.2  # a share that grows by this much, or a size that shrinks to it, has clearly changed
CHANCE = 0.01

Findings = Iterator[tuple[int, str]]  # a column's position, and what is wrong with it


def warn_of_training_table(inputs: FitInputs, encoder: RowEncoder, rows: Rows, in_time_order: bool) -> None:
    kinds, own = encoder.features.kinds, rows[: len(inputs.frame)]
    if encoder.target is None:
        return
    if encoder.has_no_features:
        warn(
            f"No column of X can be learnt from ({listing(kinds)}): each is constant, empty, or IDs or text "
            "unrelated to y. Every answer will be the base rate."
        )
    if len(kinds) > 1 and not in_time_order and (counters := list(_row_numbers(inputs, encoder, own))):
        warn(
            f"{listing(counters)} seems to number the rows of a table that was sorted by y, and so gives y "
            "away here, but not for new rows. Drop it. For rows in time order, set validation_split='last'."
        )
    if inputs.X_val is None:
        return
    if not in_time_order and _look_unlike(own, rows[len(own) : len(own) + len(inputs.X_val)]):
        warn(
            "X_val looks unlike X: most of its numbers have another distribution. In a Pipeline, "
            "step__X_val= skips the earlier steps. Run sklearn.set_config(enable_metadata_routing=True), "
            "call set_fit_request(X_val=True, y_val=True) on this estimator, make the Pipeline with "
            "transform_input=['X_val'], and pass X_val= and y_val= to its fit."
        )
    else:
        DriftCheck(encoder, own, "X_val").warn(inputs.X_val, rows=None, statistics=None)


def _row_numbers(inputs: FitInputs, encoder: RowEncoder, rows: Rows) -> Iterator[object]:
    """The columns that count the rows of a table that was sorted by its labels, or of a sample of one."""
    for j, column in encoder.features.of_kind(Quantity).items():
        is_dense = MIN_BATCH_ROWS <= len(rows) <= column.high - column.low + 1 <= 10 * len(rows)
        if column.measure == "number" and column.step == 1 and is_dense:
            values = column.amounts(RawColumn.at(inputs.frame, j))
            if pd.Series(values).is_unique and _are_sorted(rows.labels.numpy()[values.argsort()]):
                yield encoder.features.names[j]


def _are_sorted(labels: np.ndarray) -> bool:
    steps = np.diff(labels, axis=0)
    if labels.shape[1] > 1 and steps.any(1).sum() < labels.shape[1]:  # each class stands in one run
        return bool(steps.any())
    return bool(steps.any() and ((steps >= 0).all(0) | (steps <= 0).all(0)).any())


def _look_unlike(own: Rows, other: Rows) -> bool:
    """Whether most numbers differ clearly, by the Kolmogorov-Smirnov test."""
    samples = (rows.numbers[_sample(len(rows)), :, 0].nan_to_num().numpy() for rows in (own, other))
    test = ks_2samp(*samples, method="asymp")
    return bool(((test.statistic > MARKED_SHARE) & (test.pvalue < CHANCE)).sum() > len(test.pvalue) / 2)


class DriftCheck:
    """Warns of later rows that are unlike every stretch of the training rows."""

    def __init__(self, encoder: RowEncoder, rows: Rows, name: str = "X") -> None:
        self.encoder, self.features, self.sources = encoder, encoder.features, encoder.features.sources
        self.name = name
        self.novelty = [_novelty(codes) for codes in rows.levels.T.numpy()]
        index = _sample(len(rows))
        n_stretches = max(len(index) // MIN_BATCH_ROWS, 1)
        stretches = rows[np.sort(index[len(index) % n_stretches :]).reshape(n_stretches, -1)]
        self.cells, self.pace = self._cells(stretches), self._pace(rows, torch.arange(len(rows)))
        sizes, tails = self._sizes(stretches), torch.tensor([MARKED_SHARE, 1 - MARKED_SHARE])
        small, large = sizes.nanquantile(tails, 1) if sizes.numel() else (sizes[:, 0], sizes[:, 0])
        self.usual_sizes = small.nan_to_num(torch.inf).amin(0), large.nan_to_num().amax(0)
        measures = [getattr(column, "measure", None) for column in self.features.columns]
        self.is_time = torch.tensor([measure in ("naive", "aware") for measure in measures])
        if trend := encoder.trend:
            self.is_time[self.sources.numbers[trend.number]] = True
            self.pace = self.pace.minimum(self._pace(rows, rows.numbers[:, trend.number, 0].argsort()))

    def warn(self, frame: pd.DataFrame, rows: Rows | None, statistics: TargetStatistics | None) -> None:
        """`rows` is the encoded frame, if that is at hand. A column's later finding replaces its earlier."""
        unreadable = dict(self._unreadable_text(frame, rows))
        if rows is None:
            frame = frame.iloc[_sample(len(frame))]
            rows = self.encoder.encode(frame)
        findings = dict(self._stuck_columns(frame, rows) if len(frame) >= MIN_BATCH_ROWS else ())
        findings |= dict(self._lost_fields(frame)) if len(frame) >= MIN_BATCH_ROWS else {}
        findings |= unreadable | dict(self._new_levels(frame, rows)) | dict(self._outrun_trend(frame, rows))
        findings |= dict(self.features.later_doubts(frame))
        if len(frame) >= MIN_VALUES:
            findings |= dict(self._far_numbers(frame, rows)) | dict(self._new_words(frame, rows))
            findings |= dict(self._new_ids(frame, rows, statistics)) if statistics else {}
        warn_of_each(
            f"Some columns of {self.name} are not as in fit, so the answers may be wrong.",
            [f"{self.features.names[j]!r} {finding}" for j, finding in sorted(findings.items())],
        )

    def _stuck_columns(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        """Nearly all cells are gaps, or one value, where many others were expected. Time may be later."""
        cells, was_filled = self._cells(rows), ~self.cells.isnan()
        filled, commonest = ~cells.isnan(), cells.nanmedian(0).values
        for j in _positions(_are_scarce(filled.sum(0), len(rows) * was_filled.float().mean((0, 1)))):
            now, before = (1 - each[..., j].float().mean() for each in (filled, was_filled))
            yield j, f"has missing or unknown values in {now:.0%} of its cells, up from {before:.0%}"
        other_shares = (was_filled & (self.cells != commonest)).sum(1) / was_filled.sum(1)
        is_later = self.is_time & ~(commonest <= self.cells).any((0, 1))
        expected = filled.sum(0) * other_shares.nanquantile(0, 0) * self.pace * ~is_later
        for j in _positions(_are_scarce((filled & (cells != commonest)).sum(0), expected)):
            values = _values(frame, j)  # cells that differ may be encoded alike, as rare levels are
            if _are_scarce((counts := values.counts()).sum() - counts.max(), expected[j]):
                value, share = values.values[counts.argmax()], counts.max() / counts.sum()
                yield j, f"is stuck at {value!r:.40} in {share:.0%} of its filled cells. Check its source"

    def _lost_fields(self, frame: pd.DataFrame) -> Findings:
        for j, column in self.features.of_kind(Sets).items():
            if lost := column.lost_fields(RawColumn.at(frame.iloc[_sample(len(frame))], j)):
                yield j, f"has no child with {listing(lost)}, which is read as missing. Check its source"

    def _far_numbers(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        """Time moves on, so it can only be too early."""
        z, (low, high) = rows.numbers[..., 0], torch.from_numpy(self.features.saturation)
        sizes, (small, large) = self._sizes(rows), self.usual_sizes
        is_amount, half = ~self.is_time[self.sources.numbers], sizes.isfinite().sum(0) / 2
        rescaled = is_amount & ((sizes < small * MARKED_SHARE) | (sizes > large / MARKED_SHARE))
        outside = (z <= low) | is_amount & (z >= high)
        for far, where in (rescaled, "larger or smaller than"), (outside, "outside its range"):
            for number in np.flatnonzero(far.sum(0) > half.clamp(min=MIN_VALUES - 1)):
                if self.features.columns[j := self.sources.numbers[number]].kind not in ("text", "set"):
                    example = _first(frame, j, far[:, number].numpy())
                    yield j, f"is mostly far {where} in fit, zeros aside, as with {example}. Check its unit"

    def _outrun_trend(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        if (trend := self.encoder.trend) and trend.slopes.any():
            j, (low, high) = self.sources.numbers[trend.number], self.features.saturation[:, trend.number]
            time = rows.numbers.numpy()[:, trend.number, 0]
            if (beyond := (time <= low) | (time >= high)).any():
                problem = f"has outrun the trend of y, which stops short of {_first(frame, j, beyond)}"
                yield j, f"{problem}. Fit again with rows of that time, afresh or with warm_start=True"

    def _unreadable_text(self, frame: pd.DataFrame, rows: Rows | None) -> Findings:
        sources = self.sources.numbers
        with_gaps = sources if rows is None else sources[np.isnan(rows.numbers.numpy()[..., 0]).any(0)]
        for j, column in self.features.of_kind(Quantity).items():
            if not (column.lenient and j in with_gaps):
                continue
            odd = column.unreadable(_values(frame, j))
            if odd.any() and bdtrc(odd.sum() - 1, len(odd), column.junk) < CHANCE:  # more junk than in `fit`
                held = column.notation.describe(column.measure)
                problem = f"held {held}, and {_first(frame, j, odd)} is read as missing"
                advice = "Write it so or, if these are codes, name the column in categorical_features"
                yield j, f"{problem}. {advice}"

    def _new_levels(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        """A column that is also an ID is skipped, since target encoding still reads its new values."""
        unknown, matched = rows.levels.numpy() == 0, self.encoder.target_encoder
        ids = [self.sources.ids[slot] for _, slot in matched.lone_ids] if matched else []
        for slot in np.flatnonzero(unknown.any(0) & ~np.isin(self.sources.levels, ids)):
            j, novelty = self.sources.levels[slot], self.novelty[slot]
            filled = _values(frame, j).codes >= 0
            new = unknown[:, slot] & filled
            many = new.sum() > (novelty + MARKED_SHARE) * filled.sum()
            if many and bdtrc(new.sum() - 1, filled.sum(), novelty) < CHANCE:
                problem = f"has values that fit never met, such as {_first(frame, j, new)}"
                extent = f"in {new.sum() / filled.sum():.0%} of its filled cells, which are read as missing"
                example = self.features.of_kind(Vocabulary)[j].levels[0]
                yield j, f"{problem}, {extent}. Write them as in fit, like {example!r:.40}"

    def _new_ids(self, frame: pd.DataFrame, rows: Rows, statistics: TargetStatistics) -> Findings:
        assert rows.ids is not None
        known = statistics.knows(rows).numpy()
        advice = "Write them as in fit or, if they are new, add rows by with_context(..., append=True)"
        for key, slot in statistics.encoder.lone_ids:
            j, filled = self.sources.ids[slot], rows.ids[:, slot].numpy() != 0
            all_new = not known[filled, key].any() and len(rows.ids[filled, slot].unique()) >= MIN_VALUES
            if all_new and j not in self.sources.numbers and statistics.novelty[key] ** MIN_VALUES < CHANCE:
                yield j, f"has only IDs that the context lacks, such as {_first(frame, j, filled)}. {advice}"

    def _new_words(self, frame: pd.DataFrame, rows: Rows) -> Findings:
        for j in (j for j in self.sources.terms if self.features.columns[j].kind == "text"):
            unread = rows.numbers[:, self.sources.numbers == j, 0].isnan().any(1).numpy()
            filled = _values(frame, j).codes >= 0
            if (unread & filled).sum() >= max(filled.sum() / 2, MIN_VALUES):
                example = _first(frame, j, unread & filled)
                yield j, f"mostly has no word that fit met, as in {example}. Check its language and encoding"

    def _cells(self, rows: Rows) -> Tensor:
        """(..., columns of X): each cell's hash, or else its level or its first number. NaN for a gap."""
        cells = torch.full((*rows.levels.shape[:-1], len(self.features.columns)), torch.nan)
        columns, firsts = np.unique(self.sources.numbers, return_index=True)
        cells[..., columns] = rows.numbers[..., firsts, 0]
        for columns, codes in (self.sources.levels, rows.levels), (self.sources.ids, rows.ids):
            if codes is not None:
                cells[..., columns] = codes.where(codes != 0, torch.nan)
        return cells

    def _sizes(self, rows: Rows) -> Tensor:
        """(..., numbers): how far each lies from 0, in deviations. NaN for 0, which is so in any unit."""
        mean, deviation = self.features.scaler.moments.T[:2]
        sizes = (rows.numbers[..., 0] + torch.from_numpy(mean / deviation).float()).abs()
        return sizes.where(sizes > 0, torch.nan)

    def _pace(self, rows: Rows, order: Tensor) -> Tensor:
        """How often a cell differs from the one before it, over how often from any. Near 0 for a month."""
        index = _sample(len(rows))
        cells, before = (self._cells(rows[order[index - lag]]).nan_to_num() for lag in (0, 1))
        changes, differences = ((cells != others).sum(0) for others in (before, cells.roll(1, 0)))
        return ((changes + 1) / (differences + 1)).clamp(max=1)


def _novelty(codes: np.ndarray) -> float:
    """A categorical column's chance of a new value, by the Good-Turing estimate."""
    counts = np.bincount(codes, minlength=2)[1:]
    pooled = counts[-1] if len(counts) > FEW_LEVELS else 0  # the last of many may be the pool of rare values
    return min(((counts == 1).sum() + pooled + 0.5) / (counts.sum() + 1), 1)


def _are_scarce(count: Tensor, expected: Tensor) -> Tensor:
    """Whether there are many times fewer than expected, and would be with one more."""
    return (count + 1) * MIN_VALUES <= expected


def _positions(mask: Tensor) -> list[int]:
    return mask.nonzero()[:, 0].tolist()


def _sample(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, DRIFT_ROWS), replace=False)


def _values(frame: pd.DataFrame, position: int) -> Distinct:
    return RawColumn.at(frame, position).distinct


def _first(frame: pd.DataFrame, position: int, rows: np.ndarray) -> str:
    """The cell of the first of these rows, for a message."""
    return f"{canonical(frame.iloc[int(rows.argmax()), position])!r:.40}"
