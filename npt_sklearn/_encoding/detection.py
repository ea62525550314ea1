"""Decides how each column is read, and tells the user where that may come as a surprise."""

import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .levels import FEW_LEVELS, Vocabulary, frequent, level_limit
from .parsing import check_finite, read_typed, read_value
from .quantities import Quantity
from .values import Distinct, as_text, listing

Column = Quantity | Vocabulary

# Leading zeros, or more digits than a float holds.
_CODE = re.compile(r"0\d+|\d{16,}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_LIKE = re.compile(
    rf"(\d\d?(?P<a>[-/.])\d\d?(?P=a)(\d\d|\d{{4}})|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d{{4}}"
    rf"|(\w{{3,9}},? )?(\d\d?[- ]?{_MONTH}|{_MONTH}( \d\d?(st|nd|rd|th)?)?),?[- ]?\d{{2,4}})([T ,].*)?",
    re.IGNORECASE,
)
_NUMBER_LIKE = re.compile(r"[-+−(]?[$€£¥₹]? ?[-−]?(\d{1,3}([,.' \xa0]\d{2,3})+|\d+)([.,]\d+)? ?[%$€£]?\)?")
_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas"}


def detect_columns(frame: pd.DataFrame, categorical_features: Any) -> list[Column]:
    declared = _declared(categorical_features, frame.columns.tolist())
    found: dict[int, Column] = {}
    categorical: dict[int, Distinct] = {}
    doubts: dict[Hashable, str] = {}
    for j, (name, column) in enumerate(frame.items()):
        chosen = j in declared or isinstance(column.dtype, pd.CategoricalDtype)
        result = Distinct.of(column) if chosen else _detect(column)
        if isinstance(result, Quantity):
            found[j] = result
            continue
        categorical[j] = result
        if not chosen and frame.shape[1] == 1:
            _check_not_delimited(result)
        if not chosen and (doubt := _doubt(result)):
            doubts[name] = doubt
    limit = level_limit([int(frequent(column.counts()).sum()) + 1 for column in categorical.values()])
    vocabularies = {j: Vocabulary.fit(column, limit) for j, column in categorical.items()}
    _warn(doubts, {categorical[j].name: vocabulary for j, vocabulary in vocabularies.items()})
    found.update(vocabularies)
    return [found[j] for j in range(frame.shape[1])]


def _detect(column: pd.Series) -> Quantity | Distinct:
    """A quantity if every value is one, of the same measure; else the values, to be used as levels."""
    if (typed := read_typed(column)) and not np.isnan(typed[1]).all():
        return Quantity.fit(typed[0], check_finite(typed[1], column.name))
    distinct = Distinct.of(column)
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
    return Quantity.fit(measures.pop(), check_finite(distinct.spread(amounts, np.nan), column.name))


def _is_boolean(column: pd.Series, distinct: Distinct) -> bool:
    # True equals 1, so the distinct values cannot tell which of the two the cells hold.
    return set(distinct.values) <= {0, 1} and infer_dtype(column[distinct.codes >= 0]) == "boolean"


def _declared(features: Any, names: list[Hashable]) -> set[int]:
    """The positions that `categorical_features` selects."""
    if features is None or (isinstance(features, str) and features == "auto"):
        return set()
    if not pd.api.types.is_list_like(features) or isinstance(features, dict):
        raise ValueError(
            "categorical_features must be 'auto', or a list of names, of positions or of one boolean for "
            f"each column; got {features!r}."
        )
    features = list(features)
    if not any(isinstance(feature, bool | np.bool_) for feature in features):
        positions = {name: j for j, name in enumerate(names)}
        return {_position(feature, positions) for feature in features}
    if len(features) != len(names) or infer_dtype(features, skipna=False) != "boolean":
        raise ValueError(
            f"As a mask, categorical_features needs one boolean for each of the {len(names)} columns; "
            f"got {len(features)} entries: {listing(features)}."
        )
    return set(np.flatnonzero(features).tolist())


