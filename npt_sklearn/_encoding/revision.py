"""What the labels add to the reading of a table: which texts matter, and which integers are IDs."""

import numpy as np
import pandas as pd

from .detection import Column
from .evidence import Residuals
from .identifiers import MANY_VALUES, Identifier
from .levels import Vocabulary
from .quantities import Quantity
from .text import SAMPLE_ROWS, Text
from .values import Distinct

ID_Z = 5.0  # standard errors
MIN_ID_VARIANCE = 0.01
ROWS_PER_ID = 2.0  # on average. A measurement seldom repeats, and then mostly in rows that are alike anyway
SMOOTH, SOMEWHAT_SMOOTH = 0.6, 0.3
VERY_MANY_VALUES = 500  # of which a network cannot tell each from the next


def is_open_to_revision(column: Column) -> bool:
    if isinstance(column, Quantity):
        return column.measure == "number" and column.step == 1 and column.high - column.low >= MANY_VALUES - 1
    return isinstance(column, Text)


def read_if_telling(cells: pd.Series, rows: np.ndarray, residuals: Residuals) -> Text:
    """`residuals` are those of these `rows`."""
    column = Distinct.of(cells.name, cells)
    text, some = Text.fit(column), slice(None, None, len(rows) // SAMPLE_ROWS + 1)
    sample = Residuals(residuals.weighted[some], residuals.weights[some])
    terms = text.terms(column.take(rows[some]))
    return text.with_components(terms) if sample.depend_on(terms) else Text.unread()


def as_ids(
    cells: pd.Series, quantity: Column, rows: np.ndarray, labels: Residuals, residuals: Residuals
) -> tuple[Column, Identifier] | None:
    """None unless its numbers behave like IDs. If their order tells something too, they stay numbers."""
    if not (isinstance(quantity, Quantity) and is_open_to_revision(quantity)):
        return None
    values = quantity.read(cells.iloc[rows])
    # Gaps and a much repeated value, such as 0, are a kind of their own, and no evidence for the others.
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    usual = ~np.isnan(values) & (counts[codes] < len(values) / 10)
    if not MANY_VALUES <= len(counts) <= usual.sum() / ROWS_PER_ID:
        return None
    values = values[usual]
    labels, residuals = (Residuals(r.weighted[usual], r.weights[usual]) for r in (labels, residuals))
    effect, smoothness = residuals.effect_of(values), labels.smoothness(values)
    limit = SMOOTH if len(counts) >= VERY_MANY_VALUES else SOMEWHAT_SMOOTH
    if effect.z < ID_Z or effect.variance < MIN_ID_VARIANCE or smoothness > limit:
        return None
    column = Distinct.of(cells.name, cells)
    return quantity if smoothness > SOMEWHAT_SMOOTH else Vocabulary.of_ids(column), Identifier.fit(column)
