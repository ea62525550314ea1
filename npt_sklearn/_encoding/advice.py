"""Tells the user when a column is probably not what was meant, and how to convert it."""

import math
import re

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .columns import RawColumn
from .columns.vector import vector_lengths
from .parsing import MEASURES, PLAIN, Notation, Reading, find_readings, nine_in_ten, read_typed, read_value
from .patterns import SLOT
from .values import Distinct, as_text

# Leading zeros, more digits than a float holds, or a letter that is no part of a word or a unit.
_CODE = re.compile(r"0\d+|\d{16,}|[A-Za-z](?![a-z]).*\d|\d+-?[A-Z]")
_PADDED_AMOUNT = re.compile(r"0\d+\D.*")
_PRINTED_VECTOR = re.compile(r"[\[(]\s*(-?\d*\.\d*(e[-+]?\d+)?[,\s]*){2}.*", re.DOTALL)
_THREE_DIGIT_TAGS = re.compile(r"[1-9]\d{0,2}([ ,][1-9]\d\d)*")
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
        if nine_in_ten(delimited.sum(), len(texts)):
            raise ValueError(
                f"X is a single column of text full of {plural}, such as {texts[0]!r:.60}. The file was "
                f"probably read with the wrong separator: try pd.read_csv(..., sep={mark!r}). "
                "If it really is one column, name it in categorical_features."
            )


def code_cells(column: Distinct, reading: Reading) -> np.ndarray:
    """(rows,): the cells that show whole numbers to be codes. One stray value, or some among junk, do not."""
    marked = column.matches(_CODE if SLOT in reading.notation.patterns else _PADDED_AMOUNT)
    numbers = reading.amounts[np.isfinite(reading.amounts)]
    are_common = not nine_in_ten(reading.n_filled - marked.sum(), reading.n_filled)
    are_several = len(np.unique(column.codes[marked])) > 1 and (numbers % 1 == 0).all()
    outnumber_junk = marked.sum() > (reading.odd & ~marked).sum()
    return marked & (reading.measure == "number" and (are_common or are_several) and outnumber_junk)


def doubt_about(raw: RawColumn, has_few_values: bool = False) -> str | None:
    """What to say of a column that is not read as numbers, dates or vectors, though many cells look so."""
    column = raw.distinct
    filled, lengths = column.codes >= 0, vector_lengths(raw.cells)
    if _are_many((lengths > 0).sum(), filled.sum()):
        usual = np.bincount(lengths[lengths > 0]).argmax()
        odd = column.quote((lengths >= 0) & (lengths != usual))
        extent = f"from {lengths[lengths >= 0].min()} to {lengths.max()} numbers a cell"
        return f"has {extent}, as in {odd}; pad them with NaN to one length, and put None for other cells"
    if _are_many((printed := column.matches(_PRINTED_VECTOR)).sum(), filled.sum()):
        example = column.quote(printed)
        return f"has printed vectors cut short or of several lengths, as in {example}; pass lists"
    if not raw.readings:
        return None
    reading = raw.readings[0]
    looks = f"looks like {MEASURES[reading.measure]}"
    if (codes := code_cells(column, reading)).any():
        are_rare = nine_in_ten(reading.n_filled - codes.sum(), reading.n_filled)
        if not are_rare or len({len(str(value)) for value in column.values}) == 1:
            return doubt_about_digits(raw)
        return f"{looks}, but {column.quote(codes)} looks like a code; if not, {conversion(raw)}"
    is_prose = len(reading.notation.patterns[0].split()) > 3
    if is_prose or (reading.notation.is_compound and (reading.holds or has_few_values)):
        return None  # It has few values, or holds text, names or IDs.
    has_only_symbols = reading.notation.decimal and not reading.notation.patterns[0][-1].isalpha()
    if has_few_values and reading.measure == "number" and not has_only_symbols:
        return None  # "1st" and "2nd", or "2" and "more", do well as levels
    if reading.holds:  # and yet is not used: it is ambiguous, or the labels have shown it to hold IDs
        is_ambiguous = len(raw.readings) > 1 or (has_few_values and has_only_symbols)
        return f"{looks}, but {ambiguity(raw)}" if is_ambiguous else doubt_about_digits(raw)
    are_many = _are_many(reading.n_filled - reading.odd.sum(), reading.n_filled)
    return f"{looks}, but {oddity(column, reading)}" if are_many else None


def may_be_tags(column: Distinct, n_needed: int) -> bool:
    """Whether groups of digits may be tags. Among `n_needed` real numbers, some group would start with 0."""
    found = [_THREE_DIGIT_TAGS.fullmatch(as_text(value) or str(value)) for value in column.values]
    return all(found) and sum(bool(each and each[1]) for each in found) >= n_needed


def _are_many(part: int, whole: int) -> bool:
    return 3 * part >= whole > 0


