"""Numbers, dates, durations and times of day, as typed or as people write them, to float64.

Times are counted in seconds. A `Notation` covers units, grouped digits and local date formats.
"""

import datetime as dt
import math
import re
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from .._frozen import GAP_WORDS
from .._saved import saved
from .values import NUMBER_TYPES, as_text, infinity_error

# What a float can stand for, with the words that messages use. Dates count from 1970, in UTC if aware.
MEASURES = {
    "number": "numbers",
    "naive": "dates without a time zone",
    "aware": "dates with a time zone",
    "duration": "durations",
    "time": "times of day",
}
EPOCH = dt.datetime(1970, 1, 1)
DAY = 86_400.0

_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_TIME = re.compile(_CLOCK, re.ASCII)
_DATE = re.compile(rf"\d{{4}}-\d\d(-\d\d([T ]{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)?)?)?", re.ASCII)
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?)"
_AMOUNT = re.compile(
    rf"(?P<before>[-+(]?)(?P<prefix>{_CURRENCY})? ?(?P<sign>[-+(]?)(?P<digits>\d[\d.,' ]*\d|\d|[.,]\d+)"
    rf" ?(?P<suffix>[%‰$€£¥₹₩₽₺₪฿]|[°/]?[^\W\d_]{{1,12}}(?:[/ ][^\W\d_]{{1,12}})?[.²³]?)?(?P<after>\)?)"
)
_PLAIN_MARKS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": "'"})
_GROUPING = {".": ",", ",": "."}  # by the decimal mark
N_GUESSES = 12

Parsed = tuple[str, float]  # a measure, and an amount of it


def parse_text(text: str) -> float | dt.datetime | dt.time | None:
    """The number or ISO 8601 date or time that the text spells, if any."""
    if _NUMBER.fullmatch(text):
        return float(text)
    try:
        if _DATE.fullmatch(text):
            return dt.datetime.fromisoformat(text if len(text) > len("2000-01") else f"{text}-01")
        if _TIME.fullmatch(text):
            return dt.time.fromisoformat(text)
    except ValueError:  # the 13th month, or the 25th hour
        pass
    return None


def read_value(value: Any) -> Parsed | None:
    """Reads one canonical value. A word for a gap has the measure "gap"; any other word gives None."""
    if (text := as_text(value)) is not None:
        if text.lower() in GAP_WORDS:
            return "gap", math.nan
        value = parse_text(text)
    if isinstance(value, NUMBER_TYPES):
        try:
            return "number", float(value)
        except OverflowError:
            return "number", math.inf
    if isinstance(value, pd.Period):
        value = value.start_time
    if isinstance(value, pd.Timestamp):
        whole, micro = divmod(int(value.to_datetime64().astype("M8[us]").view(np.int64)), 10**6)
        return "aware" if value.tzinfo else "naive", whole + micro / 1e6
    if isinstance(value, dt.datetime):
        elapsed = value - (EPOCH.replace(tzinfo=dt.UTC) if value.tzinfo else EPOCH)
        whole = elapsed.days * 86_400 + elapsed.seconds
        return "aware" if value.tzinfo else "naive", whole + elapsed.microseconds / 1e6
    if isinstance(value, pd.Timedelta):
        return "duration", float(_seconds(value.to_timedelta64()))
    if isinstance(value, dt.time):
        return "time", value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    return None


def _seconds(times: Any) -> np.ndarray:
    """datetime64 or timedelta64 -> the same floats whatever their unit, and as `read_value` gives."""
    if times.dtype.kind == "M":
        times = times.astype("M8[us]") if np.datetime_data(times.dtype)[0] == "ns" else times
        times = times - np.datetime64(0, "s")
    per_second = np.timedelta64(1, "s").astype(times.dtype).astype(np.int64)
    whole, rest = np.divmod(times.astype(np.int64), per_second)
    return np.where(np.isnat(times), np.nan, whole + rest / per_second)


def holds_floats(objects: np.ndarray) -> bool:
    """Whether every object is a number, booleans aside, that a float64 can stand for."""
    if infer_dtype(objects.ravel(), skipna=False) not in ("floating", "integer", "mixed-integer-float"):
        return False
    try:
        objects.astype(np.float64)
    except OverflowError:
        return False
    return True


