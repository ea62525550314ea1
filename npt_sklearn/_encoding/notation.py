"""Numbers and dates as people write them: with a unit, grouped digits, or a local order of day and month."""

import re
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from .parsing import Reading, read_value
from .states import saved
from .values import as_text

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?)"
_AMOUNT = re.compile(
    rf"(?P<before>[-+(]?)(?P<prefix>{_CURRENCY})? ?(?P<sign>[-+(]?)(?P<digits>\d[\d.,' ]*\d|\d|[.,]\d+)"
    rf" ?(?P<suffix>[%‰$€£¥₹₩₽₺₪฿]|[°/]?[^\W\d_]{{1,12}}(?:[/ ][^\W\d_]{{1,12}})?[.²³]?)?(?P<after>\)?)"
)
_PLAIN_MARKS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": "'"})
_GROUPING = {".": ",", ",": "."}  # by the decimal mark
N_GUESSES = 12


@dataclass(frozen=True)
class Notation:
    """How a column's text is read, where it is no plain number or ISO date. By default, it is not."""

    prefix: str = ""
    suffix: str = ""
    decimal: str = ""  # the mark
    date_format: str = ""

    def read(self, values: Sequence[Hashable]) -> list[Reading | None]:
        """None for a value that it cannot read."""
        if self.decimal:
            return [self._read_number(value) for value in values]
        readings = [read_value(value) for value in values]
        if self.date_format:
            texts = {i: text for i, value in enumerate(values) if (text := as_text(value))}
            zoned = "%z" in self.date_format.lower()
            dates = pd.to_datetime(list(texts.values()), format=self.date_format, errors="coerce", utc=zoned)
            for i, date in zip(texts, dates, strict=True):
                readings[i] = readings[i] if pd.isna(date) else read_value(date)
        return readings

    def describe(self) -> str:
        if self.decimal:
            return f"numbers like {self.write_number(12.5)!r}"
        return f"dates of the form {self.date_format!r}" if self.date_format else "digits"

    def write_number(self, number: float) -> str:
        digits = np.format_float_positional(number, trim="-").replace(".", self.decimal)
        return f"{self.prefix}{digits}{' ' * self.suffix[:1].isalpha()}{self.suffix}"

    def _read_number(self, value: Hashable) -> Reading | None:
        if not (parts := _split(value)):
            return read_value(value)
        same_unit = parts["prefix"] in (None, self.prefix) and _unit(parts["suffix"]) in (
            "",
            _unit(self.suffix),
        )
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
        if all(notation.read(sample)) and all(readings := notation.read(texts)):
            found.setdefault(tuple(reading[1] for reading in readings if reading), notation)
    return list(found.values())


def _number_notations(texts: list[str], sample: list[str]) -> list[Notation]:
    """All must have one unit, though a zero may go without."""
    if not all(map(_split, sample)):
        return []
    amounts = [parts for parts in map(_split, texts) if parts and parts[0] != "0"]
    units = {(parts["prefix"] or "", _unit(parts["suffix"])) for parts in amounts}
    if len(units) != 1 or any(re.match(r"0\d", parts["digits"]) for parts in amounts):  # or they are codes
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
    reading = read_value(text)
    return reading is not None and reading[0] == "gap"
