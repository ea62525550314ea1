"""A column whose cells each hold a set of child rows, tags or numbers.

Its numbers are aggregates of the children, and then a few places that learnt pooling fills. Its terms
are the values of the children's IDs, to which target encoding gives an effect each, as it does to words.
"""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse

from ..._frozen import MANY_VALUES
from ..._saved import saved
from ..drift import CHANCE, Batch, Profile, sample_of, unreadable_text
from ..evidence import Evidence
from ..frames import TAG, from_columns
from ..limits import check_children
from ..parsing import DAY, nine_in_ten
from ..values import listing
from . import Column, Encoded, RawColumn
from .aggregates import MAX_AGGREGATES, MAX_CANDIDATES, Aggregate, aggregate, candidates, select
from .child_fields import (
    Field,
    as_id,
    detect_fields,
    field_of,
    holds_sets,
    holds_tags,
    is_date,
    is_nested,
    vocabulary_of,
)
from .children import Children, Flat, flatten
from .quantity import Quantity

N_POOLED = 4
SELECTING_ROWS = 5_000  # the sample of parents on which the aggregates are chosen


@saved
@dataclass(frozen=True, eq=False)
class Sets(Column):
    fields: tuple[Field, ...]
    joined: bool  # whether a cell is a string of tags
    lenient: bool  # whether a cell that is no set counts as an empty one, as some did in `fit`
    usual: tuple[Hashable, ...]  # the fields that nearly every child had in `fit`
    clock: tuple[int, Quantity] | None = None  # the parent's time: its column's position, and how to read it
    aggregates: tuple[Aggregate, ...] = ()
    n_pooled: int = 0
    # These dates of the children are not read if they lie after the parent's time.
    cut_by: tuple[tuple[Hashable, Quantity], ...] = ()
    profile: Profile | None = None  # It describes the fields as they were in `fit`.

    tag = kind = "set"
    needs_evidence = True

    @classmethod
    def detect(cls, raw: RawColumn) -> "Sets | None":
        if holds_sets(raw):
            flat, joined = raw.flat, False
        elif raw.has_labels and holds_tags(raw):
            flat, joined = flatten(raw.cells, joined=True), True
        else:
            return None
        return cls.of(flat, joined)

    @classmethod
    def of(cls, flat: Flat, joined: bool = False) -> "Sets":
        fields = tuple(detect_fields(flat, joined))
        check_children(len(flat.fields), sum(column.n_numbers for _, column in fields), "numbers")
        usual = {name: None for name, _ in fields if nine_in_ten(flat.fields[name].count(), len(flat.fields))}
        return cls(fields, joined, bool(flat.odd.any()), tuple(usual))

    def doubt(self, raw: RawColumn) -> str | None:
        flat, doubts = self.known(raw), []
        if flat.odd.any():
            cell = raw.cells.iloc[int(flat.odd.argmax())]
            doubts.append(f"has {flat.odd.sum():,} cell(s) such as {cell!r:.40}, which count as empty")
        kept = dict(self.fields)
        for name in flat.fields if len(flat.fields) else []:
            if is_nested(field := field_of(flat, name)):
                doubts.append(f"has sets or records within its children, in {name!r}, which is left out")
            elif name != TAG and (doubt := (kept.get(name) or vocabulary_of(field, flat)).doubt(field)):
                doubts.append(f"has a field {name!r} that {doubt}")
        return f"(read as sets) {'; it also '.join(doubts)}" if doubts else None

    def drift(self, raw: RawColumn) -> str | None:
        """Say how these children differ from those in `fit`."""
        flat, findings = self.known(raw), {}
        if not flat.counts.any() or not self.fields:
            return None
        frame, lost = self._one_child_each(flat), set(self.usual) - set(flat.fields)
        if self.profile:
            rows = Batch.read(frame, [column for _, column in self.fields])
            findings = self.profile.findings(frame, rows)
            findings |= dict(unreadable_text(frame, rows.columns, rows.with_gaps))
            lost |= set(frame.columns[(1 - self.profile.filled) ** len(frame) < CHANCE]) - set(flat.fields)
        if lost:
            what = "a bare value" if TAG in lost else listing(sorted(lost, key=str))
            return f"has no child with {what}, which is read as missing. Give None if that is meant"
        named = ((self.fields[j][0], finding) for j, finding in sorted(findings.items()))
        return ". It also ".join(f"has a field {name!r} that " * (name != TAG) + text for name, text in named)

    def _one_child_each(self, flat: Flat) -> pd.DataFrame:
        """The fields of a random child of some parents. Siblings may well be alike, so they count as one."""
        counts, firsts = flat.counts[flat.counts > 0], (flat.counts.cumsum() - flat.counts)[flat.counts > 0]
        chosen = (firsts + np.random.default_rng(0).integers(counts))[np.sort(sample_of(len(counts)))]
        some = flat._replace(fields=flat.fields.iloc[chosen].reset_index(drop=True))
        names = pd.Index([name for name, _ in self.fields], dtype=object, tupleize_cols=False)
        return from_columns([field_of(some, name).cells for name in names], names)

    def _profiled(self, flat: Flat) -> "Sets":
        if not self.fields:
            return self
        rows = Batch.read(self._one_child_each(flat), [column for _, column in self.fields])
        return replace(self, profile=Profile.of(rows))

    def revise(self, raw: RawColumn, evidence: Evidence) -> "Sets":
        """Finds the integers that are IDs, and keeps the aggregates that say most about the labels."""
        flat = self.known(raw)
        fields = tuple((name, as_id(name, column, flat, evidence) or column) for name, column in self.fields)
        sets, some = replace(self, fields=fields), slice(None, None, len(evidence.rows) // SELECTING_ROWS + 1)
        children = sets.children(raw).of(evidence.rows[some])
        options = list(itertools.islice(sets._candidates(children), MAX_CANDIDATES))
        chosen = select(aggregate(children, options), evidence.residuals.take(some))
        sets = sets._profiled(flat)
        return replace(sets, aggregates=tuple(options[i] for i in chosen), n_pooled=N_POOLED * bool(fields))

    def without_labels(self, raw: RawColumn) -> "Sets":
        """With no labels to choose by, the simplest aggregates are kept."""
        simple = (each for each in self._candidates(self.children(raw)) if each.function in ("count", "mean"))
        aggregates = tuple(itertools.islice(simple, MAX_AGGREGATES))
        return replace(self._profiled(self.known(raw)), aggregates=aggregates)

    def without_fill(self) -> "Sets":
        def reduced(pair: tuple[Any, Any]) -> tuple[Any, Any]:
            return pair[0], pair[1].without_fill()

        fields, cut_by = (tuple(map(reduced, pairs)) for pairs in (self.fields, self.cut_by))
        return replace(self, fields=fields, cut_by=cut_by, clock=self.clock and reduced(self.clock))

    def _candidates(self, children: Children) -> Iterator[Aggregate]:
        widths = [self._width(column) for _, column in self.fields if column.n_numbers]
        return candidates(children, np.cumsum([0, *widths])[:-1].tolist(), self._time_field is not None)

    @property
    def n_numbers(self) -> int:
        return len(self.aggregates) + self.n_pooled

    @property
    def level_counts(self) -> list[int]:
        return [column.n_levels for _, column in self.fields if column.n_levels]

    @property
    def n_child_numbers(self) -> int:
        return sum(self._width(column) for _, column in self.fields) + (self._time_field is not None)

    @property
    def n_terms(self) -> int:
        return sum(count for count in self.level_counts if count >= MANY_VALUES) if self.n_pooled else 0

    def read(self, raw: RawColumn) -> Encoded:
        children = self.children(raw)
        numbers = np.pad(aggregate(children, self.aggregates), [(0, self.n_pooled), (0, 0)])
        terms = self._terms(children) if self.n_terms else None
        return Encoded(numbers, terms=terms, children=children if self.n_pooled else None)

    def children(self, raw: RawColumn) -> Children:
        """An absent field is a gap, and a new one is ignored."""
        flat = self.known(raw)
        if flat.odd.any() and not self.lenient:
            cell = list(raw.cells)[flat.odd.argmax()]
            raise ValueError(
                f"Column {raw.name!r} held sets in fit, but now has {cell!r:.80}. "
                "Give each cell as a list, and [] where there are no children."
            )
        if not len(parents := flat.parents):
            no_levels = np.empty((0, len(self.level_counts)), dtype=np.int64)
            return Children(flat.counts, np.empty((self.n_child_numbers, 0)), no_levels)
        numbers: list[np.ndarray] = []
        levels, times = [], []
        for name, column in self.fields:
            encoded = column.read(field_of(flat, name, raw.name))
            if encoded.levels is not None:
                levels.append(encoded.levels)
            if not column.n_numbers:
                continue
            if (name, column) == self._time_field:
                times.append(np.nan_to_num(encoded.numbers[0], nan=-np.inf))
            parts = list(encoded.numbers)
            numbers += self._with_age(parts, parents, raw) if is_date(column) else parts

        # Children of one time are ordered by a hash of their cells.
        hashes = (hash_array(cells + j) for j, cells in enumerate(numbers + levels))
        order = np.lexsort([sum(hashes, np.zeros(len(parents), np.uint64)), *times, parents])
        numbers = [each[order] for each in numbers]
        if times:  # how many later children there are
            numbers.append(flat.counts.cumsum()[parents] - np.arange(len(parents)) - 1.0)
        codes = np.array(levels, dtype=np.int64).reshape(-1, len(parents)).T[order]
        return Children(flat.counts, np.array(numbers).reshape(-1, len(parents)), codes)

    def _with_age(self, parts: list[np.ndarray], parents: np.ndarray, raw: RawColumn) -> list[np.ndarray]:
        """A date's age in days. Beside the parent's time, it takes the place of the date itself."""
        if self.clock is None:
            latest = pd.Series(parts[0]).groupby(parents).transform("max").to_numpy()
            return [(latest - parts[0]) / DAY, *parts]
        position, column = self.clock
        return [(column.amounts(RawColumn.at(raw.table, position))[parents] - parts[0]) / DAY, *parts[1:]]

    def _width(self, column: Column) -> int:
        return column.n_numbers + (is_date(column) and self.clock is None)

    @property
    def _time_field(self) -> Field | None:
        """The field that orders the children: a date, if possible one that is usual, or else a duration."""
        dates = [field for field in self.fields if is_date(field[1])]
        dates.sort(key=lambda field: field[0] not in self.usual)
        durations = [field for field in self.fields if getattr(field[1], "measure", None) == "duration"]
        return next(iter(dates + durations), None)

    def _terms(self, children: Children) -> sparse.csr_matrix:
        """(parents, terms): how many children have each level of an ID, scaled to a length of 1."""
        from sklearn.preprocessing import normalize

        parts = []
        for codes, count in zip(children.levels.T, self.level_counts, strict=True):
            if count >= MANY_VALUES:
                ones, shape = np.ones(len(codes), np.float32), (len(children.counts), count + 1)
                parts.append(normalize(sparse.csr_matrix((ones, (children.parents, codes)), shape))[:, 1:])
        return sparse.csr_matrix(sparse.hstack(parts))

    def known(self, raw: RawColumn) -> Flat:
        """The children as they were known at their parent's time. Every reading of them starts here."""
        flat = flatten(raw.cells, joined=True) if self.joined else raw.flat
        if not (self.cut_by and len(flat.fields)):
            return flat
        later, unborn = self.future(raw)
        fields = flat.fields.copy(deep=False)
        for (name, _), is_later in zip(self.cut_by, later, strict=True):
            if (is_later & ~unborn).any():
                fields[name] = fields[name].mask(is_later)
        counts = np.bincount(flat.parents[~unborn], minlength=len(flat.counts))
        return Flat(fields[~unborn].reset_index(drop=True), counts, flat.odd)

    def future(self, raw: RawColumn) -> tuple[np.ndarray, np.ndarray]:
        """Which dates lie after the parent's time, (dates, children), and which children have no others.

        Where only one of the two dates has a time zone, they are compared as the clocks show them.
        """
        assert self.clock
        (position, time), ages = self.clock, []
        for name, date in self.cut_by:
            read = Quantity.amounts if date.measure == time.measure else Quantity.clock_times
            now = read(time, RawColumn.at(raw.table, position))[raw.flat.parents]
            ages.append(now - read(date, field_of(raw.flat, name, raw.name)))
        return np.less(ages, 0), np.fmax.reduce(ages) < 0
