"""A column of numbers or times, and the numbers that the network sees of it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .advice import misfit_error
from .notation import PLAIN, Notation
from .parsing import DAY, MEASURES, check_finite, read_typed
from .states import saved
from .values import Distinct, as_text


def _since_start_of(unit: str, seconds: np.ndarray) -> np.ndarray:
    """Whole days since the month ("M") or the year ("Y") began."""
    days = np.floor(np.nan_to_num(seconds) / DAY).astype(np.int64).astype("M8[D]")
    return np.where(np.isnan(seconds), np.nan, (days - days.astype(f"M8[{unit}]")).astype(np.float64))


def _wave(turns: np.ndarray) -> np.ndarray:
    # Rounded, so that sin(0) and sin(π) do not pass for two values and get scaled apart.
    return np.sin(2 * np.pi * turns).round(9)


class _Part(NamedTuple):
    days: float  # over a shorter span the cycle never repeats, and linear time says it all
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


@dataclass(frozen=True)
class Quantity:
    measure: str  # a key of MEASURES
    parts: tuple[str, ...]  # "linear" first; none if the column is constant and has no gaps
    step: float  # every training value is a multiple of it, so filled values are too; 0 for no such step
    low: float
    high: float
    notation: Notation = PLAIN
    lenient: bool = False  # whether text that it cannot read is a gap, as the column may hold codes or ranges

    @classmethod
    def fit(cls, measure: str, amounts: np.ndarray) -> "Quantity":
        """`amounts` has NaN for gaps, and at least one value."""
        seen = amounts[~np.isnan(amounts)]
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

    @property
    def kind(self) -> str:
        return "ignored" if not self.parts else "numeric" if self.measure == "number" else "date"

    @property
    def n_numbers(self) -> int:
        return len(self.parts)

    def read(self, column: pd.Series) -> np.ndarray:
        """float64, with NaN for gaps."""
        typed = read_typed(column)
        if typed and typed[0] == self.measure:
            return check_finite(typed[1], column.name)
        return self.read_cells(column.name, column)

    def read_cells(self, name: Hashable, cells: pd.Series | np.ndarray) -> np.ndarray:
        """As `read`, value by value."""
        if self.measure == "number" and all(
            type(cell) in (int, float) and abs(cell) < 1e300 for cell in cells
        ):
            return np.asarray(cells, dtype=np.float64)
        distinct, amounts = Distinct.of(name, cells), []
        for value, reading in zip(distinct.values, self.notation.read(distinct.values), strict=True):
            if reading and reading[0] in (self.measure, "gap"):
                amounts.append(reading[1])
            elif self.lenient and as_text(value):
                amounts.append(np.nan)
            else:
                raise misfit_error(distinct, value, self.measure)
        return check_finite(distinct.per_row(amounts, np.nan), name)

    def unreadable(self, column: Distinct) -> np.ndarray:
        """(rows,): True where a cell has a value that `read` takes for a gap only by leniency."""
        readings = self.notation.read(column.values)
        return column.per_row(
            [not reading or reading[0] not in (self.measure, "gap") for reading in readings], False
        )

    def expand(self, amounts: np.ndarray) -> list[np.ndarray]:
        return [_PARTS[name].compute(amounts) for name in self.parts]

    def plausible(self, amounts: np.ndarray) -> np.ndarray:
        """The nearest amounts that could have been in the training column."""
        if self.step:
            amounts = np.rint(amounts / self.step) * self.step + 0.0  # adding 0 turns -0.0 into 0.0
        return amounts.clip(self.low, self.high)

    def get_state(self) -> dict[str, Any]:
        return {**vars(self), "parts": list(self.parts), "notation": self.notation.get_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Quantity":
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
