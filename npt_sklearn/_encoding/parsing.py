"""Numbers, dates, durations and times of day are read as float64; those of time, in seconds."""

import datetime as dt
import math
import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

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

# Among numbers or dates these words mark a gap. Among other words they are levels like any other.
_GAP_WORDS = frozenset(
    {"na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "?", "n.a.", "-", "--", "–", "—", "."}
)
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_TIME = re.compile(_CLOCK, re.ASCII)
_DATE = re.compile(rf"\d{{4}}-\d\d(-\d\d([T ]{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)?)?)?", re.ASCII)

Reading = tuple[str, float]  # a measure, and an amount of it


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


def read_value(value: Any) -> Reading | None:
    """Reads one canonical value. A word for a gap has the measure "gap"; any other word gives None."""
    if (text := as_text(value)) is not None:
        if text.lower() in _GAP_WORDS:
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
