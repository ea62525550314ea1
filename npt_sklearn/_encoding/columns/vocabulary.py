"""A column of categories or IDs: which values get a level of their own, and their codes."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._frozen import MANY_VALUES
from ..._saved import saved
from ..advice import doubt_about
from ..containers import put_in_gaps
from ..evidence import Evidence
from ..spelling import Identifier, as_strings, folded, retyped
from ..values import Distinct, as_text, canonical, sort_key
from . import Column, Encoded, RawColumn

MAX_LEVELS = 1_000
MAX_TOTAL_LEVELS = 10_000
FEW_LEVELS = 10  # so few are all kept, since in a tiny table even a real category may occur only once
OPEN_SHARE = 0.2  # with more of its cells pooled, a column is expected to keep bringing new values
MAX_ID_LEVELS, ROWS_PER_ID_LEVEL = 200, 20
SLOPE_Z = 8.0  # standard errors, by which an ID must change the slope of one of many numbers to get levels


@saved
@dataclass(frozen=True, eq=False)
class Vocabulary(Column):
    """Codes 1 to len(levels) are the levels, in canonical order. The pooled level, if any, comes last.

    The pool holds the values in `rare`. In an open vocabulary, such as one of names, it holds every value
    that is not a level, new ones included.
    """

    levels: tuple[Hashable, ...]
    rare: tuple[Hashable, ...]
    is_open: bool
    ignored: bool
    folds_spelling: bool = True  # False only in a model of format 1
    hasher: Identifier | None = None  # If it has one, `levels` and `rare` hold the values' hashes.

    tag = "vocabulary"

    @classmethod
    def detect(cls, raw: RawColumn) -> "Vocabulary | None":
        """A column of IDs. Ordinary categories are whatever no kind detects: see `fit_together`."""
        if not (raw.has_labels and has_many_values(raw.distinct)):
            return None
        return cls.of_ids(raw.distinct, Identifier.fit(raw.distinct))

    @classmethod
    def fit_together(cls, columns: Sequence[Distinct]) -> list["Vocabulary"]:
        """If the table would have too many levels in all, the widest columns lose their rarest ones."""
        wanted = np.array([_frequent(column.counts()).sum() + 1 for column in columns], dtype=np.int64)
        limits = range(MAX_LEVELS, FEW_LEVELS, -1)
        limit = next((n for n in limits if np.minimum(wanted, n).sum() <= MAX_TOTAL_LEVELS), FEW_LEVELS)
        return [cls.fit(column, limit) for column in columns]

    @classmethod
    def fit(cls, column: Distinct, limit: int = MAX_LEVELS) -> "Vocabulary":
        counts = column.counts()

        def in_order(chosen: np.ndarray) -> list[int]:
            return sorted(np.flatnonzero(chosen).tolist(), key=lambda i: _level_order(column.values[i]))

        keep = _frequent(counts)
        if keep.sum() + (not keep.all()) > limit:
            keep[sorted(in_order(keep), key=lambda i: -counts[i])[limit - 1 :]] = False
        is_open = bool(counts[~keep].sum() > OPEN_SHARE * counts.sum())
        levels = tuple(column.values[i] for i in in_order(keep))
        rare = () if is_open else tuple(column.values[i] for i in in_order(~keep))
        n_outcomes = len(levels) + (not keep.all()) + bool((column.codes < 0).any())
        return cls(levels, rare, is_open, ignored=n_outcomes < 2)

    @classmethod
    def of_ids(cls, column: Distinct, identifier: Identifier | None) -> "Vocabulary":
        """IDs get levels only if they are few and each has many rows. Others would be memorised."""
        if len(column.values) <= min(MAX_ID_LEVELS, len(column.codes) / ROWS_PER_ID_LEVEL):
            return replace(cls.fit(column), identifier=identifier)
        return cls((), (), is_open=True, ignored=not (column.codes < 0).any(), identifier=identifier)

    def hashed(self, hasher: Identifier) -> "Vocabulary":
        levels, rare = (tuple(map(hasher.code, values)) for values in (self.levels, self.rare))
        return replace(self, levels=levels, rare=rare, hasher=hasher)

    def without_fill(self) -> "Vocabulary":
        return replace(self, levels=(), rare=()) if self.ignored else self

    def doubt(self, raw: RawColumn) -> str | None:
        treatment = "read as categories"
        if not (self.levels or self.identifier):
            treatment = "ignored" if self.ignored else "read only as present or missing"
        doubt = doubt_about(raw, has_few_values=len(raw.distinct.values) <= FEW_LEVELS)
        return doubt and f"({treatment}) {doubt}"

    @property
    def needs_evidence(self) -> bool:
        return not self.levels and self.identifier is not None

    def revise(self, raw: RawColumn, evidence: Evidence) -> "Vocabulary":
        """An ID that changes the effect of a number gets levels, since its mean label cannot show that."""
        if len(raw.cells) > MAX_ID_LEVELS * ROWS_PER_ID_LEVEL or len(raw.distinct.values) > MAX_ID_LEVELS:
            return self  # in a larger table, few IDs have their levels already
        codes = raw.distinct.codes[evidence.rows]
        if any(each.effect_of(codes).z > SLOPE_Z for each in evidence.residuals.slopes(evidence.ranks)):
            return replace(self.fit(raw.distinct), identifier=self.identifier)
        return self

    @property
    def kind(self) -> str:
        return "ignored" if self.ignored and not self.identifier else "categorical"

    @property
    def n_levels(self) -> int:
        return 0 if self.ignored else self._last_code

    def read(self, raw: RawColumn) -> Encoded:
        return Encoded(levels=raw.codes(self.code))

    def code(self, value: Hashable) -> int:
        """An exact match comes first; then the one level that spells it in another type or case."""
        if self.hasher:
            return self._codes.get(self.hasher.code(value), self._last_code * self.is_open)
        if code := self._codes.get(value) or self._retyped_codes.get(value):
            return code
        matches = [self._codes.get(other) for other in retyped(value)]
        if self.folds_spelling and (text := as_text(value)):
            matches.append(self._folded_codes.get(folded(text)))
        return next(filter(None, matches), self._last_code if self.is_open else 0)

    def to_onnx(self, graph: Any, cells: str) -> Encoded:
        if not self.n_levels:
            return Encoded()
        return Encoded(levels=graph.match(cells, as_strings(self._codes), self._last_code * self.is_open))

    @property
    def _last_code(self) -> int:
        return len(self.levels) + bool(self.is_open or self.rare)

    @cached_property
    def _codes(self) -> dict[Hashable, int]:
        return dict.fromkeys(self.rare, self._last_code) | {v: i + 1 for i, v in enumerate(self.levels)}

    @cached_property
    def _retyped_codes(self) -> dict[Hashable, int]:
        return _unambiguous([(other, code) for v, code in self._codes.items() for other in retyped(v)])

    @cached_property
    def _folded_codes(self) -> dict[Hashable, int]:
        return _unambiguous({(folded(v), code) for v, code in self._codes.items() if isinstance(v, str)})

    def fill(self, raw: RawColumn, numbers: np.ndarray, level_scores: np.ndarray) -> pd.Series | None:
        """A gap gets the likeliest level, and never the pooled one."""
        if not self.levels or not (gaps := raw.distinct.codes < 0).any():
            return None
        # Where the column shows a level, use its spelling: 2.0 for 2, or a date for a Timestamp.
        codes, rows = np.unique(raw.codes(self.code), return_index=True)
        spelt = dict(enumerate(self.levels, start=1))
        if isinstance(raw.cells.dtype, pd.CategoricalDtype):
            spelt.update((self.code(canonical(value)), value) for value in raw.cells.cat.categories)
        spelt.update(zip(codes.tolist(), raw.cells.iloc[rows].tolist(), strict=True))
        scores = np.ones((gaps.sum(), 1)) if self.ignored else level_scores[gaps, : len(self.levels)]
        return put_in_gaps(raw.cells, gaps, [spelt[best + 1] for best in scores.argmax(1).tolist()])


def has_many_values(column: Distinct) -> bool:
    """In a small table, fewer than `MANY_VALUES` count as many if they hardly repeat."""
    return len(column.values) >= min(MANY_VALUES, max(len(column.codes) / 3, FEW_LEVELS + 1))


def _unambiguous(spellings: Collection[tuple[Hashable, int]]) -> dict[Hashable, int]:
    counts = Counter(spelling for spelling, _ in spellings)
    return {spelling: code for spelling, code in spellings if counts[spelling] == 1}


def _frequent(counts: np.ndarray) -> np.ndarray:
    """Which values are seen often enough to deserve a level of their own."""
    if len(counts) <= FEW_LEVELS:
        return np.ones(len(counts), dtype=bool)
    if (counts == 1).sum() <= counts.sum() / 2:
        return counts > 1
    # Mostly one-offs, like names or tickets: here a value seen two or three times is no category either.
    common = counts >= 5
    return common & (counts[common].sum() >= 0.05 * counts.sum())


def _level_order(value: Hashable) -> tuple[Any, ...]:
    """Text goes where the value that it spells would, so that "2" comes before "10" as 2 does before 10."""
    spelt = retyped(value) if isinstance(value, str | bytes) else []
    return sort_key(spelt[-1] if spelt else value), sort_key(value)