def doubt_about_digits(raw: RawColumn) -> str | None:
    """Say if whole numbers look like dates. Counts from 1970 must be recent, or any large number would do."""
    some = RawColumn(raw.name, raw.cells.dropna().iloc[:: math.isqrt(raw.cells.count())])
    for dates in find_readings(some.distinct, dates_in_digits=True):
        first, last = np.nanquantile(dates.amounts, [0, 1]).astype("M8[s]").astype("M8[D]")
        are_recent = np.datetime64("1990") <= first and last < np.datetime64("2040")
        if dates.holds and first < last and (are_recent or dates.notation.formats):
            cell = some.distinct.quote(~np.isnan(dates.amounts))
            return f"looks like dates, as in {cell}; name it in time_feature, or {conversion(some, [dates])}"
    return None


def oddity(column: Distinct, reading: Reading) -> str:
    """The cells that are not written as the others are, and what to do about them."""
    fix = "correct them, or replace them with None"
    if SLOT not in reading.notation.patterns:
        fix = "write them in that one unit, or replace them with None"
    elif reading.measure == "number" and reading.notation == PLAIN:
        fix = "correct them, or make gaps of them with pd.to_numeric(..., errors='coerce')"
    elif reading.measure == "time":
        fix += "; if the column holds durations, write them as h:mm:ss"
    written = reading.notation.describe(reading.measure)
    extent = f"{reading.odd.sum():,} of its {reading.n_filled:,} filled cells"
    return f"{extent} are not {written}, such as {column.quote(reading.odd)}; {fix}"


def ambiguity(raw: RawColumn) -> str:
    """A cell that has two meanings, and how to say which is meant."""
    first, last = raw.readings[0], raw.readings[-1]
    cells = np.abs(first.amounts - last.amounts) > 0
    cells = cells if cells.any() else first.amounts % 1 > 0
    return f"{raw.distinct.quote(cells)} can be read in two ways; {conversion(raw)}"


def conversion(raw: RawColumn, readings: list[Reading] | None = None) -> str:
    """How to give the column a dtype. `errors="coerce"` is advised only where it loses nothing readable."""
    reading, *rivals = readings or raw.readings
    notation = reading.notation
    if notation.decimal:
        unit = notation.patterns[0].replace(SLOT, "").strip()
        marks = "pass thousands=',' or else decimal=',', thousands='.' to pd.read_csv"
        return f"remove {unit!r} and {marks}" if unit else marks
    if notation.epoch_unit:
        counts = "pd.to_numeric(..., errors='coerce')"
        return f"convert it with pd.to_datetime({counts}, unit={notation.epoch_unit!r})"
    if not notation.formats:
        return "convert it with pd.to_numeric(..., errors='coerce'), which makes gaps of the words"
    options = " or ".join(f"format={each.notation.formats[0]!r}" for each in (reading, *rivals))
    if (Notation(formats=notation.formats[:1]).read(raw.distinct, reading.measure).odd > reading.odd).any():
        options = "format='mixed', dayfirst=True or False"
    cells = "pd.Series(..., dtype='Int64').astype(str)" if read_typed(pd.Series(raw.cells)) else "..."
    return f"convert it with pd.to_datetime({cells}, {options}, errors='coerce')"


def lost_digits(cells: pd.Series) -> str | None:
    """Say if IDs come as floats that are too coarse to hold every whole number."""
    values = cells.cat.categories if cells.dtype == "category" else cells
    floats = np.asarray(values if infer_dtype(values).startswith(("floating", "mixed")) else [])
    if floats.dtype == object:
        floats = np.array([cell for cell in floats if isinstance(cell, float | np.floating) and cell == cell])
    if not (coarse := floats[np.spacing(np.abs(floats)) > 1]).size:
        return None
    return (
        f"has IDs such as {coarse[0]:.0f} as {floats.dtype}, which has lost their last digits, so they merge "
        "or stop matching; read them from their source with dtype='Int64' or dtype=str"
    )


def misfit_error(raw: RawColumn, odd: np.ndarray, measure: str) -> ValueError:
    """Make the error for cells that cannot be read as the column's were in `fit`."""
    value = raw.distinct.values[raw.distinct.codes[odd.argmax()]]
    parsed, found = read_value(value), raw.readings[0] if raw.readings else None
    remedy = "correct it, or replace it with None to make it a gap"
    if parsed and {measure, parsed[0]} == {"naive", "aware"}:
        remedy = "set or remove the time zone with .dt.tz_localize"
    elif found and found.measure == measure and (measure == "number" or found.notation.formats):
        remedy = conversion(raw)
    return ValueError(
        f"Column {raw.name!r} held {MEASURES[measure]} in fit, but now contains {value!r:.80}. "
        f"{remedy[0].upper()}{remedy[1:]}."
    )
