"""Whether a column holds sets, and the kind of each field of its children."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..evidence import Evidence
from ..frames import TAG, as_frame
from ..spelling import Identifier
from . import Column, RawColumn
from .aggregates import first_of_each_parent
from .children import Flat, holds_collections, holds_joined_tags
from .compound import Compound
from .quantity import Quantity
from .text import looks_like_text
from .vector import Vector
from .vocabulary import MAX_TOTAL_LEVELS, Vocabulary, has_many_values

_GROUPED_DIGITS = re.compile(r"\d+([ ,]\d+)+")
_BARE_NUMBERS = re.compile(r"#([|;, ]+#)+")

Field = tuple[Hashable, Column]


def holds_sets(raw: RawColumn) -> bool:
    """Lists of numbers that have one length are vectors."""
    if not holds_collections(raw.cells):
        return False
    has_records = any(isinstance(name, str) and name != TAG for name in raw.flat.fields)
    return has_records or not Vector.detect(raw)


def holds_tags(raw: RawColumn) -> bool:
    """Whether strings join tags. Words are left to be read as text, and possible numbers as numbers."""
    if raw.cells.dtype.kind not in "OU" or not has_many_values(values := raw.distinct):
        return False
    if looks_like_text(values) or not holds_joined_tags(values):
        return False
    if not (raw.readings and (reading := raw.readings[0]).holds):
        return True
    return any(map(_BARE_NUMBERS.fullmatch, reading.notation.patterns)) or (
        reading.measure == "number" and bool((reading.odd & values.matches(_GROUPED_DIGITS)).any())
    )


def field_of(flat: Flat, name: Hashable, within: Hashable = None) -> RawColumn:
    """One field of all the children. Messages call it by the name of the column `within` too."""
    title = name if within is None else f"{within}.{name}".rstrip(".")
    if name not in flat.fields or not len(flat.fields):
        return RawColumn(title, pd.Series([None] * len(flat.fields), dtype=object))
    return RawColumn(title, as_frame(flat.fields[[name]]).iloc[:, 0])


def is_nested(field: RawColumn) -> bool:
    """Whether it holds sets or records of its own."""
    return holds_sets(field) or any(isinstance(cell, Mapping) for cell in field.cells.dropna().iloc[:1])


def detect_fields(flat: Flat, joined: bool) -> Iterator[Field]:
    """Detect each field as a table's column is. Bare whole numbers are read both as tags and as amounts."""
    for name in sorted(flat.fields, key=str) if len(flat.fields) else []:
        if is_nested(raw := field_of(flat, name)):
            continue
        column = None if joined else Vector.detect(raw) or Compound.detect(raw) or Quantity.detect(raw)
        # A date is read as one in any dtype, since it may lie in the future.
        if isinstance(column, Quantity) and column.is_date:
            column = with_linear_part(column)
        elif isinstance(raw.cells.dtype, pd.CategoricalDtype):
            column = None
        if column and column.n_numbers:
            yield name, column
        may_be_tags = name == TAG and isinstance(column, Quantity) and column.step == 1
        if (column is None or may_be_tags) and (vocabulary := vocabulary_of(raw, flat)).n_levels:
            yield name, vocabulary


def is_date(column: Column) -> bool:
    return isinstance(column, Quantity) and column.is_date


def with_linear_part(date: Quantity) -> Quantity:
    """A constant date is otherwise ignored, but an age needs it."""
    return replace(date, parts=date.parts or ("linear",))


def as_id(name: Hashable, column: Column, flat: Flat, evidence: Evidence) -> Vocabulary | None:
    """Make IDs of a field's integers if they behave so, when each child is given its parent's label."""
    if name == TAG or not (isinstance(column, Quantity) and column.needs_evidence):
        return None
    raw, parents = field_of(flat, name), flat.parents
    rows = first_of_each_parent(raw.distinct.codes, parents)
    rows = rows[np.isin(parents[rows], evidence.rows)]
    own = np.searchsorted(evidence.rows, parents[rows])
    of_children = Evidence(rows, evidence.ranks[:0], evidence.labels.take(own), evidence.residuals.take(own))
    return vocabulary_of(raw, flat) if column.revise(raw, of_children).identifier else None


def vocabulary_of(raw: RawColumn, flat: Flat) -> Vocabulary:
    """A value counts once for each parent, or one that names the parent would get a level.

    IDs and text are kept only as hashes.
    """
    values = raw.distinct.take(first_of_each_parent(raw.distinct.codes, flat.parents))
    vocabulary = Vocabulary.fit(values, MAX_TOTAL_LEVELS)
    if not (has_many_values(values) or looks_like_text(values)):
        return vocabulary
    return vocabulary.hashed(Identifier.of(values.values))
