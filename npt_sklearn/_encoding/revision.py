"""What the labels add to the reading of a table: which texts matter, and which integers are IDs."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._progress import progress
from .detection import Column
from .evidence import Residuals
from .identifiers import MANY_VALUES, Identifier
from .levels import MAX_ID_LEVELS, ROWS_PER_ID_LEVEL, Vocabulary
from .quantities import Quantity
from .text import SAMPLE_ROWS, Text
from .values import Distinct

ID_Z, SLOPE_Z = 5.0, 8.0  # standard errors
MIN_ID_VARIANCE = 0.01
ROWS_PER_ID = 2.0  # on average. A measurement seldom repeats, and then mostly in rows that are alike anyway
SMOOTH, SOMEWHAT_SMOOTH = 0.6, 0.3
VERY_MANY_VALUES = 500  # of which a network cannot tell each from the next


def is_open_to_revision(column: Column) -> bool:
    if isinstance(column, Quantity):
        return column.measure == "number" and column.step == 1 and column.high - column.low >= MANY_VALUES - 1
    return isinstance(column, Text) or (isinstance(column, Vocabulary) and not column.levels)


class Evidence(NamedTuple):
    """A sample of the training rows, and what their labels show."""

    rows: np.ndarray
    ranks: np.ndarray  # (rows, numbers)
    labels: Residuals
    residuals: Residuals  # of a linear model


def revise(
    frame: pd.DataFrame, columns: Sequence[Column], identifiers: dict[int, Identifier], evidence: Evidence
) -> tuple[tuple[Column, ...], dict[int, Identifier]]:
    revised, identifiers = list(columns), dict(identifiers)
    for j, column in enumerate(progress(columns, "Weighing text and IDs")):
        if not is_open_to_revision(column):
            continue
        cells = frame.iloc[:, j]
        if isinstance(column, Text):
            revised[j] = _read_if_telling(cells, evidence)
        elif isinstance(column, Quantity) and (revision := _as_ids(cells, column, evidence)):
            revised[j], identifiers[j] = revision
        elif isinstance(column, Vocabulary) and j in identifiers:
            revised[j] = _levels_if_slopes_differ(cells, evidence) or column
    return tuple(revised), identifiers


def _read_if_telling(cells: pd.Series, evidence: Evidence) -> Text:
    column = Distinct.of(cells.name, cells)
    text, some = Text.fit(column), slice(None, None, len(evidence.rows) // SAMPLE_ROWS + 1)
    terms, residuals = text.terms(column.take(evidence.rows[some])), evidence.residuals.take(some)
    candidates = itertools.chain([residuals], residuals.slopes(evidence.ranks[some]))
    telling = any(each.depend_on_one(terms) for each in candidates) or residuals.depend_on_all(terms)
    return text.with_components(terms) if telling else Text.unread()


def _levels_if_slopes_differ(cells: pd.Series, evidence: Evidence) -> Vocabulary | None:
    """An ID's mean label cannot show that it changes the effect of a number, and an embedding can."""
    if len(cells) > MAX_ID_LEVELS * ROWS_PER_ID_LEVEL:  # so few IDs would have their levels already
        return None
    column = Distinct.of(cells.name, cells)
    effects = (
        each.effect_of(column.codes[evidence.rows]) for each in evidence.residuals.slopes(evidence.ranks)
    )
    if len(column.values) <= MAX_ID_LEVELS and any(effect.z > SLOPE_Z for effect in effects):
        return Vocabulary.fit(column)
    return None


def _as_ids(cells: pd.Series, quantity: Quantity, evidence: Evidence) -> tuple[Column, Identifier] | None:
    """None unless its numbers behave like IDs. If their order tells something too, they stay numbers."""
    values = quantity.read(cells.iloc[evidence.rows])
    # Gaps and a much repeated value, such as 0, are a kind of their own, and no evidence for the others.
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    usual = ~np.isnan(values) & (counts[codes] < len(values) / 10)
    if not MANY_VALUES <= len(counts) <= usual.sum() / ROWS_PER_ID:
        return None
    values = values[usual]
    effect = evidence.residuals.take(usual).effect_of(values)
    smoothness = evidence.labels.take(usual).smoothness(values)
    limit = SMOOTH if len(counts) >= VERY_MANY_VALUES else SOMEWHAT_SMOOTH
    if effect.z < ID_Z or effect.variance < MIN_ID_VARIANCE or smoothness > limit:
        return None
    column = Distinct.of(cells.name, cells)
    return quantity if smoothness > SOMEWHAT_SMOOTH else Vocabulary.of_ids(column), Identifier.fit(column)
