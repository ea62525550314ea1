"""A column of text with several numbers, like "120/80", or in several patterns, like "64 GB" and "1 TB"."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._saved import saved
from ..advice import code_cells
from ..containers import put_in_gaps
from ..evidence import Evidence
from ..parsing import nine_in_ten, read_typed
from ..patterns import SLOT
from . import Column, Encoded, OnnxInput, RawColumn
from .quantity import Quantity
from .vocabulary import FEW_LEVELS, has_many_values


@saved
@dataclass(frozen=True, eq=False)
class Compound(Quantity):
    """As a `Quantity`, it is each cell's first number. A pattern that varies is a category beside it."""

    further: tuple[Quantity, ...] = ()  # These read the second number, the third, and so on.

    tag = "compound"

    @classmethod
    def detect(cls, raw: RawColumn) -> "Compound | None":
        """A few different cells, such as "18-24" and "25-34", do better as categories."""
        if read_typed(raw.cells) or not raw.readings:
            return None
        reading = raw.readings[0]
        if not (reading.notation.is_compound and reading.holds) or code_cells(raw.distinct, reading).any():
            return None
        levels, numbers = reading.notation.read_patterns(raw.distinct)
        further = tuple(Quantity._of_amounts(raw, "number", each[~np.isnan(each)]) for each in numbers[1:])
        patterns, n_values = reading.notation.patterns, len(raw.distinct.values)
        has_several = any(each.n_numbers for each in further[: patterns[0].count(SLOT) - 1])
        if has_several:
            is_apt = has_many_values(raw.distinct) and not _are_codes(raw, patterns[0])
        else:
            is_apt = n_values > FEW_LEVELS or nine_in_ten((levels == 1).sum(), reading.n_filled)
        # If a pattern mostly has one value, as "1 - Mining" has, its number is part of a name.
        is_apt &= len(np.unique(raw.distinct.codes[levels > 0])) >= 2 * len(patterns)
        return replace(cls._of_reading(raw, reading), further=further) if is_apt else None

    @property
    def needs_evidence(self) -> bool:
        return all(each.step == 1 for each in (self, *self.further))

    def revise(self, raw: RawColumn, evidence: Evidence) -> Column:
        """Whole numbers may together be an ID, as a shop and its till are in "12-7"."""
        revised = super().revise(raw, evidence)
        return self if isinstance(revised, Compound) else revised

    def _ranks(self, raw: RawColumn) -> np.ndarray:
        levels, numbers = self.notation.read_patterns(raw.distinct)
        ranks = np.unique(np.nan_to_num([levels, *numbers]), axis=1, return_inverse=True)[1].ravel()
        return np.where(levels, ranks, np.nan)

    @property
    def kind(self) -> str:
        return "numeric" if self.n_numbers else "ignored"

    @property
    def n_numbers(self) -> int:
        return len(self._slots)

    @property
    def _slots(self) -> list[int]:
        """The places of the numbers that vary. The 2 of "m2" does not."""
        return [slot for slot, each in enumerate((self, *self.further)) if each.parts]

    @property
    def n_levels(self) -> int:
        return len(self.notation.patterns) if self.notation.patterns[1:] else 0

    @property
    def is_plain_number(self) -> bool:
        return False

    def read(self, raw: RawColumn) -> Encoded:
        levels, numbers = self.notation.read_patterns(raw.distinct)
        return Encoded(numbers[self._slots], levels if self.n_levels else None)

    def without_fill(self) -> Quantity:
        reduced: Any = super().without_fill()
        return replace(reduced, further=tuple(each.without_fill() for each in self.further))

    def fill(self, raw: RawColumn, numbers: np.ndarray, level_scores: np.ndarray) -> pd.Series | None:
        levels, _ = self.notation.read_patterns(raw.distinct)
        gaps = (levels == 0) & ~self.unreadable(raw.distinct)
        if not gaps.any():
            return None
        quantities = self, *self.further
        guesses = np.zeros((len(quantities), gaps.sum()))
        guesses[self._slots] = numbers[gaps].T
        filled = np.transpose([each.nearest(row) for each, row in zip(quantities, guesses, strict=True)])
        best = level_scores[gaps].argmax(1) if self.n_levels else np.zeros(gaps.sum(), int)
        cells = [self.notation.write(row, level) for row, level in zip(filled, best, strict=True)]
        return put_in_gaps(raw.cells, gaps, cells)

    def onnx_input(self, name: Hashable) -> OnnxInput:
        patterns = self.notation.patterns
        numbered = ", ".join(f"{level} for {pattern!r}" for level, pattern in enumerate(patterns, 1))
        unit = f"the numbers, and then {numbered}" if self.n_levels else patterns[0]
        return OnnxInput(np.float64, max(self._slots, default=0) + 1 + bool(self.n_levels), unit)

    def to_onnx(self, graph: Any, cells: str) -> Encoded:
        numbers = [graph.Gather(cells, [slot], axis=1) for slot in self._slots]
        if not self.n_levels:
            return Encoded(numbers)
        codes = {np.nan: 0} | {level: level for level in range(1, self.n_levels + 1)}
        return Encoded(numbers, graph.match(graph.Gather(cells, [-1], axis=1), codes, 0))


def _are_codes(raw: RawColumn, pattern: str) -> bool:
    """Whether they are long or zero-padded numbers of one width and without a unit, as in "555-1234"."""
    texts = [str(value) for value in raw.distinct.values]
    n_usual = np.bincount(list(map(len, texts))).max()
    are_alike = not pattern.strip(f"{SLOT}-/ ") and nine_in_ten(n_usual, len(texts)) and "." not in texts[0]
    return are_alike and any(re.search(r"\d{4}|\b0\d", text) for text in texts)
