"""A column of numbers, dates, durations or times of day."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..._frozen import MANY_VALUES
from ..._saved import saved
from ..advice import ambiguity, code_cells, doubt_about_digits, lost_digits, may_be_tags, misfit_error, oddity
from ..calendar import (
    CYCLES,
    OWN_CLOCK,
    ZONE_NAME,
    clock_to_onnx,
    cycle_to_onnx,
    digits_to_onnx,
    months_to_onnx,
    on_the_clock,
    zone_of,
)
from ..containers import put_in_gaps
from ..evidence import CLEAR_Z, Evidence
from ..parsing import (
    DATES_IN_DIGITS,
    DAY,
    MEASURES,
    MONTHS_IN_DIGITS,
    PLAIN,
    Notation,
    Reading,
    check_finite,
    find_readings,
    nine_in_ten,
    read_typed,
)
from ..patterns import SLOT
from ..spelling import Identifier
from ..values import Distinct, as_text
from ..writing import number_like, time_like
from . import Column, Encoded, OnnxInput, RawColumn
from .vocabulary import MAX_LEVELS, Vocabulary

# When integers are taken for IDs:
MIN_ID_VARIANCE = 0.01  # equal values share a clear effect, which is this large
ROWS_PER_ID = 2.0  # they repeat this often on average, which measurements seldom do
SMOOTH = 0.3  # and consecutive values share less of that effect than this

_SHORT_LIST = re.compile(r"\d|[1-9],[1-9]")  # without a unit, "1,2" may be a list


_UNITS = {
    "naive": "seconds since 1970",
    "aware": "seconds since 1970, in UTC",
    "time": "seconds since midnight",
    "duration": "seconds",
}


@saved
@dataclass(frozen=True, eq=False)
class Quantity(Column):
    measure: str  # a key of MEASURES
    parts: tuple[str, ...]  # "linear" first; none if the column is constant and has no gaps
    step: float  # every training value is a multiple of it, so filled values are too; 0 for no such step
    low: float
    high: float
    notation: Notation = PLAIN
    lenient: bool = False  # whether a cell that it cannot read is a gap, as the column may hold codes or junk
    junk: float = 0.0  # the share of its cells that could not be read in `fit`
    direction: int = 0  # 1 or -1, if the answer must rise or fall with it
    zone: str = ""  # Its cycles follow the clock of this time zone, if it has one.

    tag = "quantity"

    def __post_init__(self) -> None:
        if self.measure not in MEASURES or not set(self.parts) <= {"linear", *CYCLES}:
            raise ValueError(f"A saved column has an unknown measure or part: {self.measure}, {self.parts}.")
        if self.zone not in ("", OWN_CLOCK) and not ZONE_NAME.fullmatch(self.zone):
            raise ValueError(f"A saved column has an unknown time zone: {self.zone!r:.40}.")

    @classmethod
    def detect(cls, raw: RawColumn) -> "Quantity | None":
        """Nine in ten of the filled cells must be amounts of one measure, by their type or as written."""
        found = cls._detect(raw)
        are_whole = found and found.measure == "number" and found.step == 1
        if not (found and are_whole and 1800_00_00 < found.low < found.high < 2200_00_00):
            return found
        dates = DATES_IN_DIGITS[0].read(raw.distinct, "naive")  # They may be dates, such as 20210314.
        are_dates = (np.isnan(dates.amounts) == np.isnan(found.amounts(raw))).all()
        return cls._of_reading(raw, dates) if are_dates else found

    @classmethod
    def _detect(cls, raw: RawColumn) -> "Quantity | None":
        if (typed := read_typed(raw.cells)) and not np.isnan(typed[1]).all():
            return None if _are_long_codes(raw.cells, *typed) else cls._of_amounts(raw, *typed)
        if not (reading := _settled_reading(raw)) or code_cells(raw.distinct, reading).any():
            return None
        if raw.readings[0].notation.is_compound and not raw.declared:  # `Compound` has left it to categories
            return None
        amounts = reading.amounts
        if reading.measure == "number" and (
            infer_dtype(raw.cells[~np.isnan(amounts)]) == "boolean"  # True equals 1, so only its type tells
            or _are_long_codes(raw.cells, "number", amounts)
            or (reading.notation.decimal and raw.distinct.matches(_SHORT_LIST)[~np.isnan(amounts)].all())
        ):
            return None
        return cls._of_reading(raw, reading)

    @classmethod
    def of_time(cls, raw: RawColumn, role: str = "the time_feature") -> "Quantity":
        """Reads a column that is known to be the time: as dates if it can, or else as numbers."""
        typed = read_typed(raw.cells)
        if not typed or typed[0] == "number":
            if _are_months(raw, typed):
                return cls._of_reading(raw, MONTHS_IN_DIGITS.read(raw.distinct, "naive"))
            # ISO dates hold in these notations too, so some cell must need the notation.
            for each in find_readings(raw.distinct, dates_in_digits=True):
                if each.holds and PLAIN.read(raw.distinct, "naive").odd.sum() > each.odd.sum():
                    return cls._of_reading(raw, each)
        if typed and not np.isnan(typed[1]).all():
            return cls._of_amounts(raw, *typed)
        if raw.readings and infer_dtype(raw.cells) != "boolean":
            if (reading := _settled_reading(raw)) and not reading.notation.is_compound:
                return cls._of_reading(raw, reading)
            first = raw.readings[0]
            first = PLAIN.read(raw.distinct, "number") if first.notation.is_compound else first
            problem = ambiguity(raw) if first.holds else oddity(raw.distinct, first)
        else:
            cell = raw.distinct.quote(raw.distinct.codes >= 0) if raw.distinct.values else "only gaps"
            problem = f"it has {cell}; name a column of dates or numbers, or convert it with pd.to_datetime"
        raise ValueError(f"Column {raw.name!r} cannot be {role}: {problem}.")

    @classmethod
    def _of_reading(cls, raw: RawColumn, reading: Reading) -> Self:
        quantity = cls._of_amounts(raw, reading.measure, _without_infinities(reading.amounts))
        texts = filter(None, map(as_text, raw.distinct.values))
        may_be_codes = reading.measure == "number" and quantity.step == 1 and any(map(str.isdigit, texts))
        lenient = may_be_codes or reading.notation != PLAIN or bool(reading.odd.any())
        return replace(quantity, notation=reading.notation, lenient=lenient, junk=float(reading.odd.mean()))

    @classmethod
    def _of_amounts(cls, raw: RawColumn, measure: str, amounts: np.ndarray) -> Self:
        """`amounts` has NaN for gaps, and at least one value."""
        seen = check_finite(amounts, raw.name)[~np.isnan(amounts)]
        low, high = float(seen.min()), float(seen.max())
        parts = ["linear"] if low < high or len(seen) < len(amounts) else []
        zone = zone_of(raw.cells, amounts) if measure == "aware" else ""
        if measure in ("naive", "aware"):
            cycles = [name for name, cycle in CYCLES.items() if cycle.days * DAY <= high - low]
        else:
            cycles = ["day_sin", "day_cos"] if measure == "time" else []
        clock = on_the_clock(zone, amounts, raw.cells)[~np.isnan(amounts)] if zone else seen
        parts += [name for name in cycles if np.ptp(CYCLES[name].compute(clock)) > 0]
        steps = (1.0,) if measure == "number" else (DAY, 3600.0, 60.0, 1.0)
        step = next((step for step in steps if (np.rint(seen / step) * step == seen).all()), 0.0)
        return cls(measure, tuple(parts), step, low, high, zone=zone)

    def doubt(self, raw: RawColumn) -> str | None:
        doubts = "; it also ".join(filter(None, self._doubts(raw)))
        return doubts and f"(read as {MEASURES[self.measure]}) {doubts}"

    def _doubts(self, raw: RawColumn) -> Iterator[str | None]:
        if self.lenient:
            reading = self.notation.read(raw.distinct, self.measure)
            if self.measure == "number" and raw.readings[1:]:
                yield f"has {self.notation.decimal or '.'!r} for its decimal mark, though {ambiguity(raw)}"
            if reading.odd.any():
                yield f"has gaps where {oddity(raw.distinct, reading)}"
        if self.notation.decimal and not raw.declared and may_be_tags(raw.distinct, MANY_VALUES):
            yield "may hold lists of three-digit tags; if so, name it in text_features"
        if "%y" in str(self.notation.formats[:1]):  # the century is a guess, and the year may come first
            first, last = (pd.Timestamp(seconds, unit="s").year for seconds in (self.low, self.high))
            if last - first > 25:
                yield f"has two-digit years, read as {first} to {last}; if that is wrong, write them in full"
        shortest, longest = len(f"{self.low:.0f}"), len(f"{self.high:.0f}")
        if self.measure == "number" and self.step == 1 and longest >= len("yyyymmdd") and not raw.declared:
            yield doubt_about_digits(raw)
            # IDs repeat, have one length and are not round. Measurements seldom are all three.
            numbers = pd.Series(self.amounts(raw)).dropna()
            repeat, are_round = numbers.nunique() <= len(numbers) / 2, (numbers % 1000 == 0).all()
            if repeat and not are_round and shortest == longest:
                yield lost_digits(raw.cells)

    @property
    def needs_evidence(self) -> bool:
        return self.measure == "number" and self.step == 1 and self.high - self.low >= MANY_VALUES - 1

    def revise(self, raw: RawColumn, evidence: Evidence) -> Column:
        """Integers that behave like IDs become IDs. If their order matters too, they also stay numbers."""
        values = self._ranks(RawColumn(raw.name, raw.cells.iloc[evidence.rows]))
        # Gaps and very common values, such as 0, are special cases that say nothing about the other values.
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        usual = ~np.isnan(values) & (counts[codes] < len(values) / 10)
        if not MANY_VALUES <= len(counts) <= usual.sum() / ROWS_PER_ID:
            return self
        effect = evidence.residuals.take(usual).effect_of(values[usual])
        smoothness = evidence.labels.take(usual).smoothness(values[usual])
        # A network cannot resolve each of very many values, so those may be twice as smooth.
        limit = SMOOTH * (2 if len(counts) > MAX_LEVELS / 2 else 1)
        if effect.z < CLEAR_Z or effect.variance < MIN_ID_VARIANCE or smoothness > limit:
            return self
        if smoothness > SMOOTH:
            return replace(self, identifier=Identifier.fit(raw.distinct))
        return Vocabulary.of_ids(raw.distinct, Identifier.fit(raw.distinct))

    def _ranks(self, raw: RawColumn) -> np.ndarray:
        """Numbers that put the cells in order."""
        return self.amounts(raw)

    @property
    def description(self) -> str:
        return self.notation.describe(self.measure)

    @property
    def kind(self) -> str:
        return "ignored" if not self.parts else "numeric" if self.measure == "number" else "date"

    @property
    def n_numbers(self) -> int:
        return len(self.parts)

    @property
    def is_date(self) -> bool:
        return self.measure in ("naive", "aware")

    @property
    def is_plain_number(self) -> bool:
        return self.kind == "numeric"

    def read(self, raw: RawColumn) -> Encoded:
        amounts = self.amounts(raw)
        clock = on_the_clock(self.zone, amounts, raw.cells) if self.zone else amounts
        return Encoded([amounts, *(CYCLES[name].compute(clock) for name in self.parts[1:])])

    def clock_times(self, raw: RawColumn) -> np.ndarray:
        """As `amounts`, but a date with a time zone is given as the clock there shows it."""
        return on_the_clock(self.zone, self.amounts(raw), raw.cells) if self.zone else self.amounts(raw)

    def calendar_times(self, raw: RawColumn) -> np.ndarray:
        """The times that seasons follow: those of the clock, if it has any cycles."""
        return self.clock_times(raw) if self.parts[1:] else self.amounts(raw)

    def amounts(self, raw: RawColumn) -> np.ndarray:
        """float64, with NaN for gaps."""
        if isinstance(raw.cells, pd.Series) and (typed := read_typed(raw.cells)) and typed[0] == self.measure:
            return check_finite(typed[1], raw.name)
        if self.measure == "number" and all(type(x) in (int, float) and abs(x) < 1e300 for x in raw.cells):
            return np.asarray(raw.cells, dtype=np.float64)
        reading = self.notation.read(raw.distinct, self.measure)
        if self.lenient and not (raw.cells.dtype.kind in "mM" and reading.odd.any()):  # a dtype is no junk
            return _without_infinities(reading.amounts)
        check_finite(reading.amounts, raw.name)
        if reading.odd.any():
            raise misfit_error(raw, reading.odd, self.measure)
        return reading.amounts

    def onnx_input(self, name: Hashable) -> OnnxInput:
        if self.zone == OWN_CLOCK and self.parts[1:]:
            return OnnxInput(np.float64, 2, f"{_UNITS['aware']}, and the cell's offset from UTC in seconds")
        unit = self.notation.patterns[0].replace(SLOT, "").strip()
        return OnnxInput(np.float64, 1, _UNITS.get(self.measure, unit))

    def to_onnx(self, graph: Any, cells: str) -> Encoded:
        amounts, clock = self.times_in_onnx(graph, cells)
        return Encoded([amounts, *(cycle_to_onnx(graph, name, clock) for name in self.parts[1:])])

    def times_in_onnx(self, graph: Any, cells: str) -> tuple[str, str]:
        """As `amounts`, and as `calendar_times`."""
        if self.notation == MONTHS_IN_DIGITS:
            cells = months_to_onnx(graph, cells)
        elif self.notation == DATES_IN_DIGITS[0]:
            cells = digits_to_onnx(graph, cells)
        if not (self.zone and self.parts[1:]):
            return cells, cells
        if self.zone == OWN_CLOCK:
            return graph.Slice(cells, [0], [1], [1]), graph.ReduceSum(cells, [1])
        return cells, clock_to_onnx(graph, self.zone, cells)

    def onnx_ids(self, raw: RawColumn) -> dict[Any, int]:
        assert self.identifier
        pairs = zip(self.amounts(raw).tolist(), raw.codes(self.identifier.code).tolist(), strict=True)
        return {amount: code for amount, code in pairs if amount == amount} | {np.nan: 0}

    def without_fill(self) -> "Quantity":
        """The range grows by a thousandth or so, since either end may be the value of a single row."""
        if self.low == self.high:
            return replace(self, low=0.0, high=0.0, notation=self.notation if self.n_numbers else PLAIN)
        grid = np.ldexp(1.0, np.frexp(self.high / 2 - self.low / 2)[1] - 10) or self.high - self.low
        low, high = np.floor(self.low / grid) - 0.5, np.ceil(self.high / grid) + 0.5
        return replace(self, low=float(low) * float(grid), high=float(high) * float(grid))

    def unreadable(self, column: Distinct) -> np.ndarray:
        """(rows,): True where a cell is not empty, and is read as a gap only because of `lenient`."""
        return self.notation.read(column, self.measure).odd

    def nearest(self, amounts: np.ndarray) -> np.ndarray:
        """The nearest amounts that training could have had."""
        if self.step:
            amounts = np.rint(amounts / self.step) * self.step + 0.0  # adding 0 turns -0.0 into 0.0
        return amounts.clip(self.low, self.high)

    def fill(self, raw: RawColumn, numbers: np.ndarray, level_scores: np.ndarray) -> pd.Series | None:
        """A gap's amount is written as the other cells are."""
        cells, known = raw.cells, ~np.isnan(self.amounts(raw))
        gaps = ~(known | self.unreadable(raw.distinct)) if self.lenient else ~known
        if not gaps.any():
            return None
        guesses = self.nearest(numbers[gaps, 0] if self.parts else np.zeros(gaps.sum()))
        example = cells.iloc[int(known.argmax())] if known.any() else None
        if self.measure != "number":
            written = self.measure, self.notation, self.step
            values = [time_like(example, seconds, *written) for seconds in guesses.tolist()]
        elif cells.dtype.kind in "iuf":
            values = (guesses if cells.dtype.kind == "f" else np.rint(guesses)).tolist()
        else:
            amounts = map(int if self.step else float, guesses.tolist())
            values = [number_like(example, amount, self.notation) for amount in amounts]
        return put_in_gaps(cells, gaps, values)


