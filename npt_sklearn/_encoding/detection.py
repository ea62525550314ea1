"""Decides how each column is read, from its values rather than its dtype."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._progress import progress
from .._warnings import warn_of_each
from .advice import check_not_delimited, doubt_about, doubt_about_points
from .identifiers import MANY_VALUES, Identifier
from .levels import FEW_LEVELS, Vocabulary, frequent, level_limit
from .notation import PLAIN, find_notations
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
    for j, (name, column) in enumerate(progress(frame.items(), "Reading columns", frame.shape[1])):
        chosen = j in declared.categorical | declared.text
        values = Distinct.of(name, column) if chosen else _detect(column, doubts)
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
    found.update(vocabularies)
    warn_of_each(
        "Some columns are ambiguous. If one does hold categories, name it in categorical_features.",
        [
            f"{name!r} ({_treatment(found[j], j in identifiers)}) {doubts[name]}"
            for j, name in enumerate(frame)
            if name in doubts
        ],
    )
    return [found[j] for j in range(frame.shape[1])], identifiers


def _treatment(column: Column, matched: bool) -> str:
    if isinstance(column, Vocabulary) and not matched and not column.levels:
        return "ignored" if column.ignored else "read only as present or missing"
    return "read as " + {"numeric": "numbers", "text": "text"}.get(column.kind, "categories")


def _has_many_values(column: Distinct) -> bool:
    """In a small table, fewer are many if they hardly repeat."""
    return len(column.values) >= min(MANY_VALUES, max(len(column.codes) / 3, FEW_LEVELS + 1))


def _detect(column: pd.Series, doubts: dict[Hashable, str]) -> Quantity | Vector | Distinct:
    """A quantity if every value is one, of the same measure; else the values, to be used as levels."""
    if (typed := read_typed(column)) and not np.isnan(typed[1]).all():
        if _are_long_codes(column, *typed):
            return Distinct.of(column.name, column)
        return Quantity.fit(typed[0], check_finite(typed[1], column.name))
    if len(lengths := vector_lengths(column)) == 1:
        return Vector(lengths.pop())
    distinct = Distinct.of(column.name, column)
    texts = [text for text in map(as_text, distinct.values) if text]
    if _is_boolean(column, distinct) or any(map(_CODE.fullmatch, texts)):
        return distinct
    notations = [PLAIN] if all(map(read_value, distinct.values)) else find_notations(distinct.values)
    readings = notations[0].read(distinct.values) if len(notations) == 1 else [None]
    measures = {reading and reading[0] for reading in readings} - {"gap"}
    if measures == {"naive", "aware"}:
        raise ValueError(
            f"Column {column.name!r} mixes dates with and without a time zone. Give each its zone with "
            "tz_localize or, if all bare ones are UTC, use pd.to_datetime(..., utc=True, format='ISO8601')."
        )
    if len(measures) != 1 or not (measure := measures.pop()):
        return distinct
    amounts = check_finite(
        distinct.per_row([reading[1] for reading in readings if reading], np.nan), column.name
    )
    if _are_long_codes(column, measure, amounts):
        return distinct
    if doubt := doubt_about_points(distinct):
        doubts[column.name] = doubt
    quantity = Quantity.fit(measure, amounts)
    digits = (
        notations[0] == PLAIN and measure == "number" and quantity.step == 1 and any(map(str.isdigit, texts))
    )
    return replace(quantity, notation=notations[0], lenient=digits or notations[0] != PLAIN)


def _are_long_codes(column: pd.Series, measure: str, amounts: np.ndarray) -> bool:
    """Whether they are integers that floats no longer tell apart."""
    if measure != "number" or column.dtype.kind == "f" or not (np.abs(amounts) >= 2**53).any():
        return False
    return len(np.unique(amounts[~np.isnan(amounts)])) < 0.99 * column[~np.isnan(amounts)].nunique()


def _is_boolean(column: pd.Series, distinct: Distinct) -> bool:
    # True equals 1, so the distinct values cannot tell which of the two the cells hold.
    return set(distinct.values) <= {0, 1} and infer_dtype(column[distinct.codes >= 0]) == "boolean"
