"""Numbers, dates, durations and times of day, as typed or as people write them, to float64.

Times are counted in seconds. A `Notation` covers patterns, grouped digits and local date formats.
"""

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from .._frozen import GAP_WORDS
from .._saved import saved
from .patterns import SLOT, common_patterns, key_of, split
from .values import NUMBER_TYPES, Distinct, as_text, infinity_error

# What a float can stand for, with the words that messages use. Dates count from 1970, in UTC if aware.
MEASURES = {
    "number": "numbers",
    "naive": "dates without a time zone",
    "aware": "dates with a time zone",
    "time": "times of day",
    "duration": "durations",
}
EPOCH = dt.datetime(1970, 1, 1)
DAY = 86_400.0

_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_TIME = re.compile(_CLOCK, re.ASCII)
_DATE = re.compile(rf"\d{{4}}-\d\d(-\d\d([T ]{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)?)?)?", re.ASCII)
_ROUND_THOUSANDS = re.compile(r"\D*[1-9]\d?\d?\.\d\d0\D*")
_UNDER_A_THOUSAND = re.compile(r"\D*[1-9]\d?\d?\D*")
# pandas would also take "1200 - 1300" and "1,5 h" for durations, and misread them.
_DURATION = re.compile(r"-?(\d+(\.\d+)? ?[dhmsw][a-z]*,? ?)*(\+?\d+(:[0-5]\d){2}(\.\d+)?)?", re.ASCII)
_ISO_DURATION = re.compile(r"^(-?)p(?:0y)?(?:0m)?((?:[\d.]+[wd])*)(?:t((?:[\d.]+[hms])+))?$")
_DURATION_UNITS = {"d": "D", "w": "W", "hrs": "h", "mins": "m", "secs": "s"}  # as pandas wants them
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_EPOCH_UNITS = ("s", "ms", "us", "ns")
_EPOCH_RANGE = tuple(pd.Timestamp(year).timestamp() for year in ("1973", "2100"))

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


@saved
@dataclass(frozen=True)
class Notation:
    """How a column's text is read, where it is no plain number or ISO date. By default, it is not."""

    decimal: str = ""  # This is the decimal mark, if the text holds numbers.
    patterns: tuple[str, ...] = (SLOT,)  # Such text has these patterns. The commonest comes first.
    formats: tuple[str, ...] = ()  # of dates, the commonest first. "%q" is the quarter
    epoch_unit: str = ""  # of numbers that count from 1970

    def read(self, column: Distinct, measure: str) -> "Reading":
        values = column.values
        results = list(map(self.read_number if self.decimal else read_value, values))
        amounts = np.array([each[1] if each and each[0] == measure else np.nan for each in results])
        filled = np.array([not each or each[0] != "gap" for each in results], dtype=bool)
        if measure != "number" and len(unread := np.flatnonzero(filled & np.isnan(amounts))):
            amounts[unread] = self.read_times([as_text(values[i]) or str(values[i]) for i in unread], measure)
        odd = np.append(filled & ~np.isfinite(amounts), False)
        return Reading(measure, self, np.append(amounts, np.nan)[column.codes], odd[column.codes])

    def read_times(self, texts: list[str], measure: str) -> np.ndarray:
        """Seconds, and NaN where a text cannot be read."""
        if measure == "duration":
            return _seconds(pd.to_timedelta(list(map(_as_duration, texts)), errors="coerce").to_numpy())
        if self.epoch_unit:
            counts = np.array([float(text) if _NUMBER.fullmatch(text) else np.nan for text in texts])
            seconds = counts / (pd.Timedelta(1, "s") / pd.Timedelta(1, self.epoch_unit))
            return np.where(seconds == seconds.clip(*_EPOCH_RANGE), seconds, np.nan)
        seconds = np.full(len(texts), np.nan)
        for date_format in _CLOCK_FORMATS if measure == "time" else self.formats:
            if unread := [i for i in np.flatnonzero(np.isnan(seconds)) if _may_be(texts[i], date_format)]:
                seconds[unread] = _read_dates([texts[i] for i in unread], date_format)
        return seconds % DAY if measure == "time" else seconds

    def describe(self, measure: str) -> str:
        if self.decimal:
            return f"numbers like {self.write([12.5] * len(self.patterns[0]))!r}"
        return f"dates of the form {self.formats[0]!r}" if self.formats else MEASURES[measure]

    @property
    def is_compound(self) -> bool:
        return len(self.patterns) > 1 or self.patterns[0].count(SLOT) > 1

    def write(self, numbers: Iterable[float], level: int = 0) -> str:
        """Put numbers into one of the patterns."""
        digits = (np.format_float_positional(each, trim="-").replace(".", self.decimal) for each in numbers)
        return re.sub(SLOT, lambda _: next(digits, "0"), self.patterns[level])

    def read_number(self, value: Hashable) -> Parsed | None:
        """The first number. A word that is one of the patterns has none, and so is a gap."""
        level, numbers = self._match(value)
        return ("number", numbers[0]) if numbers else ("gap", math.nan) if level is not None else None

    def read_patterns(self, column: Distinct) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's pattern, counted from 1 with 0 for none of them, and its numbers, (slots, rows)."""
        found = [*map(self._match, column.values), (0, [])]
        numbers = np.full((len(found), max(pattern.count(SLOT) for pattern in self.patterns)), np.nan)
        for row, (_, own) in zip(numbers, found, strict=True):
            row[: len(own)] = own
        return np.array([level or 0 for level, _ in found])[column.codes], numbers[column.codes].T

    def _match(self, value: Hashable) -> tuple[int | None, list[float]]:
        """A bare number is taken to have the commonest pattern, unless it is a pattern itself."""
        text, plain = as_text(value), read_value(value) or ("", math.nan)
        bare = (SLOT, [plain[1]]) if plain[0] == "number" else None
        pattern, numbers = (bare if text is None else split(text, self.decimal)) or ("", [])
        if plain[0] == "gap" or not all(map(math.isfinite, numbers)):
            return 0 if plain[0] == "gap" else None, []
        keys = list(map(key_of, self.patterns))
        level = keys.index(key_of(pattern)) + 1 if key_of(pattern) in keys else 1 if pattern == SLOT else None
        return level, numbers if level else []