def read_typed(column: pd.Series) -> tuple[str, np.ndarray] | None:
    """The measure and amounts of a column whose types tell them; None if each value must be looked at."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    dtype = column.dtype
    if dtype.kind in "iuf":
        return "number", column.to_numpy(np.float64, na_value=np.nan)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "aware", _seconds(column.dt.tz_convert(None).to_numpy())
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "mM":
        times = column.array.__arrow_array__().to_numpy()  # in UTC, if it has a zone
        aware = getattr(dtype.pyarrow_dtype, "tz", None)
        return "duration" if dtype.kind == "m" else "aware" if aware else "naive", _seconds(times)
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return "naive" if dtype.kind == "M" else "duration", _seconds(column.to_numpy())
    if pd.api.types.is_object_dtype(dtype) and holds_floats(column.to_numpy()):
        return "number", column.to_numpy(np.float64)
    return None


def check_finite(amounts: np.ndarray, name: Hashable) -> np.ndarray:
    if np.isinf(amounts).any():
        raise infinity_error(name)
    return amounts


@dataclass(frozen=True)
class Notation:
    """How a column's text is read, where it is no plain number or ISO date. By default, it is not."""

    prefix: str = ""
    suffix: str = ""
    decimal: str = ""  # the mark
    date_format: str = ""

    def read(self, values: Sequence[Hashable]) -> list[Parsed | None]:
        """None for a value that it cannot read."""
        if self.decimal:
            return [self._read_number(value) for value in values]
        results = [read_value(value) for value in values]
        if self.date_format:
            texts = {i: text for i, value in enumerate(values) if (text := as_text(value))}
            zoned = "%z" in self.date_format.lower()
            dates = pd.to_datetime(list(texts.values()), format=self.date_format, errors="coerce", utc=zoned)
            for i, date in zip(texts, dates, strict=True):
                results[i] = results[i] if pd.isna(date) else read_value(date)
        return results

    def describe(self) -> str:
        if self.decimal:
            return f"numbers like {self.write_number(12.5)!r}"
        return f"dates of the form {self.date_format!r}" if self.date_format else "digits"

    def write_number(self, number: float) -> str:
        digits = np.format_float_positional(number, trim="-").replace(".", self.decimal)
        return f"{self.prefix}{digits}{' ' * self.suffix[:1].isalpha()}{self.suffix}"

    def _read_number(self, value: Hashable) -> Parsed | None:
        if not (parts := _split(value)):
            return read_value(value)
        same_suffix = _unit(parts["suffix"]) in ("", _unit(self.suffix))
        same_unit = parts["prefix"] in (None, self.prefix) and same_suffix
        grouping = re.escape(_GROUPING[self.decimal])
        whole = rf"\d*|[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{2,3}})*[{grouping}' ]\d{{3}}"
        well_formed = re.fullmatch(rf"({whole})(?:{re.escape(self.decimal)}(\d+))?", parts["digits"])
        sign = parts["before"] + parts["sign"] + parts["after"]
        if not (same_unit and well_formed and sign in ("", "+", "-", "()")):
            return None
        amount = float(re.sub(r"\D", "", well_formed[1]) + f".{well_formed[2] or 0}")
        return "number", -amount if sign in ("-", "()") else amount

    def get_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Notation":
        notation = cls(**{name: saved(state, name, str) for name in cls.__dataclass_fields__})
        if notation.decimal not in ("", *_GROUPING):
            raise ValueError("The saved decimal mark of a column is not valid.")
        return notation


PLAIN = Notation()


def find_notations(values: Sequence[Hashable]) -> list[Notation]:
    """Those that read every value, and differ in what they read. With several, the column is ambiguous."""
    texts = sorted(text for value in values if (text := as_text(value)) and not _is_gap(text))
    sample = texts[:: len(texts) // N_GUESSES + 1]
    found: dict[tuple[float, ...], Notation] = {}
    for notation in _number_notations(texts, sample) + _date_notations(sample):
        if all(notation.read(sample)) and all(results := notation.read(texts)):
            found.setdefault(tuple(parsed[1] for parsed in results if parsed), notation)
    return list(found.values())


def _number_notations(texts: list[str], sample: list[str]) -> list[Notation]:
    """All must have one unit, though a zero may go without."""
    if not all(map(_split, sample)):
        return []
    amounts = [parts for parts in map(_split, texts) if parts and parts[0] != "0"]
    units = {(parts["prefix"] or "", _unit(parts["suffix"])) for parts in amounts}
    # Numbers with leading zeros are codes.
    if len(units) != 1 or any(re.match(r"0\d", parts["digits"]) for parts in amounts):
        return []
    prefix, suffix = amounts[-1]["prefix"] or "", amounts[-1]["suffix"] or ""
    # Dollars and pounds are written with a decimal point. Without a unit, "1,2" may be a list.
    if not prefix + suffix and all(re.fullmatch(r"\d|[1-9],[1-9]", text) for text in texts):
        return []
    marks = ["."] if prefix in ("$", "£") else [".", ","]
    return [Notation(prefix, suffix, mark) for mark in marks]


def _date_notations(sample: list[str]) -> list[Notation]:
    if not all(len(text) < 50 and re.search(r"\d\d", text) for text in sample):
        return []
    with warnings.catch_warnings(action="ignore"):  # of a format that goes against `dayfirst`
        guesses = {guess_datetime_format(text, dayfirst) for text in sample for dayfirst in (False, True)}
    formats = {
        guess for guess in guesses if guess and re.search("%[Yy]", guess) and re.search("%[mbB]", guess)
    }
    # The sample may show one order of day and month only, though the column allows both.
    formats |= {
        re.sub("%([dm])", lambda m: "%d" if m[1] == "m" else "%m", f)
        for f in formats
        if "%d" in f and "%m" in f
    }
    return [Notation(date_format=f) for f in sorted(formats) if not re.match(r"%Y\W*%d", f)]


def _split(value: Hashable) -> re.Match[str] | None:
    text = as_text(value)
    return _AMOUNT.fullmatch(text.translate(_PLAIN_MARKS)) if text and len(text) < 50 else None


def _unit(suffix: str | None) -> str:
    """A word is the same in any case and number. A symbol is not: "mWh" and "MWh" are far apart."""
    if not suffix or len(suffix) <= 2 or re.match("[mM][A-Z][a-z]", suffix):
        return suffix or ""
    return suffix.casefold().removesuffix("s")


def _is_gap(text: str) -> bool:
    parsed = read_value(text)
    return parsed is not None and parsed[0] == "gap"
