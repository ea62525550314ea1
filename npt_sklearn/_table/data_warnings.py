"""Warns of data that would be accepted and give poor answers: in `fit`, and when later rows have drifted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc
from torch import Tensor

from .._encoding.columns import RawColumn
from .._encoding.columns.quantity import Quantity
from .._encoding.columns.vocabulary import FEW_LEVELS, Vocabulary
from .._encoding.features import FeatureEncoder
from .._encoding.values import Distinct, canonical, listing
from .._networks.rows import Rows
from .._warnings import warn, warn_of_each
from .duplicates import is_counter
from .encoder import RowEncoder
from .inputs import FitInputs
from .target_encoding import TargetStatistics
from .trend import MIN_ORDER, correlation_with_order

MIN_SORTED_ROWS, MIN_COMPARED_ROWS, MAX_COMPARED_ROWS = 50, 20, 100_000
MAX_SHIFT, MAX_STRETCH = 1.0, 2.0  # of a mean, in standard deviations, and of the range between deciles
DRIFT_ROWS = 1_024
NEW_SHARE = 0.2  # of a column's values, beyond the share that `fit` led one to expect
CHANCE = 0.01
MIN_VALUES = 10  # a few new IDs or words, or a few wild numbers, are no sign of a fault
MAX_ID_NOVELTY = 0.5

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
    if len(kinds) > 1 and not in_time_order and (counters := _row_numbers(inputs, encoder, own)):
        warn(
            f"{listing(counters)} seems to number the rows of a table that was sorted by y, and so gives y "
            "away here, but not for new rows. Drop it. For rows in time order, set validation_split='last'."
        )
    if in_time_order and (dates := _falling_dates(encoder.features, own)):
        warn(
            f"{listing(dates)} falls from row to row, so validation_split='last' holds out the oldest rows. "
            "Sort the table with the oldest row first."
        )
    if inputs.X_val is None:
        return
    if not in_time_order and _look_unlike(own, rows[len(own) : len(own) + len(inputs.X_val)]):
        warn(
            "X_val looks unlike X: most of its numbers have another mean or scale. In a Pipeline, "
            "step__X_val= skips the earlier steps. Run sklearn.set_config(enable_metadata_routing=True), "
            "call set_fit_request(X_val=True, y_val=True) on this estimator, make the Pipeline with "
            "transform_input=['X_val'], and pass X_val= and y_val= to its fit."
        )
    else:
        warn_of_drift(inputs.X_val, encoder, level_novelty(own.levels), "X_val")


def _row_numbers(inputs: FitInputs, encoder: RowEncoder, rows: Rows) -> list[object]:
    """The columns that count the rows of a table that was sorted by its labels."""
    found: list[object] = []
    for j, column in encoder.features.of_kind(Quantity).items():
        may_count = (
            column.measure == "number" and column.step == 1 and column.high - column.low >= len(rows) - 1
        )
        if may_count and len(rows) >= MIN_SORTED_ROWS:
            values = column.amounts(RawColumn.at(inputs.frame, j))
            if is_counter(values) and _are_sorted(rows.labels.numpy()[np.argsort(values)]):
                found.append(encoder.features.names[j])
    return found


def _are_sorted(labels: np.ndarray) -> bool:
    steps = np.diff(labels, axis=0)
    if labels.shape[1] > 1 and steps.any(1).sum() < labels.shape[1]:  # each class stands in one run
        return bool(steps.any())
    return bool(steps.any() and ((steps >= 0).all(0) | (steps <= 0).all(0)).any())


def _falling_dates(features: FeatureEncoder, rows: Rows) -> list[object]:
    """The dates that fall from row to row, unless another one rises. Durations, such as ages, may fall."""
    orders = {}
    for j, column in features.of_kind(Quantity).items():
        if column.measure in ("naive", "aware") and column.parts:
            ranks = rows.numbers.numpy()[:, np.searchsorted(features.sources.numbers, j), 2:]
            orders[features.names[j]] = correlation_with_order(np.nan_to_num(ranks))[0]
    if max(orders.values(), default=0) >= MIN_ORDER:
        return []
    return [name for name, order in orders.items() if order <= -MIN_ORDER]


def _look_unlike(own_rows: Rows, other_rows: Rows) -> bool:
    """Whether most numbers are shifted or stretched. Deciles are compared only in columns of many values."""
    own, other = (rows.numbers[..., 0].numpy() for rows in (own_rows, other_rows))
    full = (np.isfinite(other).sum(0) >= MIN_COMPARED_ROWS) & np.isfinite(own).any(0)
    if not full.any():
        return False
    own, other = own[:MAX_COMPARED_ROWS, full], other[:MAX_COMPARED_ROWS, full]
    width, other_width = (np.diff(np.nanquantile(z, [0.1, 0.9], axis=0), axis=0)[0] for z in (own, other))
    stretched = (other_width > MAX_STRETCH * width) | (width > MAX_STRETCH * other_width)
    many_values = (np.diff(np.sort(own, 0), axis=0) > 0).sum(0) >= MIN_COMPARED_ROWS
    shifted = np.abs(np.nanmean(other, 0) - np.nanmean(own, 0)) > MAX_SHIFT
    return bool((shifted | stretched & many_values & (width > 0) & (other_width > 0)).mean() > 0.5)


def level_novelty(levels: Tensor) -> np.ndarray:
    """Each categorical column's chance of a new value, by the Good-Turing estimate.

    In a column of many levels the last may be the pool of rare values, so all of its rows count as new.
    """
    chances = []
    for codes in levels.T.numpy():
        counts = np.bincount(codes, minlength=2)[1:]
        pooled = counts[-1] if len(counts) > FEW_LEVELS else 0
        chances.append(min(((counts == 1).sum() + pooled + 0.5) / (counts.sum() + 1), 1))
    return np.array(chances)


def warn_of_drift(
    frame: pd.DataFrame,
    encoder: RowEncoder,
    novelty: np.ndarray,
    name: str = "X",
    rows: Rows | None = None,
    statistics: TargetStatistics | None = None,
) -> None:
    """`novelty` is from `level_novelty`. `rows` is the encoded frame, if that is at hand."""
    findings = dict(_unreadable_text(frame, encoder.features, rows))
    if rows is None:
        frame = frame.iloc[:: len(frame) // DRIFT_ROWS + 1]
        rows = encoder.encode(frame)
    findings |= dict(_new_levels(frame, encoder, rows, novelty))
    if len(frame) >= MIN_VALUES:
        findings |= dict(_far_numbers(frame, encoder, rows)) | dict(_new_words(frame, encoder, rows))
        findings |= dict(_new_ids(frame, encoder, rows, statistics)) if statistics else {}
    warn_of_each(
        f"Some columns of {name} are not as in fit, so the answers make little or no use of them.",
        [f"{encoder.features.names[j]!r} {finding}" for j, finding in sorted(findings.items())],
    )


def _unreadable_text(frame: pd.DataFrame, features: FeatureEncoder, rows: Rows | None) -> Findings:
    sources = features.sources.numbers
    with_gaps = sources if rows is None else sources[np.isnan(rows.numbers.numpy()[..., 0]).any(0)]
    for j, quantity in features.of_kind(Quantity).items():
        if (
            quantity.lenient
            and j in with_gaps
            and (unreadable := quantity.unreadable(_values(frame, j))).any()
        ):
            problem = (
                f"held {quantity.notation.describe()}, and {_first(frame, j, unreadable)} is read as missing"
            )
            yield j, f"{problem}. Write it so or, if these are codes, name the column in categorical_features"


def _new_levels(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows, novelty: np.ndarray) -> Findings:
    """A column that is also an ID is skipped, since target encoding still reads its new values."""
    unknown, sources = rows.levels.numpy() == 0, encoder.features.sources
    ids = [sources.ids[slot] for _, slot in encoder.target_encoder.lone_ids] if encoder.target_encoder else []
    for slot in np.flatnonzero(unknown.any(0)):
        if (j := sources.levels[slot]) in ids:
            continue
        filled = _values(frame, j).codes >= 0
        new = unknown[:, slot] & filled
        many = new.sum() > (novelty[slot] + NEW_SHARE) * filled.sum()
        if many and bdtrc(new.sum() - 1, filled.sum(), novelty[slot]) < CHANCE:
            problem = f"has values that fit never met, such as {_first(frame, j, new)}"
            extent = f"in {new.sum() / filled.sum():.0%} of its filled cells, which are read as missing"
            example = encoder.features.of_kind(Vocabulary)[j].levels[0]
            yield j, f"{problem}, {extent}. Write them as in fit, like {example!r:.40}"


def _new_ids(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows, statistics: TargetStatistics) -> Findings:
    assert rows.ids is not None
    known = statistics.knows(rows).numpy()
    for key, slot in statistics.encoder.lone_ids:
        j, filled = encoder.features.sources.ids[slot], rows.ids[:, slot].numpy() != 0
        only_an_id = encoder.features.columns[j].n_numbers == 0
        all_new = not known[filled, key].any() and len(rows.ids[filled, slot].unique()) >= MIN_VALUES
        if only_an_id and all_new and statistics.novelty[key] < MAX_ID_NOVELTY:
            advice = "Write them as in fit or, if they are new, add rows by with_context(..., append=True)"
            yield j, f"has only IDs that the context lacks, such as {_first(frame, j, filled)}. {advice}"


def _new_words(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows) -> Findings:
    sources = encoder.features.sources
    for j in sources.terms:
        unread = rows.numbers[:, sources.numbers == j, 0].isnan().any(1).numpy()
        if unread.sum() >= MIN_VALUES:
            filled = _values(frame, j).codes >= 0
            if (unread & filled).sum() >= max(filled.sum() / 2, MIN_VALUES):
                example = _first(frame, j, unread & filled)
                yield j, f"mostly has no word that fit met, as in {example}. Check its language and encoding"


def _far_numbers(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows) -> Findings:
    """Time moves on, so dates and a trend's column may lie anywhere."""
    z, (low, high) = rows.numbers[..., 0].numpy(), encoder.features.saturation
    far, quantities = (z <= low) | (z >= high), encoder.features.of_kind(Quantity)
    for number in np.flatnonzero(far.sum(0) > np.maximum(np.isfinite(z).sum(0) / 2, MIN_VALUES - 1)):
        j = encoder.features.sources.numbers[number]
        is_time = encoder.trend and encoder.trend.number == number
        if (column := quantities.get(j)) and column.measure == "number" and not is_time:
            problem = f"is mostly far outside its range in fit, {column.low:g} to {column.high:g}"
            yield j, f"{problem}, as with {_first(frame, j, far[:, number])}. Check its unit"


def _values(frame: pd.DataFrame, position: int) -> Distinct:
    return RawColumn.at(frame, position).distinct


def _first(frame: pd.DataFrame, position: int, rows: np.ndarray) -> str:
    """The cell of the first of these rows, for a message."""
    return f"{canonical(frame.iloc[int(rows.argmax()), position])!r:.40}"
