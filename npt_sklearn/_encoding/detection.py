"""Decides how each column is read, from its values rather than its dtype."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .advice import check_not_delimited, doubt_about, warn_about
from .levels import Vocabulary, frequent, level_limit
from .parsing import check_finite, read_typed, read_value
from .quantities import Quantity
from .selection import selected_positions
from .values import Distinct, as_text

Column = Quantity | Vocabulary

# Leading zeros, or more digits than a float holds.
_CODE = re.compile(r"0\d+|\d{16,}")


def detect_columns(frame: pd.DataFrame, categorical_features: Any) -> list[Column]:
    declared = selected_positions(categorical_features, frame.columns.tolist())
    found: dict[int, Column] = {}
    categorical: dict[int, Distinct] = {}
    doubts: dict[Hashable, str] = {}
    for j, (name, column) in enumerate(frame.items()):
        chosen = j in declared or isinstance(column.dtype, pd.CategoricalDtype)
        result = Distinct.of(column.name, column) if chosen else _detect(column)
        if isinstance(result, Quantity):
            found[j] = result
            continue
        categorical[j] = result
        if not chosen and frame.shape[1] == 1:
            check_not_delimited(result)
        if not chosen and (doubt := doubt_about(result)):
            doubts[name] = doubt
    limit = level_limit([int(frequent(column.counts()).sum()) + 1 for column in categorical.values()])
    vocabularies = {j: Vocabulary.fit(column, limit) for j, column in categorical.items()}
    warn_about(doubts, {categorical[j].name: vocabulary for j, vocabulary in vocabularies.items()})
    found.update(vocabularies)
    return [found[j] for j in range(frame.shape[1])]


def _detect(column: pd.Series) -> Quantity | Distinct:
    """A quantity if every value is one, of the same measure; else the values, to be used as levels."""
    if (typed := read_typed(column)) and not np.isnan(typed[1]).all():
        return Quantity.fit(typed[0], check_finite(typed[1], column.name))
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
