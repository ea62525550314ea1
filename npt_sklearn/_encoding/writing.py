"""Writes an imputer's numbers and times as the other cells of their column are written."""

import datetime as dt
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .parsing import DATES_IN_DIGITS, DAY, MONTHS_IN_DIGITS, PLAIN, Notation
from .values import as_text


def _text_like(example: str | bytes, text: str) -> str | bytes:
    return text.encode() if isinstance(example, bytes) else text


def number_like(example: Any, number: float, notation: Notation) -> Any:
    if isinstance(example, str | bytes):
        return _text_like(example, notation.write([number]) if notation.decimal else repr(number))
    if isinstance(example, Decimal):
        return Decimal(repr(number))
    return float(number) if isinstance(example, float | np.floating) else number


def _duration_like(example: str, seconds: float) -> str:
    """The example with other numbers. Each is worth what the example is with 1 there, and 0 elsewhere."""
    if seconds < 0 or example.startswith("-"):
        return str(pd.Timedelta(seconds=seconds))
    template = re.sub(r"[\d.]+", "{}", example).replace(":{}", ":{:02}")
    places = np.eye(template.count("{"), dtype=int)
    *units, last = PLAIN.read_times([template.format(*place) for place in places], "duration")
    counts = []
    for unit in units:
        count, seconds = divmod(seconds, unit)
        counts.append(int(count))
    return template.format(*counts, round(seconds / last))


def time_like(example: Any, seconds: float, measure: str, notation: Notation, step: float) -> Any:
    text = as_text(example)
    if measure == "duration":
        if text:
            return _text_like(example, _duration_like(text, seconds))
        if abs(seconds) < 1:  # Only here can nanoseconds matter, and they cannot count long spans.
            return pd.Timedelta(round(seconds * 1e9))
        return pd.Timedelta(np.timedelta64(round(seconds * 1e6), "us"))
    moment = pd.Timestamp(np.datetime64(round(seconds * 1e6), "us"))
    if measure == "aware":
        moment = moment.tz_localize("UTC").tz_convert(getattr(example, "tzinfo", None) or "UTC")
    is_digits = text.isdigit() if text else isinstance(example, Real)
    if is_digits and notation in (*DATES_IN_DIGITS, MONTHS_IN_DIGITS):
        unit = notation.epoch_unit
        number = moment.as_unit(unit).asm8.astype(np.int64) if unit else moment.strftime(notation.formats[0])
        return number_like(example, int(number), PLAIN)
    if text is not None:
        if measure == "time":
            clock = moment.strftime("%I:%M %p") if text[-1] in "mM" else moment.time().isoformat()
            return _text_like(example, clock)
        if notation.formats:
            date_format = notation.formats[0].replace("%q", str(moment.quarter))
            return _text_like(example, moment.strftime(date_format))
        full = moment.isoformat(sep="T" if "T" in text else " ")
        date_only = step == DAY and len(text) <= len("2000-01-01")
        return _text_like(example, full[: len(text)] if date_only else full)
    if isinstance(example, pd.Period):
        return moment.to_period(example.freq)
    if measure == "time":
        return moment.time()
    return moment.date() if type(example) is dt.date else moment
