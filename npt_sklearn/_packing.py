"""A label, a level or a name as JSON, and back, with its exact type."""

import datetime as dt
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

_pickling = ContextVar("pickling", default=False)


class _Codec(NamedTuple):
    """Takes a value apart into simpler values, and puts it together again."""

    type: type
    split: Callable[[Any], tuple[Any, ...]]
    join: Callable[..., Any]


def _zone(value: Any) -> str | dt.timedelta | None:
    """A time zone by its name (zoneinfo, pytz) or, failing that, by its offset."""
    return getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None) or value.utcoffset()


def _tzinfo(zone: str | dt.timedelta | None) -> dt.tzinfo | None:
    return None if zone is None else ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)


def _split_clock(value: dt.datetime | dt.time) -> tuple[Any, ...]:
    return value.replace(tzinfo=None).isoformat(), _zone(value), value.fold


def _join_clock(cls: Any) -> Callable[..., Any]:
    return lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=_tzinfo(zone), fold=fold)


def _join_timestamp(utc: np.datetime64, zone: str | dt.timedelta | None) -> pd.Timestamp:
    return pd.Timestamp(utc) if zone is None else pd.Timestamp(utc, tz="UTC").tz_convert(_tzinfo(zone))


def _join_numpy(dtype: str, raw: bytes) -> np.generic:
    if not re.fullmatch(r"[<>|]([biuf]\d\d?|[mM]8(\[\w+\])?)", dtype):
        raise ValueError(f"{dtype!r} is not the dtype of a number or a time.")
    (value,) = np.frombuffer(raw, dtype=dtype)
    return value


_CODECS = {
    "int": _Codec(int, lambda v: (hex(v),), lambda text: int(text, 16)),
    "float": _Codec(float, lambda v: (repr(v),), float),
    "bytes": _Codec(bytes, lambda v: (v.hex(),), bytes.fromhex),
    "tuple": _Codec(tuple, tuple, lambda *items: items),
    "frozenset": _Codec(frozenset, lambda v: tuple(sorted(v, key=repr)), lambda *items: frozenset(items)),
    "decimal": _Codec(Decimal, lambda v: (str(v),), Decimal),
    "fraction": _Codec(Fraction, lambda v: v.as_integer_ratio(), lambda top, bottom: Fraction(top, bottom)),
    "uuid": _Codec(UUID, lambda v: (v.hex,), UUID),
    "date": _Codec(dt.date, lambda v: (v.isoformat(),), dt.date.fromisoformat),
    "datetime": _Codec(dt.datetime, _split_clock, _join_clock(dt.datetime)),
    "time": _Codec(dt.time, _split_clock, _join_clock(dt.time)),
    "timedelta": _Codec(dt.timedelta, lambda v: (v.days, v.seconds, v.microseconds), dt.timedelta),
    "pandas.timestamp": _Codec(pd.Timestamp, lambda v: (v.to_datetime64(), _zone(v)), _join_timestamp),
    "pandas.timedelta": _Codec(pd.Timedelta, lambda v: (v.to_timedelta64(),), pd.Timedelta),
    "pandas.period": _Codec(
        pd.Period,
        lambda v: (v.ordinal, v.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "pandas.interval": _Codec(pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    "pandas.na": _Codec(type(pd.NA), lambda v: (), lambda: pd.NA),
    "pandas.nat": _Codec(type(pd.NaT), lambda v: (), lambda: pd.NaT),
    "numpy.str": _Codec(np.str_, lambda v: (str(v),), np.str_),
    "numpy.bytes": _Codec(np.bytes_, lambda v: (v.hex(),), lambda text: np.bytes_(bytes.fromhex(text))),
    "numpy": _Codec(np.generic, lambda v: (v.dtype.str, v.tobytes()), _join_numpy),
}
_TAGS = {codec.type: tag for tag, codec in _CODECS.items()}


def _is_plain(value: Any) -> bool:
    """Whether every JSON reader keeps the value as it is."""
    if type(value) is int:
        return abs(value) <= 2**53
    return value is None or type(value) in (str, bool) or (type(value) is float and math.isfinite(value))


@contextmanager
def pickling() -> Iterator[None]:
    """Let values of any other type through as they are, since pickle can carry them."""
    token = _pickling.set(True)
    try:
        yield
    finally:
        _pickling.reset(token)


def pack_value(value: Any) -> Any:
    """The value itself if JSON has its type; else a list of a tag and the value's packed parts."""
    if _is_plain(value):
        return value
    is_numpy = isinstance(value, np.generic) and value.dtype.kind in "biufmM"
    tag = "numpy" if is_numpy else _TAGS.get(type(value))
    if tag is None and _pickling.get():
        return ["object", value]
    if tag is None:
        raise TypeError(
            f"Cannot save {value!r:.80}, of type {type(value).__name__}. Labels, levels and names must "
            "be text, numbers, booleans, dates, times, intervals or tuples of them; convert it, for example "
            "with .astype(str), and fit again."
        )
    return [tag, *map(pack_value, _CODECS[tag].split(value))]


def unpack_value(packed: Any) -> Any:
    """Undoes `pack_value`. It builds only the types above, and raises ValueError for anything else."""
    try:
        value = _unpack(packed)
        hash(value)
    except Exception as error:  # each type refuses nonsense in its own way
        raise ValueError(f"A saved label, level or name is not valid: {error}") from error
    return value


def _unpack(packed: Any) -> Any:
    if _is_plain(packed):
        return packed
    if not isinstance(packed, list):
        raise TypeError(f"expected a tagged list, got {type(packed).__name__}")
    tag, *parts = packed
    if tag == "object" and _pickling.get():
        return parts[0]
    return _CODECS[tag].join(*map(_unpack, parts))
