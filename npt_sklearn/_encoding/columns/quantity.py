"""A column of numbers, dates, durations or times of day."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..._saved import State, saved
from ..advice import doubt_about_points, misfit_error
from ..containers import put_in_gaps
from ..evidence import Evidence
from ..parsing import DAY, MEASURES, PLAIN, Notation, check_finite, find_notations, read_typed, read_value
from ..spelling import Identifier
from ..values import Distinct, as_text
from . import Column, Encoded, RawColumn
from .vocabulary import MANY_VALUES, Vocabulary

# When integers are taken for IDs:
INTEGER_ID_Z, MIN_ID_VARIANCE = 5.0, 0.01  # equal values share an effect this clear, and this large
ROWS_PER_ID = 2.0  # they repeat this often on average, which measurements seldom do
SMOOTH, SOMEWHAT_SMOOTH = 0.6, 0.3  # and consecutive values share less of that effect than this
VERY_MANY_VALUES = 500  # from here on the higher limit holds, since a network cannot resolve each value

_CODE = re.compile(r"0\d+|\d{16,}")  # leading zeros, or more digits than a float holds


def _since_start_of(unit: str, seconds: np.ndarray) -> np.ndarray:
    """Whole days since the month ("M") or the year ("Y") began."""
    days = np.floor(np.nan_to_num(seconds) / DAY).astype(np.int64).astype("M8[D]")
    return np.where(np.isnan(seconds), np.nan, (days - days.astype(f"M8[{unit}]")).astype(np.float64))


def _wave(turns: np.ndarray) -> np.ndarray:
    # Rounded, so that sin(0) and sin(π) do not pass for two values and get scaled apart.
    return np.sin(2 * np.pi * turns).round(9)


class _Part(NamedTuple):
    days: float  # the cycle's length. Dates that span less never repeat it, and do not get this part
    compute: Callable[[np.ndarray], np.ndarray]


_PARTS = {
    "linear": _Part(0, lambda amounts: amounts),
    "day_sin": _Part(1, lambda seconds: _wave(seconds % DAY / DAY)),
    "day_cos": _Part(1, lambda seconds: _wave(seconds % DAY / DAY + 0.25)),
    "weekday": _Part(7, lambda seconds: (np.floor(seconds / DAY) + 3) % 7),  # 1970 began on a Thursday
    "day_of_month": _Part(31, lambda seconds: _since_start_of("M", seconds)),
    "year_sin": _Part(365, lambda seconds: _wave(_since_start_of("Y", seconds) / 365.25)),
    "year_cos": _Part(365, lambda seconds: _wave(_since_start_of("Y", seconds) / 365.25 + 0.25)),
}


@dataclass(frozen=True, eq=False)
class Quantity(Column):
    measure: str  # a key of MEASURES
    parts: tuple[str, ...]  # "linear" first; none if the column is constant and has no gaps
    step: float  # every training value is a multiple of it, so filled values are too; 0 for no such step
    low: float
    high: float
    notation: Notation = PLAIN
    lenient: bool = False  # whether text that it cannot read is a gap, as the column may hold codes or ranges

    tag = "quantity"

    @classmethod
    def detect(cls, raw: RawColumn) -> "Quantity | None":
        """Every value must be an amount of the same measure, by its type or as it is written."""
        if (typed := read_typed(raw.cells)) and not np.isnan(typed[1]).all():
            return cls._of_amounts(raw, *typed)
        values = raw.distinct.values
        texts = [text for text in map(as_text, values) if text]
        if _is_boolean(raw.cells, raw.distinct) or any(map(_CODE.fullmatch, texts)):
            return None
        notations = [PLAIN] if all(map(read_value, values)) else find_notations(values)
        parsed = notations[0].read(values) if len(notations) == 1 else [None]
        measures = {each and each[0] for each in parsed} - {"gap"}
        if measures == {"naive", "aware"}:
            raise ValueError(
                f"Column {raw.name!r} mixes dates with and without a time zone. Give each its zone with "
                "tz_localize or, if all bare ones are UTC, use "
                "pd.to_datetime(..., utc=True, format='ISO8601')."
            )
        if len(measures) != 1 or not (measure := measures.pop()):
            return None
        amounts = check_finite(raw.distinct.per_row([each[1] for each in parsed if each], np.nan), raw.name)
        if not (quantity := cls._of_amounts(raw, measure, amounts)):
            return None
        may_be_codes = measure == "number" and quantity.step == 1 and any(map(str.isdigit, texts))
        return replace(quantity, notation=notations[0], lenient=may_be_codes or notations[0] != PLAIN)

    @classmethod
    def _of_amounts(cls, raw: RawColumn, measure: str, amounts: np.ndarray) -> "Quantity | None":
        """`amounts` has NaN for gaps, and at least one value."""
        if _are_long_codes(raw.cells, measure, amounts):
            return None
        seen = check_finite(amounts, raw.name)[~np.isnan(amounts)]
        low, high = float(seen.min()), float(seen.max())
        parts = ["linear"] if low < high or len(seen) < len(amounts) else []
        if measure in ("naive", "aware"):
            cycles = [name for name, part in _PARTS.items() if 0 < part.days * DAY <= high - low]
        else:
            cycles = ["day_sin", "day_cos"] if measure == "time" else []
        parts += [name for name in cycles if np.ptp(_PARTS[name].compute(seen)) > 0]
        steps = (1.0,) if measure == "number" else (DAY, 3600.0, 60.0, 1.0)
        step = next((step for step in steps if (np.rint(seen / step) * step == seen).all()), 0.0)
        return cls(measure, tuple(parts), step, low, high)

    def doubt(self, raw: RawColumn) -> str | None:
        doubt = None if read_typed(raw.cells) else doubt_about_points(raw.distinct)
        return doubt and f"(read as numbers) {doubt}"

    @property
    def needs_evidence(self) -> bool:
        return self.measure == "number" and self.step == 1 and self.high - self.low >= MANY_VALUES - 1

    def revise(self, raw: RawColumn, evidence: Evidence) -> Column:
        """Integers that behave like IDs become IDs. If their order matters too, they also stay numbers."""
        values = self.amounts(RawColumn(raw.name, raw.cells.iloc[evidence.rows]))
        # Gaps and very common values, such as 0, are special cases that say nothing about the other values.
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        usual = ~np.isnan(values) & (counts[codes] < len(values) / 10)
        if not MANY_VALUES <= len(counts) <= usual.sum() / ROWS_PER_ID:
            return self
        effect = evidence.residuals.take(usual).effect_of(values[usual])
        smoothness = evidence.labels.take(usual).smoothness(values[usual])
        limit = SMOOTH if len(counts) >= VERY_MANY_VALUES else SOMEWHAT_SMOOTH
        if effect.z < INTEGER_ID_Z or effect.variance < MIN_ID_VARIANCE or smoothness > limit:
            return self
        if smoothness > SOMEWHAT_SMOOTH:
            return replace(self, identifier=Identifier.fit(raw.distinct))
        return Vocabulary.of_ids(raw.distinct, Identifier.fit(raw.distinct))

    @property
    def kind(self) -> str:
        return "ignored" if not self.parts else "numeric" if self.measure == "number" else "date"

    @property
    def n_numbers(self) -> int:
        return len(self.parts)

    @property
    def is_plain_number(self) -> bool:
        return self.kind == "numeric"

    def read(self, raw: RawColumn) -> Encoded:
        amounts = self.amounts(raw)
        return Encoded([_PARTS[name].compute(amounts) for name in self.parts])

    def amounts(self, raw: RawColumn) -> np.ndarray:
        """float64, with NaN for gaps."""
        if isinstance(raw.cells, pd.Series) and (typed := read_typed(raw.cells)) and typed[0] == self.measure:
            return check_finite(typed[1], raw.name)
        if self.measure == "number" and all(type(x) in (int, float) and abs(x) < 1e300 for x in raw.cells):
            return np.asarray(raw.cells, dtype=np.float64)
        distinct, amounts = raw.distinct, []
        for value, parsed in zip(distinct.values, self.notation.read(distinct.values), strict=True):
            if parsed and parsed[0] in (self.measure, "gap"):
                amounts.append(parsed[1])
            elif self.lenient and as_text(value):
                amounts.append(np.nan)
            else:
                raise misfit_error(distinct, value, self.measure)
        return check_finite(distinct.per_row(amounts, np.nan), raw.name)

    def unreadable(self, column: Distinct) -> np.ndarray:
        """(rows,): True where a cell is not empty, and is read as a gap only because of `lenient`."""
        parsed = self.notation.read(column.values)
        return column.per_row([not each or each[0] not in (self.measure, "gap") for each in parsed], False)

    def fill(self, raw: RawColumn, numbers: np.ndarray, level_scores: np.ndarray) -> pd.Series | None:
        """A gap gets the nearest amount that training could have had, written as the other cells are."""
        cells, gaps = raw.cells, np.isnan(self.amounts(raw))
        if self.lenient:
            gaps &= ~self.unreadable(raw.distinct)
        if not gaps.any():
            return None
        guesses = numbers[gaps, 0] if self.parts else np.zeros(gaps.sum())
        if self.step:
            guesses = np.rint(guesses / self.step) * self.step + 0.0  # adding 0 turns -0.0 into 0.0
        guesses = guesses.clip(self.low, self.high)
        example = None if gaps.all() else cells.iloc[int(gaps.argmin())]
        if self.measure != "number":
            values = [_time_like(example, seconds, self) for seconds in guesses.tolist()]
        elif cells.dtype.kind in "iuf":
            values = (guesses if cells.dtype.kind == "f" else np.rint(guesses)).tolist()
        else:
            values = [
                _number_like(example, int(x) if self.step else x, self.notation) for x in guesses.tolist()
            ]
        return put_in_gaps(cells, gaps, values)

    def get_state(self) -> State:
        plain = {name: getattr(self, name) for name in ("measure", "step", "low", "high", "lenient")}
        return plain | {"parts": list(self.parts), "notation": self.notation.get_state()}

    @classmethod
    def from_state(cls, state: State) -> "Quantity":
        measure, parts = saved(state, "measure", str), tuple(saved(state, "parts", list))
        step, low, high = (saved(state, key, float) for key in ("step", "low", "high"))
        if (
            measure not in MEASURES
            or parts != tuple(name for name in _PARTS if name in parts)
            or parts[: None if measure == "number" else 1] not in ((), ("linear",))
            or not (0 <= step <= DAY and -np.inf < low <= high < np.inf)
        ):
            raise ValueError("The saved description of a numeric or date column is not valid.")
        notation = Notation.from_state(saved(state, "notation", dict))
        return cls(measure, parts, step, low, high, notation, saved(state, "lenient", bool))


def _are_long_codes(column: pd.Series, measure: str, amounts: np.ndarray) -> bool:
    """Whether they are integers that floats no longer tell apart."""
    if measure != "number" or column.dtype.kind == "f" or not (np.abs(amounts) >= 2**53).any():
        return False
    return len(np.unique(amounts[~np.isnan(amounts)])) < 0.99 * column[~np.isnan(amounts)].nunique()


def _is_boolean(column: pd.Series, distinct: Distinct) -> bool:
    # True equals 1, so the distinct values cannot tell which of the two the cells hold.
    return set(distinct.values) <= {0, 1} and infer_dtype(column[distinct.codes >= 0]) == "boolean"


def _text_like(example: str | bytes, text: str) -> str | bytes:
    return text.encode() if isinstance(example, bytes) else text


def _number_like(example: Any, number: float, notation: Notation) -> Any:
    if isinstance(example, str | bytes):
        return _text_like(example, notation.write_number(number) if notation.decimal else repr(number))
    if isinstance(example, Decimal):
        return Decimal(repr(number))
    return float(number) if isinstance(example, float | np.floating) else number


def _time_like(example: Any, seconds: float, quantity: Quantity) -> Any:
    if quantity.measure == "duration":
        if abs(seconds) < 1:  # only here can nanoseconds matter, and they cannot count long spans
            return pd.Timedelta(round(seconds * 1e9))
        return pd.Timedelta(np.timedelta64(round(seconds * 1e6), "us"))
    moment = pd.Timestamp(np.datetime64(round(seconds * 1e6), "us"))
    if quantity.measure == "aware":
        moment = moment.tz_localize("UTC").tz_convert(getattr(example, "tzinfo", None) or "UTC")
    if (text := as_text(example)) is not None:
        if quantity.measure == "time":
            return _text_like(example, moment.time().isoformat())
        if quantity.notation.date_format:
            return _text_like(example, moment.strftime(quantity.notation.date_format))
        full = moment.isoformat(sep="T" if "T" in text else " ")
        date_only = quantity.step == DAY and len(text) <= len("2000-01-01")
        return _text_like(example, full[: len(text)] if date_only else full)
    if isinstance(example, pd.Period):
        return moment.to_period(example.freq)
    if quantity.measure == "time":
        return moment.time()
    return moment.date() if type(example) is dt.date else moment