PLAIN = Notation()
DATES_IN_DIGITS = [Notation(formats=("%Y%m%d",)), *(Notation(epoch_unit=unit) for unit in _EPOCH_UNITS)]
MONTHS_IN_DIGITS = Notation(formats=("%Y%m",))


def nine_in_ten(part: int, whole: int) -> bool:
    """The one rule for kinds: a column is of the kind that this many of its filled cells are."""
    return bool(part and part / whole >= 0.9)


class Reading(NamedTuple):
    """A column, read in one way."""

    measure: str
    notation: Notation
    amounts: np.ndarray  # (rows,), with NaN for gaps
    odd: np.ndarray  # (rows,): True for a filled cell that is not written in this way

    @property
    def n_filled(self) -> int:
        return int((self.odd | ~np.isnan(self.amounts)).sum())

    @property
    def holds(self) -> bool:
        return nine_in_ten(self.n_filled - self.odd.sum(), self.n_filled)


def find_readings(column: Distinct, dates_in_digits: bool = False) -> list[Reading]:
    """The different readings that leave the fewest cells odd, the likeliest first. They need not hold."""
    # Gaps and zeros show no notation, so the sample avoids them if it can.
    texts = [(as_text(value) or "").lower() for value in column.values]
    telling = column.per_row([text != "0" and text not in GAP_WORDS for text in texts], False)
    rows = np.flatnonzero(telling if telling.any() else column.codes >= 0)
    sample = column.take(np.random.default_rng(0).choice(rows, math.isqrt(len(rows)), replace=False))
    if all(isinstance(value, str) and not re.search(r"\d|inf", value.lower()) for value in sample.values):
        return []
    readings = []
    for measure, notation in _candidates(column, sample, dates_in_digits):
        if nine_in_ten(np.isnan(notation.read(sample, measure).amounts).sum(), len(sample.codes)):
            continue
        readings.append(reading := notation.read(column, measure))
        if notation == PLAIN and not reading.odd.any():
            break
    readings.sort(key=lambda each: each.odd.sum())
    different: dict[bytes, Reading] = {}
    for each in readings:
        if each.measure == readings[0].measure and each.odd.sum() == readings[0].odd.sum():
            different.setdefault(np.nan_to_num(each.amounts, posinf=0, neginf=0).tobytes(), each)
    return list(different.values())


def _candidates(column: Distinct, sample: Distinct, dates_in_digits: bool) -> Iterator[tuple[str, Notation]]:
    if dates_in_digits:
        yield from (("naive", notation) for notation in DATES_IN_DIGITS)
        return
    # Beside "950", "1.200" is likelier to be 1200: whoever leaves out ".000" would write "1.2".
    if column.matches(_ROUND_THOUSANDS).any() and column.matches(_UNDER_A_THOUSAND).any():
        yield from _number_notations(column, sample, ",")
    yield "number", PLAIN
    dates = _date_notations(sample)
    are_dates = any(each.read(sample, measure).odd.mean() < 2 / 3 for measure, each in dates)
    numbers = [] if are_dates else _number_notations(column, sample, ".,")
    # Where two read as many cells, "5 m" is a number, and "5h 12m" a duration.
    yield from (each for each in numbers if not each[1].is_compound)
    yield from ((measure, PLAIN) for measure in MEASURES if measure != "number")
    yield from _date_notations(column) if dates else ()
    yield from (each for each in numbers if each[1].is_compound)


