"""Decides the kind of each column, from its values and from what the user has declared."""

import re

import pandas as pd

from .._progress import progress
from .._warnings import warn_of_each
from .advice import check_not_delimited, lost_digits
from .columns import Column, RawColumn
from .columns.clock import with_clock
from .columns.compound import Compound
from .columns.ordinal import constrained
from .columns.quantity import Quantity
from .columns.sets import Sets
from .columns.text import Text
from .columns.vector import Vector
from .columns.vocabulary import Vocabulary
from .declared import Declared

#: They are tried in this order, and the first that detects a column reads it.
KINDS: tuple[type[Column], ...] = (Sets, Vector, Compound, Quantity, Text, Vocabulary)


def detect_columns(
    frame: pd.DataFrame, declared: Declared, has_labels: bool
) -> tuple[list[RawColumn], list[Column]]:
    """Each column, and how to read it. What no kind detects is read as categories."""
    raws, columns = [], {}
    for j, (name, cells) in enumerate(progress(frame.items(), "Reading columns", frame.shape[1])):
        raw = RawColumn(name, cells, declared.tags.get(j), has_labels, frame)
        raws.append(raw)
        detected = (kind.detect(raw) for kind in KINDS if raw.declared in (None, kind.tag))
        column = Quantity.of_time(raw) if j == declared.time else next(filter(None, detected), None)
        if j in declared.directions and raw.cells.notna().any():
            column = constrained(raw, column, declared.directions[j])
        if column:
            columns[j] = column
    rest = [j for j in range(len(raws)) if j not in columns]
    columns.update(zip(rest, Vocabulary.fit_together([raws[j].distinct for j in rest]), strict=True))
    return raws, with_clock(raws, [columns[j] for j in range(len(raws))], declared)


def warn_of_doubts(raws: list[RawColumn], columns: list[Column]) -> None:
    """Doubtful columns get one warning between them."""
    findings = []
    for raw, column in zip(raws, columns, strict=True):
        doubt = lost_digits(raw.cells) if column.identifier or column.kind == "categorical" else None
        if not doubt and raw.declared in (None, Quantity.tag):
            has_marks = isinstance(column, Quantity) and re.search("[;,|\t]", column.notation.patterns[0])
            if len(raws) == 1 and (has_marks or isinstance(column, Text | Vocabulary)):
                check_not_delimited(raw.distinct)
            doubt = column.doubt(raw)
        if doubt:
            findings.append(f"{raw.name!r} {doubt}")
    heading = "Some columns are ambiguous. If one does hold categories, name it in categorical_features."
    warn_of_each(heading, findings)
