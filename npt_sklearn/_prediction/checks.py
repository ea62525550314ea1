"""Warns when the values of a column have changed so much since `fit` that the model no longer reads it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from .._encoding.levels import Vocabulary
from .._encoding.quantities import Quantity
from .._encoding.values import Distinct
from .._networks.rows import Rows
from .._warnings import warn_of_each
from .matching import Matches
from .table import RowEncoder

SAMPLE_ROWS = 1_024
NEW_SHARE = 0.2  # of a column's values, beyond the share that `fit` led one to expect
CHANCE = 0.01
MIN_VALUES = 10  # a few new IDs or words, or a few wild numbers, are no sign of a fault
MAX_ID_NOVELTY = 0.5

Findings = Iterator[tuple[int, str]]  # a column's position, and what is wrong with it


def warn_of_lost_columns(
    frame: pd.DataFrame,
    encoder: RowEncoder,
    novelty: np.ndarray,
    name: str = "X",
    rows: Rows | None = None,
    matches: Matches | None = None,
) -> None:
    """`novelty` is each categorical column's chance of a new value. `rows` is the encoded frame."""
    findings = dict(_unreadable_text(frame, encoder, rows))
    if rows is None:
        frame = frame.iloc[:: len(frame) // SAMPLE_ROWS + 1]
        rows = encoder.encode(frame)
    findings |= dict(_new_levels(frame, encoder, rows, novelty))
    if len(frame) >= MIN_VALUES:
        findings |= dict(_far_numbers(frame, encoder, rows)) | dict(_new_words(frame, encoder, rows))
        findings |= dict(_new_ids(frame, encoder, rows, matches)) if matches else {}
    warn_of_each(
        f"Some columns of {name} are not as in fit, so the answers make little or no use of them.",
        [f"{encoder.features.names[j]!r} {finding}" for j, finding in sorted(findings.items())],
    )


def _unreadable_text(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows | None) -> Findings:
    for number, j in enumerate(encoder.features.sources.numbers.tolist()):
        quantity = encoder.features.columns[j]
        if not (isinstance(quantity, Quantity) and quantity.lenient):
            continue
        has_gaps = rows is None or np.isnan(rows.numbers.numpy()[:, number, 0]).any()
        if has_gaps and (unreadable := quantity.unreadable(column := _values(frame, j))).any():
            yield (
                j,
                (
                    f"held {quantity.notation.describe()}, and {_first(column, unreadable)} is read as "
                    "missing. Write it so or, if these are codes, name the column in categorical_features"
                ),
            )


def _new_levels(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows, novelty: np.ndarray) -> Findings:
    """A column that is also matched as an ID is not lost with its levels."""
    unknown, sources = rows.levels.numpy() == 0, encoder.features.sources
    matched = [sources.ids[slot] for _, slot in encoder.matching.lone_ids] if encoder.matching else []
    for slot in np.flatnonzero(unknown.any(0)):
        if (j := sources.levels[slot]) in matched:
            continue
        column, vocabulary = _values(frame, j), encoder.features.columns[j]
        assert isinstance(vocabulary, Vocabulary)
        new, n_filled = unknown[:, slot] & (column.codes >= 0), (column.codes >= 0).sum()
        many = new.sum() > (novelty[slot] + NEW_SHARE) * n_filled
        if many and bdtrc(new.sum() - 1, n_filled, novelty[slot]) < CHANCE:
            yield (
                j,
                (
                    f"has values that fit never met, such as {_first(column, new)}, in "
                    f"{new.sum() / n_filled:.0%} of its filled cells, which are read as missing. "
                    f"Write them as in fit, like {vocabulary.levels[0]!r:.40}"
                ),
            )


def _new_ids(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows, matches: Matches) -> Findings:
    assert rows.ids is not None
    known, sources = matches.knows(rows).numpy(), encoder.features.sources
    for key, slot in matches.plan.lone_ids:
        j = sources.ids[slot]
        filled = rows.ids[:, slot].numpy() != 0
        only_an_id = encoder.features.columns[j].n_numbers == 0
        all_new = not known[filled, key].any() and len(rows.ids[filled, slot].unique()) >= MIN_VALUES
        if only_an_id and all_new and matches.novelty[key] < MAX_ID_NOVELTY:
            yield (
                j,
                (
                    f"has only IDs that the context lacks, such as {_first(_values(frame, j), filled)}. "
                    "Write them as in fit or, if they are new, add rows by with_context(..., append=True)"
                ),
            )


def _new_words(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows) -> Findings:
    sources = encoder.features.sources
    for j in sources.terms:
        unread = rows.numbers[:, sources.numbers == j, 0].isnan().any(1).numpy()
        if unread.sum() >= MIN_VALUES:
            filled = (column := _values(frame, j)).codes >= 0
            if (unread & filled).sum() >= max(filled.sum() / 2, MIN_VALUES):
                example = _first(column, unread & filled)
                yield j, f"mostly has no word that fit met, as in {example}. Check its language and encoding"


def _far_numbers(frame: pd.DataFrame, encoder: RowEncoder, rows: Rows) -> Findings:
    """Time moves on, so dates and a trend's column may lie anywhere."""
    z, (low, high) = rows.numbers[..., 0].numpy(), encoder.features.saturation
    far = (z <= low) | (z >= high)
    for number in np.flatnonzero(far.sum(0) > np.maximum(np.isfinite(z).sum(0) / 2, MIN_VALUES - 1)):
        j = encoder.features.sources.numbers[number]
        column = encoder.features.columns[j]
        is_time = encoder.trend is not None and encoder.trend.number == number
        if isinstance(column, Quantity) and column.measure == "number" and not is_time:
            yield (
                j,
                (
                    f"is mostly far outside its range in fit, {column.low:g} to {column.high:g}, as with "
                    f"{_first(_values(frame, j), far[:, number])}. Check its unit"
                ),
            )


def _values(frame: pd.DataFrame, position: int) -> Distinct:
    return Distinct.of(frame.columns[position], frame.iloc[:, position])


def _first(column: Distinct, rows: np.ndarray) -> str:
    return f"{column.values[column.codes[rows.argmax()]]!r:.40}"