def _are_long_codes(column: pd.Series, measure: str, amounts: np.ndarray) -> bool:
    """Whether they are integers that floats no longer tell apart."""
    if measure != "number" or column.dtype.kind == "f" or not (np.abs(amounts) >= 2**53).any():
        return False
    return len(np.unique(amounts[~np.isnan(amounts)])) < 0.99 * column[~np.isnan(amounts)].nunique()


def _are_months(raw: RawColumn, typed: tuple[str, np.ndarray] | None) -> bool:
    """Whether they are months such as 202103, of several years. As numbers, they would jump each January."""
    numbers = typed[1] if typed else PLAIN.read(raw.distinct, "number").amounts
    years, months = np.divmod(numbers[np.isfinite(numbers)], 100)
    are_valid = (years >= 1800) & (years < 2200) & np.isin(months, range(1, 13))
    is_most = nine_in_ten(len(years), raw.cells.count())
    return bool(is_most and are_valid.all() and years.min() < years.max())


def _settled_reading(raw: RawColumn) -> Reading | None:
    """Of two decimal marks the likelier is taken. The order of day and month is never guessed.

    Of several patterns only the commonest is read, since the numbers of the others are in other units.
    """
    if not raw.readings:
        return None
    reading = raw.readings[0]
    if reading.notation.patterns[1:]:
        commonest = replace(reading.notation, patterns=reading.notation.patterns[:1])
        reading = commonest.read(raw.distinct, "number")
    if (reading.odd == np.isinf(reading.amounts)).all():  # beside other junk, "inf" is junk too
        check_finite(reading.amounts, raw.name)
    if reading.holds:
        return reading if reading.measure == "number" or len(raw.readings) == 1 else None
    if reading.measure in ("naive", "aware"):
        naive, aware = (PLAIN.read(raw.distinct, measure) for measure in ("naive", "aware"))
        if not (naive.odd & aware.odd).any():
            raise ValueError(
                f"Column {raw.name!r} mixes dates with and without a time zone. Give each its zone with "
                "tz_localize or, if all bare ones are UTC, use "
                "pd.to_datetime(..., utc=True, format='ISO8601')."
            )
    return None


def _without_infinities(amounts: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(amounts), np.nan, amounts)