def _number_notations(column: Distinct, sample: Distinct, marks: str) -> list[tuple[str, Notation]]:
    """One for each of these decimal marks. Dollars and pounds are written with a point."""
    trials = (Notation(mark, common_patterns(sample, mark)).read(sample, "number") for mark in marks)
    likely = [trial.notation.decimal for trial in trials if np.isfinite(trial.amounts).mean() > 0.1]
    notations = (Notation(mark, common_patterns(column, mark)) for mark in likely)
    return [("number", each) for each in notations if each.decimal == "." or each.patterns[0][0] not in "$£"]


def _date_notations(column: Distinct) -> list[tuple[str, Notation]]:
    """The formats of the commonest shapes: with the day before the month, and after it."""
    shapes: Counter[str] = Counter()
    for value, count in zip(column.values, column.counts().tolist(), strict=True):
        if (text := as_text(value)) and len(text) < 50 and re.search(r"\d\d", text):
            shapes[_shape(text)] += count
    formats = list(filter(None, map(_guess_format, sorted(shapes, key=lambda s: (-shapes[s], s))[:100])))
    if not formats:
        return []
    zoned = "%z" in formats[0].lower()
    formats += [re.sub("[ T,]*%[HI].*", "", each) for each in formats]  # midnight may be left out
    formats += [re.sub("%[bB]", month, each) for each in formats for month in ("%b", "%B")]
    formats = [each for each in dict.fromkeys(formats) if zoned == ("%z" in each.lower())]
    day_first = [re.sub(r"^([^Y]*)%m(\W+)%d", r"\1%d\2%m", each) for each in formats]
    orders = dict.fromkeys([tuple(day_first), tuple(formats)])
    return [("aware" if zoned else "naive", Notation(formats=order)) for order in orders]


def _shape(text: str) -> str:
    """A date like it, on 10 October 2010 at 10 AM. Of that, pandas can guess the format without a warning."""
    text = re.sub(r"(?<!\d)\d\d?(?!\d)", "10", re.sub(r"(?<!\d)(19|20)\d\d(?!\d)", "2010", text.title()))
    return re.sub(r"[AP]m\b", "AM", re.sub("Utc|Gmt", "UTC", text))


def _guess_format(shape: str) -> str | None:
    """pandas guesses only at whole dates: not at a month or a quarter, nor without the century."""
    if re.fullmatch(r"2010\W?Q10|(Q10\W|10[/-]|[A-Z][a-z]+\W+)2010", shape):
        with_month_name = re.sub("[A-Z][a-z]+", "%b", shape)
        return with_month_name.replace("2010", "%Y").replace("Q10", "Q%q").replace("10", "%m")
    if zone := re.search(r":10( AM)? (?!Oct|Sept)([A-Z][a-z]+t)\b", shape):  # such as EST, which pandas lacks
        return (_guess_format(shape.replace(zone[2], "UTC")) or "").replace("%Z", zone[2].upper())
    if not (guess := guess_datetime_format(shape)):
        with_century = re.sub(r"(?<!\d)10(?=$|[ ,]+10:)", "2010", shape, count=1)
        guess = (guess_datetime_format(with_century) or "").replace("%Y", "%y")
    return guess if re.search("%[Yy]", guess) and re.search("%[mbB]", guess) else None


def _may_be(text: str, date_format: str) -> bool:
    """pandas would read "today" in any format, "16:9" as a time, and "202111" as 1 January."""
    needed = {"%Y%m%d": r"\d{8}", "%Y%m": r"\d{6}", "%H:%M": r":\d\d"}.get(date_format, r"\d")
    return bool(re.search(needed, text))


def _read_dates(texts: list[str], date_format: str) -> np.ndarray:
    if "%q" in date_format:
        texts = [re.sub(r"(?<=[Qq])\d", lambda quarter: f"{3 * int(quarter[0]) - 2:02}", t) for t in texts]
    zoned = "%z" in date_format.lower()
    dates = pd.to_datetime(texts, format=date_format.replace("%q", "%m"), errors="coerce", utc=zoned)
    return _seconds(np.asarray(dates, dtype="M8[us]"))


def _as_duration(text: str) -> str | None:
    if not _DURATION.fullmatch(text := _ISO_DURATION.sub(r"\1\2\3", text.lower())):
        return None
    return re.sub("[a-z]+", lambda unit: _DURATION_UNITS.get(unit[0], unit[0]), text)
