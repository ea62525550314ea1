"""When two cells hold the same value, and in what order values come, whatever their types."""

import datetime as dt
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._frozen import GAP_WORDS

NUMBER_TYPES = (int, float, Decimal, Fraction)


def canonical(value: Any) -> Hashable:
    """A hashable stand-in that is equal for equal values, and None for every kind of missing value."""
    if type(value) in (str, int, bool):
        return value
    if isinstance(value, np.datetime64 | dt.date):
        return None if pd.isna(value) else pd.Timestamp(value)
    if isinstance(value, np.timedelta64 | dt.timedelta):
        return None if pd.isna(value) else pd.Timedelta(value)
    if isinstance(value, float | np.floating):
        number = float(value)
        return None if number != number else int(number) if number.is_integer() else number
    if isinstance(value, np.generic | np.ndarray):
        return complex(value) if isinstance(value, np.complexfloating) else canonical(value.tolist())
    if value is pd.NA or (isinstance(value, Decimal) and value.is_nan()):
        return None
    if isinstance(value, list | tuple):
        return tuple(map(canonical, value))
    if isinstance(value, Mapping | set | frozenset):
        members = value.items() if isinstance(value, Mapping) else value
        return tuple(sorted(map(canonical, members), key=sort_key))
    return value if isinstance(value, Hashable) else repr(value)


def sort_key(value: Hashable) -> tuple[str, Any]:
    """Orders canonical values of any mix of types: by family, then by value."""
    if isinstance(value, str):
        return "text", value
    if isinstance(value, NUMBER_TYPES):
        return "number", value
    if isinstance(value, tuple):
        return "tuple", tuple(map(sort_key, value))
    if isinstance(value, pd.Timestamp):
        return "aware" if value.tzinfo else "naive", value
    if isinstance(value, pd.Interval):
        return "interval", sort_key(canonical((value.left, value.right, value.closed)))
    if isinstance(value, pd.Period):
        return "period", (value.freqstr, value.ordinal)
    if isinstance(value, bytes | pd.Timedelta):
        return type(value).__name__, value
    return f"other {type(value).__name__}", repr(value)


def factorize(values: pd.Series | np.ndarray) -> tuple[np.ndarray, list[Hashable]]:
    """A code per cell, -1 if it is missing, and the canonical value of each code."""
    codes, spellings = _factorize_spellings(values)
    found: dict[Hashable, int] = {None: -1}
    merged = [found.setdefault(canonical(value), len(found) - 1) for value in spellings]
    return np.array([*merged, -1], dtype=np.int64)[codes], list(found)[1:]


def _factorize_spellings(values: pd.Series | np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Most cells repeat, so a quick first pass leaves few for `canonical`."""
    if values.dtype.kind in "biuf" or isinstance(values.dtype, pd.CategoricalDtype):
        half = values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8)  # pandas cannot hash these
        codes, uniques = pd.factorize(values.astype(np.float64) if half else values)
        return codes, uniques.tolist()
    # A dict, since pandas takes strings that agree up to a NUL character for equal.
    cells = list(values) if values.dtype.kind in "mM" else np.asarray(values, dtype=object).tolist()
    found: dict[Any, int] = {}
    try:
        return np.array([found.setdefault(cell, len(found)) for cell in cells], dtype=np.int64), list(found)
    except TypeError:  # lists or dicts in cells
        return np.arange(len(cells)), cells


class Distinct(NamedTuple):
    """A column as its distinct values."""

    name: Hashable
    codes: np.ndarray  # (rows,): a position in `values`, or -1 for a gap
    values: list[Hashable]

    @classmethod
    def of(cls, name: Hashable, cells: pd.Series | np.ndarray) -> "Distinct":
        """Blank text counts as a gap. Infinite and complex numbers are refused."""
        codes, values = factorize(cells)
        for value in values:
            if isinstance(value, complex):
                raise ValueError(
                    f"Complex data not supported, in column {name!r}. "
                    "Give the real and imaginary parts a column each."
                )
            if isinstance(value, float | Decimal) and value in (np.inf, -np.inf):
                raise infinity_error(name)
        kept = [not isinstance(value, str | bytes) or bool(value.strip()) for value in values]
        if not all(kept):
            codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes]
            values = [value for value, keep in zip(values, kept, strict=True) if keep]
        return cls(name, codes, values)

    def take(self, rows: slice | np.ndarray) -> "Distinct":
        """Some of its rows, and only their values."""
        used, codes = np.unique(np.append(self.codes[rows], -1), return_inverse=True)
        return Distinct(self.name, codes[:-1] - 1, [self.values[code] for code in used[1:]])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def per_row(self, per_value: Sequence[float], gap: float) -> np.ndarray:
        """One result per distinct value -> one per row."""
        return np.array([*per_value, gap])[self.codes]

    def matches(self, pattern: re.Pattern[str]) -> np.ndarray:
        """(rows,): whether the cell is text, and all of it has the pattern."""
        return self.per_row([bool(pattern.fullmatch(as_text(v) or "")) for v in self.values], False)

    def quote(self, rows: np.ndarray) -> str:
        """The cell of the first of these rows, for a message."""
        return f"{self.values[self.codes[rows.argmax()]]!r:.40}"


def infinity_error(name: Hashable) -> ValueError:
    return ValueError(
        f"Column {name!r} contains infinity or a value too large for float64. "
        "Replace it with a finite number, or with NaN to mark it as missing."
    )


def as_text(value: Any) -> str | None:
    """A text cell without its padding; None for a cell of another type."""
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    return value.strip() if isinstance(value, str) else None


def is_gap(cell: Any) -> bool:
    """Whether a cell among vectors or sets is missing, blank, a word for a gap, or an empty collection."""
    text = as_text(cell)
    return canonical(cell) in (None, ()) if text is None else not text or text.lower() in GAP_WORDS


def object_array(values: Sequence[Any]) -> np.ndarray:
    """A 1-D array even of tuples, which `np.array` would unpack."""
    return np.fromiter(values, dtype=object, count=len(values))


def listing(values: Iterable[Any], limit: int = 10) -> str:
    """The first few values, for a message."""
    values = list(values)
    shown = ", ".join(repr(value)[:80] for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"
