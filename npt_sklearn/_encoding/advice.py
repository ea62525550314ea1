"""Tells the user when a text column is probably not what was meant, and how to convert it."""

import inspect
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .levels import Vocabulary
from .parsing import read_value
from .values import Distinct, as_text
from .vectors import vector_lengths

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_LIKE = re.compile(
    rf"(\d\d?(?P<a>[-/.])\d\d?(?P=a)(\d\d|\d{{4}})|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d{{4}}"
    rf"|(\w{{3,9}},? )?(\d\d?[- ]?{_MONTH}|{_MONTH}( \d\d?(st|nd|rd|th)?)?),?[- ]?\d{{2,4}})([T ,].*)?",
    re.IGNORECASE,
)
_NUMBER_LIKE = re.compile(r"[-+−(]?[$€£¥₹]? ?[-−]?(\d{1,3}([,.' \xa0]\d{2,3})+|\d+)([.,]\d+)? ?[%$€£]?\)?")
_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas"}


def check_not_delimited(column: Distinct) -> None:
    """Refuses the only column of a table if it holds the lines of a file."""
    texts = sorted(filter(None, map(as_text, column.values)))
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


def doubt_about(column: Distinct, cells: pd.Series) -> str | None:
    """What to say of a categorical column that looks as if it were meant as numbers or dates."""
    if lengths := vector_lengths(cells):
        return f"has from {min(lengths)} to {max(lengths)} numbers a cell; pad them with NaN to one length"
    readings = [read_value(value) for value in column.values]
    texts = map(as_text, column.values)
    unread = sorted(text for text, reading in zip(texts, readings, strict=True) if text and not reading)
    if not unread:
        return None
    measures = Counter(reading[0] for reading in readings if reading)
    most, example = 0.9 * (len(column.values) - measures["gap"]), f"{unread[0]!r:.40}"
    if (
        measures["naive"] + measures["aware"] + sum(bool(_DATE_LIKE.fullmatch(text)) for text in unread)
        >= most
    ):
        return f"looks like dates but has {example}; convert it with pd.to_datetime(..., format=...)"
    formatted = [text for text in unread if _NUMBER_LIKE.fullmatch(text)]
    if measures["number"] + len(formatted) < most:
        return None
    if formatted:
        return (
            f"looks like numbers but has {formatted[0]!r:.40}; remove the symbols and use pd.to_numeric, "
            "or pass thousands= or decimal= to pd.read_csv"
        )
    return f"is mostly numbers but has {example}; convert it with pd.to_numeric(..., errors='coerce')"


def warn_about(doubts: dict[Hashable, str], vocabularies: dict[Hashable, Vocabulary]) -> None:
    """One warning for the ambiguous columns and one for those like IDs. No column is named in both."""
    _warn(
        "Some columns are ambiguous. If one does hold categories, name it in categorical_features.",
        [f"{name!r} ({_treatment(vocabularies.get(name))}) {doubt}" for name, doubt in doubts.items()],
    )
    _warn(
        "Some columns have many rare values, like IDs or free text. Drop them, or derive features from them.",
        [
            f"{name!r}: {_treatment(vocabulary)}"
            for name, vocabulary in vocabularies.items()
            if vocabulary.is_open and name not in doubts
        ],
    )


def _treatment(vocabulary: Vocabulary | None) -> str:
    if vocabulary is None:
        return "read as IDs or text"
    if vocabulary.ignored:
        return "ignored"
    if not vocabulary.levels:
        return "read only as present or missing"
    pooled = ", with the rarer values pooled" if vocabulary.is_open else ""
    return f"read as {len(vocabulary.levels):,} categories{pooled}"


def _warn(heading: str, lines: Sequence[str]) -> None:
    if not lines:
        return
    # Point at the user's call, however deep in the package this is.
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("npt_sklearn."):
        frame, level = frame.f_back, level + 1
    warnings.warn("\n- ".join([heading, *lines]), UserWarning, stacklevel=level)