def _position(feature: Any, positions: dict[Hashable, int]) -> int:
    if isinstance(feature, int | np.integer) and 0 <= feature < len(positions):
        if positions.get(feature, feature) != feature:
            raise ValueError(
                f"categorical_features has {feature}, which is the position of one column and the name of "
                "another. Pass a boolean mask instead."
            )
        return int(feature)
    if isinstance(feature, Hashable) and feature in positions:
        return positions[feature]
    raise ValueError(
        f"categorical_features has {feature!r}, which is neither a position from 0 to {len(positions) - 1} "
        f"nor one of the columns: {listing(positions)}."
    )


def _sample_texts(column: Distinct) -> list[str]:
    """Up to about 1,000 of the column's distinct texts, whatever the order of the rows."""
    texts = sorted(text for text in map(as_text, column.values) if text)
    return [text[:1000] for text in texts[:: 1 + len(texts) // 1000]]


def _check_not_delimited(column: Distinct) -> None:
    texts = _sample_texts(column)
    for mark, plural in _DELIMITERS.items():
        counts = np.array([text.count(mark) for text in texts])
        if isinstance(column.name, str) and mark in column.name:
            delimited = counts >= column.name.count(mark)
        else:  # without a header to go by, only many fields of a fixed number tell a file from a list of tags
            delimited = (counts == counts.max(initial=0)) & (counts >= 2) & (mark in ";\t")
        if texts and delimited.mean() >= 0.9:
            raise ValueError(
                f"X is a single column of text full of {plural}, such as {texts[0]!r:.60}. The file was "
                f"probably read with the wrong separator: try pd.read_csv(..., sep={mark!r}). "
                "If it really is one column, name it in categorical_features."
            )


def _doubt(column: Distinct) -> str | None:
    """What to say of a categorical column that looks as if it were meant as numbers or dates."""
    texts = _sample_texts(column)
    unread = [text for text in texts if read_value(text) is None]
    if not unread:
        return None
    enough, example = 0.9 * len(texts), f"{unread[0]!r:.40}"
    if sum(bool(_DATE_LIKE.fullmatch(text)) for text in texts) >= enough:
        return f"looks like dates but has {example}; convert it with pd.to_datetime(..., format=...)"
    formatted = [text for text in unread if _NUMBER_LIKE.fullmatch(text)]
    if formatted and len(texts) - len(unread) + len(formatted) >= enough:
        return (
            f"looks like numbers but has {formatted[0]!r:.40}; remove the symbols and use pd.to_numeric, "
            "or pass thousands= or decimal= to pd.read_csv"
        )
    if len(column.values) > FEW_LEVELS and len(unread) <= 0.1 * len(column.values) * min(
        1, len(texts) / sum(as_text(value) is not None for value in column.values)
    ):
        return f"holds numbers but also {example}; convert it with pd.to_numeric(..., errors='coerce')"
    return None


def _warn(doubts: dict[Hashable, str], vocabularies: dict[Hashable, Vocabulary]) -> None:
    if doubts:
        lines = [
            f"- {name!r} ({'ignored' if vocabularies[name].ignored else 'read as categories'}) {doubt}."
            for name, doubt in doubts.items()
        ]
        _emit(
            ["Some text columns are ambiguous. To keep one as categories, name it in categorical_features."],
            lines,
        )
    lines = [
        f"- {name!r}: {_fate(vocabulary)}."
        for name, vocabulary in vocabularies.items()
        if vocabulary.is_open and name not in doubts
    ]
    if lines:
        _emit(
            ["Some columns have many rare values, like IDs or free text. Drop them or extract features."],
            lines,
        )


def _fate(vocabulary: Vocabulary) -> str:
    if vocabulary.levels:
        return f"{len(vocabulary.levels):,} frequent values are kept and the rest pooled"
    return "ignored" if vocabulary.ignored else "used only as present or missing"


def _emit(heading: list[str], lines: Sequence[str]) -> None:
    warnings.warn("\n".join([*heading, *lines]), UserWarning, stacklevel=5)
