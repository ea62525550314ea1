"""Decides how each column is read, from its values rather than its dtype."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .advice import check_not_delimited, doubt_about, warn_about
from .identifiers import MANY_VALUES, Identifier
from .levels import FEW_LEVELS, Vocabulary, frequent, level_limit
from .parsing import check_finite, read_typed, read_value
from .quantities import Quantity
from .selection import selected_positions
from .text import Text, looks_like_text
from .values import Distinct, as_text, listing
from .vectors import Vector, vector_lengths

Column = Quantity | Vocabulary | Text | Vector

# Leading zeros, or more digits than a float holds.
_CODE = re.compile(r"0\d+|\d{16,}")


class Declared(NamedTuple):
    """The positions of the columns whose kind the user has given."""

    categorical: set[int]
    text: set[int]

    @classmethod
    def of(cls, frame: pd.DataFrame, categorical_features: Any, text_features: Any) -> "Declared":
        names = frame.columns.tolist()
        categorical = selected_positions(categorical_features, names, "categorical_features")
        text = selected_positions(text_features, names, "text_features")
        if both := sorted(categorical & text):
            raise ValueError(
                f"Both categorical_features and text_features name {listing(names[j] for j in both)}. "
                "Keep it in one: text is also matched by its whole value, as a category is."
            )
        typed = {j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)}
        return cls(categorical | typed - text, text)


def detect_columns(
    frame: pd.DataFrame, declared: Declared, matching: bool
) -> tuple[list[Column], dict[int, Identifier]]:
    """Each column's kind, with its text still unread, and the columns by which rows are matched.

    Without `matching`, which needs labels, text and IDs are categories like any other.
    """
    found: dict[int, Column] = {}
    identifiers: dict[int, Identifier] = {}
    categorical: dict[int, Distinct] = {}
    doubts: dict[Hashable, str] = {}
    for j, (name, column) in enumerate(frame.items()):
        chosen = j in declared.categorical | declared.text
        values = Distinct.of(name, column) if chosen else _detect(column)
        if not isinstance(values, Distinct):
            found[j] = values
            continue
        if not chosen and frame.shape[1] == 1:
            check_not_delimited(values)
        if not chosen and (doubt := doubt_about(values, column)):
            doubts[name] = doubt
        if not (matching and (j in declared.text or _has_many_values(values))):
            categorical[j] = values
            continue
        is_text = j in declared.text or (not chosen and looks_like_text(values))
        found[j] = Text.unread() if is_text else Vocabulary.of_ids(values)
        if values.counts().max(initial=0) > 1:
            identifiers[j] = Identifier.fit(values)
    limit = level_limit([int(frequent(column.counts()).sum()) + 1 for column in categorical.values()])
    vocabularies = {j: Vocabulary.fit(column, limit) for j, column in categorical.items()}
    warn_about(doubts, {categorical[j].name: vocabulary for j, vocabulary in vocabularies.items()})
    found.update(vocabularies)
    return [found[j] for j in range(frame.shape[1])], identifiers


def _has_many_values(column: Distinct) -> bool:
    """In a small table, fewer are many if they hardly repeat."""
    return len(column.values) >= min(MANY_VALUES, max(len(column.codes) / 3, FEW_LEVELS + 1))


def _detect(column: pd.Series) -> Quantity | Vector | Distinct:
    """A quantity if every value is one, of the same measure; else the values, to be used as levels."""
    if (typed := read_typed(column)) and not np.isnan(typed[1]).all():
        return Quantity.fit(typed[0], check_finite(typed[1], column.name))
    if len(lengths := vector_lengths(column)) == 1:
        return Vector(lengths.pop())
    distinct = Distinct.of(column.name, column)
    if _is_boolean(column, distinct):
        return distinct
    measures, amounts = set(), []
    for value in distinct.values:
        reading = read_value(value)
        if reading is None or _CODE.fullmatch(as_text(value) or ""):
            return distinct
        measures.add(reading[0])
        amounts.append(reading[1])
    measures.discard("gap")
    if measures == {"naive", "aware"}:
        raise ValueError(
            f"Column {column.name!r} mixes dates with and without a time zone. "
            "Convert it with pd.to_datetime(..., utc=True, format='ISO8601')."
        )
    if len(measures) != 1:
        return distinct
    return Quantity.fit(measures.pop(), check_finite(distinct.per_row(amounts, np.nan), column.name))


def _is_boolean(column: pd.Series, distinct: Distinct) -> bool:
    # True equals 1, so the distinct values cannot tell which of the two the cells hold.
    return set(distinct.values) <= {0, 1} and infer_dtype(column[distinct.codes >= 0]) == "boolean"
