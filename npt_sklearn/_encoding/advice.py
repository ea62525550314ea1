"""Tells the user when a column is probably not what was meant, and how to convert it."""

import re
from collections import Counter
from collections.abc import Hashable

import numpy as np

from .columns import RawColumn
from .columns.vector import vector_lengths
from .parsing import MEASURES, find_notations, read_value
from .values import Distinct, as_text

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_LIKE = re.compile(
    rf"(\d\d?(?P<a>[-/.])\d\d?(?P=a)(\d\d|\d{{4}})|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d{{4}}"
    rf"|(\w{{3,9}},? )?(\d\d?[- ]?{_MONTH}|{_MONTH}( \d\d?(st|nd|rd|th)?)?),?[- ]?\d{{2,4}})([T ,].*)?",
    re.IGNORECASE,
)
_NUMBER_LIKE = re.compile(r"[-+−(<>~]?[$€£¥₹]? ?[-−]?\d[\d,.' \xa0]* ?(?P<unit>[%$€£+]|[^\W\d_]{1,8}\.?)?\)?")
_PRINTED_VECTOR = re.compile(r"[\[(]\s*(-?\d*\.\d*(e[-+]?\d+)?[,\s]*){2}")
MIN_AMOUNTS = 10  # distinct values with a word after them. Fewer, such as "1st" and "2nd", do well as levels
_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas"}


def _check_not_delimited(column: Distinct) -> None:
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


def doubt_about(raw: RawColumn) -> str | None:
    """What to say of a column that is not read as numbers or dates, and looks as if it should be."""
    column = raw.distinct
    if raw.is_only_column:
        _check_not_delimited(column)
    if lengths := vector_lengths(raw.cells):
        return f"has from {min(lengths)} to {max(lengths)} numbers a cell; pad them with NaN to one length"
    values = column.values[:: len(column.values) // 20_000 + 1]
    results = [read_value(value) for value in values]
    texts = map(as_text, values)
    unread = sorted(text[:100] for text, parsed in zip(texts, results, strict=True) if text and not parsed)
    if not unread:
        return None
    measures = Counter(parsed[0] for parsed in results if parsed)
    most = 0.9 * (len(values) - measures["gap"])
    if sum(bool(_PRINTED_VECTOR.match(text)) for text in unread) >= most:
        return f"looks like printed vectors, such as {unread[0]!r:.40}; turn each into a list of numbers"
    if (
        measures["naive"] + measures["aware"] + sum(bool(_DATE_LIKE.fullmatch(text)) for text in unread)
        >= most
    ):
        return f"looks like dates but has {unread[0]!r:.40}; {_convert_dates(unread)}"
    formatted = [match for text in unread if (match := _NUMBER_LIKE.fullmatch(text))]
    if len(values) < MIN_AMOUNTS:
        formatted = [match for match in formatted if not (match["unit"] or "").isalpha()]
    if measures["number"] + len(formatted) >= most:
        example = formatted[0][0] if formatted else unread[0]
        return f"looks like numbers but has {example!r:.40}; {_convert_numbers(unread)}"
    return None


def doubt_about_points(column: Distinct) -> str | None:
    """For numbers such as "950" and "1.200", which are read with a decimal point."""
    texts = [as_text(value) or "" for value in column.values]
    dotted = sorted(text for text in texts if "." in text)
    grouped = all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) for text in dotted)
    if grouped and any(text.endswith("0") for text in dotted) and any(map(str.isdigit, texts)):
        return f"has {dotted[0]!r}; if that is thousands, pass thousands='.', decimal=',' to pd.read_csv"
    return None


def misfit_error(column: Distinct, value: Hashable, measure: str) -> ValueError:
    """For a value that cannot be read as the column's values were in `fit`."""
    parsed = read_value(value)
    unread = [text for other in column.values if (text := as_text(other)) and not read_value(other)]
    if parsed and {measure, parsed[0]} == {"naive", "aware"}:
        remedy = "set or remove the time zone with .dt.tz_localize"
    elif measure == "number":
        remedy = _convert_numbers(unread)
    elif measure in ("naive", "aware"):
        remedy = _convert_dates(unread)
    else:
        remedy = "correct it, or replace it with None to make it a gap"
    return ValueError(
        f"Column {column.name!r} held {MEASURES[measure]} in fit, but now contains {value!r:.80}. "
        f"{remedy[0].upper()}{remedy[1:]}."
    )


def _convert_dates(unread: list[str]) -> str:
    """Without a format, pandas guesses at the order of day and month."""
    formats = [notation.date_format for notation in find_notations(unread) if notation.date_format]
    options = " or ".join(f"format={date_format!r}" for date_format in formats) or "format=..."
    return f"convert it with pd.to_datetime(..., {options}), and mark what is no date with None"


def _convert_numbers(unread: list[str]) -> str:
    """`errors="coerce"` would turn the numbers that have separators or units into gaps."""
    if not any(re.search(r"\d", text) for text in unread):
        return "convert it with pd.to_numeric(..., errors='coerce'), which makes gaps of the words"
    if all(re.fullmatch(r"[-+]?[\d.,]+", text) for text in unread):
        return "say which mark is which: pass thousands=',' or else decimal=',', thousands='.' to pd.read_csv"
    return "bring the values to one unit, remove the symbols and separators, and use pd.to_numeric"
