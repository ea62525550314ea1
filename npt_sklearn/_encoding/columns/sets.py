"""A column whose cells each hold a set of child rows, tags or numbers.

Its numbers are aggregates of the children, and then a few places that `_table/pooling.py` fills. Its terms are
the values of the children's IDs, to which target encoding gives an effect each, as it does to words.
"""

import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse

from ..._saved import State, pack_value, saved, saved_values
from ..evidence import Evidence
from ..frames import as_frame
from ..parsing import DAY
from ..values import listing
from . import Column, Encoded, RawColumn
from .aggregates import (
    FUNCTIONS,
    MAX_AGGREGATES,
    MAX_CANDIDATES,
    Aggregate,
    aggregate,
    candidates,
    first_of_each_parent,
    select,
)
from .children import TAG, Children, Flat, flatten, holds_collections, holds_joined_tags
from .quantity import Quantity
from .text import SVD_SIDE, looks_like_text
from .vector import Vector
from .vocabulary import MANY_VALUES, MAX_TOTAL_LEVELS, Vocabulary, has_many_values

N_POOLED = 4
_GROUPED_DIGITS = re.compile(r"\d+([ ,]\d+)+")

Field = tuple[Hashable, Column]


@dataclass(frozen=True, eq=False)
class Sets(Column):
    fields: tuple[Field, ...]
    joined: bool  # whether a cell is a string of tags
    lenient: bool  # whether a cell that is no set counts as an empty one, as some did in `fit`
    clock: tuple[int, Quantity] | None = None  # the parent's time: its column's position, and how to read it
    aggregates: tuple[Aggregate, ...] = ()
    n_pooled: int = 0

    tag = kind = "set"
    needs_evidence = True

    @classmethod
    def detect(cls, raw: RawColumn) -> "Sets | None":
        if holds_sets(raw):
            flat, joined = raw.flat, False
        elif raw.has_labels and _holds_tags(raw):
            flat, joined = flatten(raw.cells, joined=True), True
        else:
            return None
        return cls(tuple(_detect_fields(flat, joined)), joined, lenient=bool(flat.odd.any()))

    def doubt(self, raw: RawColumn) -> str | None:
        flat, doubts = self._flat(raw), []
        if flat.odd.any():
            cell = raw.cells.iloc[int(flat.odd.argmax())]
            doubts.append(f"has {flat.odd.sum():,} cell(s) such as {cell!r:.40}, which count as empty")
        if nested := [name for name in flat.fields if holds_sets(_field(flat, name))]:
            doubts.append(
                f"has sets within its children, in {listing(nested)}, which are left out; sum them up"
            )
        for name, column in self.fields:
            if name != TAG and (doubt := column.doubt(_field(flat, name))):
                doubts.append(f"has a field {name!r} that {doubt}")
        return f"(read as sets) {'; it also '.join(doubts)}" if doubts else None

    def revise(self, raw: RawColumn, evidence: Evidence) -> "Sets":
        """Finds the integers that are IDs, and keeps the aggregates that say most about the labels."""
        flat = self._flat(raw)
        sets = replace(
            self, fields=tuple((name, _as_id(name, c, flat, evidence) or c) for name, c in self.fields)
        )
        some = slice(None, None, len(evidence.rows) // SVD_SIDE + 1)
        children = sets.children(raw).of(evidence.rows[some])
        options = list(itertools.islice(sets._candidates(children), MAX_CANDIDATES))
        chosen = select(aggregate(children, options), evidence.residuals.take(some))
        return replace(
            sets, aggregates=tuple(options[i] for i in chosen), n_pooled=N_POOLED * bool(self.fields)
        )

    def without_labels(self, raw: RawColumn) -> "Sets":
        """With no labels to choose by, the simplest aggregates are kept."""
        simple = (each for each in self._candidates(self.children(raw)) if each.function in ("count", "mean"))
        return replace(self, aggregates=tuple(itertools.islice(simple, MAX_AGGREGATES)))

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
        flat = self._flat(raw)
        if flat.odd.any() and not self.lenient:
            raise ValueError(
                f"Column {raw.name!r} held sets in fit, but now has {list(raw.cells)[flat.odd.argmax()]!r:.80}. "
                "Give each cell as a list, and [] where there are no children."
            )
        parents, numbers, levels, order_keys = flat.parents, [], [], []
        if not len(parents):
            no_levels = np.empty((0, len(self.level_counts)), dtype=np.int64)
            return Children(flat.counts, np.empty((self.n_child_numbers, 0)), no_levels)
        for name, column in self.fields:
            encoded = column.read(replace(_field(flat, name), name=f"{raw.name}.{name}".rstrip(".")))
            own = list(encoded.numbers) if column.n_numbers else []
            if name == self._time_field:
                order_keys.append(np.nan_to_num(own[0], nan=-np.inf))
            numbers += self._with_age(own, parents, raw) if _is_date(column) else own
            levels += [encoded.levels] * bool(column.n_levels)
        content = sum(
            (hash_array(x + j) for j, x in enumerate([*numbers, *levels])), 0 * parents.view(np.uint64)
        )
        order = np.lexsort([content, *order_keys, parents])
        numbers = [each[order] for each in numbers]
        if order_keys:  # how many later children there are
            numbers.append(flat.counts.cumsum()[parents] - np.arange(len(parents)) - 1.0)
        codes = np.array(levels, dtype=np.int64).reshape(-1, len(parents)).T[order]
        return Children(flat.counts, np.array(numbers).reshape(-1, len(parents)), codes)

    def _with_age(self, parts: list[np.ndarray], parents: np.ndarray, raw: RawColumn) -> list[np.ndarray]:
        """A date's age in days. Beside the parent's time, it takes the place of the date itself."""
        if self.clock is None:
            return [
                (pd.Series(parts[0]).groupby(parents).transform("max").to_numpy() - parts[0]) / DAY,
                *parts,
            ]
        position, column = self.clock
        return [(column.amounts(RawColumn.at(raw.table, position))[parents] - parts[0]) / DAY, *parts[1:]]

    def _width(self, column: Column) -> int:
        return column.n_numbers + (_is_date(column) and self.clock is None)

    @property
    def _time_field(self) -> Hashable | None:
        """The field that orders the children: the first date or, without one, the first duration."""
        dates = [name for name, column in self.fields if _is_date(column)]
        durations = [name for name, column in self.fields if getattr(column, "measure", None) == "duration"]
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

    def _flat(self, raw: RawColumn) -> Flat:
        return flatten(raw.cells, joined=True) if self.joined else raw.flat

    def get_state(self) -> State:
        return {
            "names": [pack_value(name) for name, _ in self.fields],
            "fields": [column.get_state() | {"type": column.tag} for _, column in self.fields],
            "clock": self.clock and [self.clock[0], self.clock[1].get_state()],
            "aggregates": list(map(list, self.aggregates)),
        } | {name: getattr(self, name) for name in ("joined", "lenient", "n_pooled")}

    @classmethod
    def from_state(cls, state: State) -> "Sets":
        kinds: dict[str, Any] = {kind.tag: kind for kind in (Quantity, Vector, Vocabulary)}
        columns = [kinds[each["type"]].from_state(each) for each in saved(state, "fields", list)]
        aggregates = tuple(itertools.starmap(Aggregate, saved(state, "aggregates", list)))
        if any(each.function not in FUNCTIONS for each in aggregates):
            raise ValueError("The saved aggregates of a column of sets are not valid.")
        return cls(
            tuple(zip(saved_values(state, "names"), columns, strict=True)),
            saved(state, "joined", bool),
            saved(state, "lenient", bool),
            state["clock"] and (int(state["clock"][0]), Quantity.from_state(state["clock"][1])),
            aggregates,
            saved(state, "n_pooled", int),
        )


def with_clock(raws: Sequence[RawColumn], columns: Sequence[Column], time: int | None) -> list[Column]:
    """Tells each column of sets the parent's time: the `time` column, or else the table's only date.

    A monotone column cannot be it, since the answer would depend on it through the children's ages.
    """
    dates = {
        j: c for j, c in enumerate(columns) if isinstance(c, Quantity) and c.measure in ("naive", "aware")
    }
    position = time if time in dates else next(iter(dates)) if len(dates) == 1 else None
    columns = list(columns)
    for j, sets in enumerate(columns):
        if not isinstance(sets, Sets):
            continue
        if (
            position is not None
            and not dates[position].direction
            and any(_is_date(c) for _, c in sets.fields)
        ):
            sets = replace(sets, clock=(position, dates[position]))
            columns[position] = replace(dates[position], parts=dates[position].parts or ("linear",))  # in use
        columns[j] = sets if raws[j].has_labels else sets.without_labels(raws[j])
    return columns


def _is_date(column: Column) -> bool:
    return isinstance(column, Quantity) and column.measure in ("naive", "aware")


def holds_sets(raw: RawColumn) -> bool:
    """Lists of numbers that have one length are vectors."""
    if not holds_collections(raw.cells):
        return False
    has_records = any(isinstance(name, str) and name != TAG for name in raw.flat.fields)
    return has_records or not Vector.detect(raw)


def _holds_tags(raw: RawColumn) -> bool:
    """Words are left to the reader of text, and what could all be numbers to that of numbers."""
    if raw.cells.dtype.kind != "O" or not has_many_values(values := raw.distinct) or looks_like_text(values):
        return False
    if not holds_joined_tags(values):
        return False
    reading = next((each for each in raw.readings if each.holds), None)
    return reading is None or (
        reading.measure == "number" and (reading.odd & values.matches(_GROUPED_DIGITS)).any()
    )


def _field(flat: Flat, name: Hashable) -> RawColumn:
    if name not in flat.fields:
        return RawColumn(name, pd.Series([None] * len(flat.fields), dtype=object))
    return RawColumn(name, as_frame(flat.fields[[name]]).iloc[:, 0])


def _detect_fields(flat: Flat, joined: bool) -> Iterator[Field]:
    """By the rules for a table's columns. Bare whole numbers may be tags or amounts, and are read as both."""
    for name in sorted(flat.fields, key=str) if len(flat.fields) else []:
        if holds_sets(raw := _field(flat, name)):
            continue
        is_declared = joined or isinstance(raw.cells.dtype, pd.CategoricalDtype)
        column = None if is_declared else Vector.detect(raw) or Quantity.detect(raw)
        if isinstance(column, Quantity) and _is_date(column):  # even a constant date has an age
            column = replace(column, parts=column.parts or ("linear",))
        if column and column.n_numbers:
            yield name, column
        may_be_tags = name == TAG and isinstance(column, Quantity) and column.step == 1
        if (column is None or may_be_tags) and (vocabulary := _vocabulary(raw, flat)).n_levels:
            yield name, vocabulary


def _vocabulary(raw: RawColumn, flat: Flat) -> Vocabulary:
    """A value counts once for each parent, or one that names the parent would get a level."""
    return Vocabulary.fit(
        raw.distinct.take(first_of_each_parent(raw.distinct.codes, flat.parents)), MAX_TOTAL_LEVELS
    )


def _as_id(name: Hashable, column: Column, flat: Flat, evidence: Evidence) -> Vocabulary | None:
    """For a field of integers that behave like IDs, when each child is given its parent's label."""
    if name == TAG or not (isinstance(column, Quantity) and column.needs_evidence):
        return None
    raw, parents = _field(flat, name), flat.parents
    rows = first_of_each_parent(raw.distinct.codes, parents)
    rows = rows[np.isin(parents[rows], evidence.rows)]
    own = np.searchsorted(evidence.rows, parents[rows])
    of_children = Evidence(rows, evidence.ranks[:0], evidence.labels.take(own), evidence.residuals.take(own))
    return _vocabulary(raw, flat) if column.revise(raw, of_children).identifier else None
