"""A categorical column: which levels it keeps, and their codes."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .spelling import folded, retyped
from .states import saved, saved_values
from .tagging import pack_value
from .values import Distinct, as_text, sort_key

MAX_LEVELS = 1_000
MAX_TOTAL_LEVELS = 10_000
FEW_LEVELS = 10  # too few to do harm, and in a tiny table even an honest level may be seen only once
OPEN_SHARE = 0.2  # with more of its cells pooled, a column is expected to keep bringing new values
MAX_ID_LEVELS, ROWS_PER_ID_LEVEL = 200, 20


def frequent(counts: np.ndarray) -> np.ndarray:
    """Which values are seen often enough to deserve a level of their own."""
    if len(counts) <= FEW_LEVELS:
        return np.ones(len(counts), dtype=bool)
    if (counts == 1).sum() <= counts.sum() / 2:
        return counts > 1
    # Mostly one-offs, like names or tickets: here a value seen two or three times is no category either.
    common = counts >= 5
    return common & (counts[common].sum() >= 0.05 * counts.sum())


def level_limit(wanted: Sequence[int]) -> int:
    """The most levels that each column may have, so that the widest give way to bound the table's total."""
    sizes = np.array(wanted, dtype=np.int64)
    limits = range(MAX_LEVELS, FEW_LEVELS, -1)
    return next((n for n in limits if np.minimum(sizes, n).sum() <= MAX_TOTAL_LEVELS), FEW_LEVELS)


class Vocabulary:
    """Codes 1 to len(levels) are the levels, in canonical order. The pooled level, if any, comes last.

    The pool holds the values in `rare` or, if the vocabulary is open, all values that are not levels. In an
    open column (names, IDs) a new value is just what the pooled ones were in training, and is no gap.
    """

    n_numbers = 0

    def __init__(
        self,
        levels: Sequence[Hashable],
        rare: Sequence[Hashable],
        *,
        is_open: bool,
        ignored: bool,
        folds_spelling: bool = True,
    ) -> None:
        self.levels, self.rare, self.is_open, self.ignored = tuple(levels), tuple(rare), is_open, ignored
        self.size = len(levels) + bool(is_open or rare)
        self._codes = dict.fromkeys(rare, self.size) | {level: i + 1 for i, level in enumerate(levels)}
        spellings = [(other, code) for value, code in self._codes.items() for other in retyped(value)]
        claims = Counter(other for other, _ in spellings)
        self._respelt = {other: code for other, code in spellings if claims[other] == 1}
        self.folds_spelling = folds_spelling  # False only in a model of format 1
        texts = [(folded(value), code) for value, code in self._codes.items() if isinstance(value, str)]
        rivals = Counter(text for text, _ in set(texts))
        self._folded = {text: code for text, code in texts if folds_spelling and rivals[text] == 1}

    @classmethod
    def fit(cls, column: Distinct, limit: int = MAX_LEVELS) -> "Vocabulary":
        counts = column.counts()

        def in_order(chosen: np.ndarray) -> list[int]:
            return sorted(np.flatnonzero(chosen).tolist(), key=lambda i: _level_order(column.values[i]))

        keep = frequent(counts)
        if keep.sum() + (not keep.all()) > limit:
            keep[sorted(in_order(keep), key=lambda i: -counts[i])[limit - 1 :]] = False
        is_open = bool(counts[~keep].sum() > OPEN_SHARE * counts.sum())
        levels = [column.values[i] for i in in_order(keep)]
        rare = [] if is_open else [column.values[i] for i in in_order(~keep)]
        n_outcomes = len(levels) + (not keep.all()) + bool((column.codes < 0).any())
        return cls(levels, rare, is_open=is_open, ignored=n_outcomes < 2)

    @classmethod
    def of_ids(cls, column: Distinct) -> "Vocabulary":
        """Levels only if they are few and each has many rows. Others would be learnt by heart."""
        if len(column.values) <= min(MAX_ID_LEVELS, len(column.codes) / ROWS_PER_ID_LEVEL):
            return cls.fit(column)
        return cls([], [], is_open=True, ignored=not (column.codes < 0).any())

    @property
    def kind(self) -> str:
        return "ignored" if self.ignored else "categorical"

    def encode(self, column: Distinct) -> np.ndarray:
        return column.per_row([self.code(value) for value in column.values], 0)

    def code(self, value: Hashable) -> int:
        """An exact match comes first; then the one level that spells it in another type or case."""
        if code := self._codes.get(value) or self._respelt.get(value):
            return code
        matches = [self._codes.get(other) for other in retyped(value)]
        if text := as_text(value):
            matches.append(self._folded.get(folded(text)))
        return next(filter(None, matches), self.size if self.is_open else 0)

    def get_state(self) -> dict[str, Any]:
        return {
            "levels": [pack_value(level) for level in self.levels],
            "rare": [pack_value(value) for value in self.rare],
            "is_open": self.is_open,
            "ignored": self.ignored,
            "folds_spelling": self.folds_spelling,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Vocabulary":
        levels, rare = saved_values(state, "levels"), saved_values(state, "rare")
        is_open, ignored = saved(state, "is_open", bool), saved(state, "ignored", bool)
        if len({None, *levels, *rare}) != 1 + len(levels) + len(rare) or not (levels or is_open or ignored):
            raise ValueError("The saved description of a categorical column is not valid.")
        return cls(
            levels,
            rare,
            is_open=is_open,
            ignored=ignored,
            folds_spelling=saved(state, "folds_spelling", bool),
        )


def _level_order(value: Hashable) -> tuple[Any, ...]:
    """Text goes where the value that it spells would, so that "2" comes before "10" as 2 does before 10."""
    spelt = retyped(value) if isinstance(value, str | bytes) else []
    return sort_key(spelt[-1] if spelt else value), sort_key(value)
