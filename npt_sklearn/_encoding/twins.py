"""Finds the rows that have the same features, and tells copies from repeated observations.

A copy would hand its original the label. Repeated observations, such as the customers of one segment, are
just what a row should read. No single row can show which it is, and a rule that went by a row's own label
would give that label away. So the whole table decides: copies agree in their labels, and observations often
do not.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .advice import is_counter
from .notation import find_notations
from .parsing import read_value
from .text import looks_like_text
from .values import Distinct, factorize
from .vectors import Vector, vector_lengths

MIXED_SHARE = 0.25  # of what chance gives: with more twins in sets that disagree, they are observations
FEW_SETS, ROWS_PER_SET = 50, 5
FULL_GRID = 0.25  # of all combinations of the columns' values
RARE_TIE = 0.01  # the chance of two equal labels, under which equal ones are copies whatever the table


class Twins(NamedTuple):
    originals: np.ndarray  # (rows,): the first row of which each is a copy, or the row itself
    groups: np.ndarray | None  # (rows,): equal for rows that must not read each other, if any are left


def find_twins(frame: pd.DataFrame, labels: np.ndarray | None) -> Twins:
    """`labels` has a code for each distinct label. A table without any has none that could disagree."""
    sets, n_combinations, numbered = _same_features(frame)
    n_rows, n_sets = len(frame), sets.max() + 1
    if n_sets == n_rows:
        return Twins(np.arange(n_rows), None)
    labels = np.zeros(n_rows, dtype=np.int64) if labels is None else labels
    copies = _combine(sets, labels)
    tie = np.square(np.bincount(labels) / n_rows).sum()
    # Among so few possibilities rows repeat by chance, and no set could be spared for validation.
    crowded = n_rows >= ROWS_PER_SET * n_sets and (n_sets < FEW_SETS or n_sets >= FULL_GRID * n_combinations)
    observations = crowded or _often_disagree(sets, copies, labels)
    if observations and tie > RARE_TIE:
        return Twins(np.arange(n_rows), None)
    groups = copies if observations else sets
    originals = np.arange(n_rows) if numbered else np.unique(copies, return_index=True)[1][copies]
    return Twins(originals, groups if groups.max() + 1 < len(np.unique(originals)) else None)


def _often_disagree(sets: np.ndarray, copies: np.ndarray, labels: np.ndarray) -> bool:
    sizes = np.bincount(sets)
    n_labels = np.bincount(sets[np.unique(copies, return_index=True)[1]])
    shares = np.sort(np.bincount(labels) / len(labels))[-100:]
    distinct_sizes, n_sets = np.unique(sizes[sizes > 1], return_counts=True)
    mixed_by_chance = 1 - (shares[:, None] ** distinct_sizes).sum(0)
    return bool(sizes[n_labels > 1].sum() > MIXED_SHARE * (distinct_sizes * n_sets) @ mixed_by_chance)


def _same_features(frame: pd.DataFrame) -> tuple[np.ndarray, float, bool]:
    """A code for each row, how many the columns' values could make, and whether row numbers were left aside.

    Each column is read only for the rows that still tie, so one measurement leaves the others little to do.
    """
    tied, codes = np.arange(len(frame)), np.zeros(len(frame), dtype=np.int64)
    n_combinations, numbered, compared = 1.0, False, False
    kinds = [dtype.kind for dtype in frame.dtypes]
    for j in sorted(range(len(kinds)), key=lambda j: (kinds[j] != "f", kinds[j] == "O")):
        if not len(tied):
            break
        column = frame.iloc[:, j]
        values = _codes(column.iloc[tied])
        if values.max() + 1 == len(tied) and _names_each_row(column):
            numbered |= kinds[j] != "O"
            continue
        codes = _combine(codes, values)
        still = np.bincount(codes)[codes] > 1
        tied, codes = tied[still], codes[still]
        n_combinations, compared = n_combinations * (int(values.max()) + 1), True
    sets = np.arange(len(frame))
    if compared:
        sets[tied] = len(frame) + codes
    return pd.factorize(sets)[0], n_combinations, numbered


def _names_each_row(column: pd.Series) -> bool:
    """As an ID of each row does, or its number. Copies may have been given their own."""
    if column.dtype.kind in "iu":
        return not column.hasnans and is_counter(column.to_numpy(np.float64))
    if pd.api.types.infer_dtype(column, skipna=False) != "string":
        return False
    distinct = Distinct.of(column.name, column)
    return (
        len(distinct.values) == len(column) and not looks_like_text(distinct) and not _are_amounts(distinct)
    )


def _are_amounts(column: Distinct) -> bool:
    return all(map(read_value, column.values[:100])) or bool(find_notations(column.values[:100]))


def _codes(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iufmM" and column.dtype.itemsize >= 4:
        return pd.factorize(column, use_na_sentinel=False)[0]
    if len(lengths := vector_lengths(column)) == 1:
        numbers = np.ascontiguousarray(Vector(lengths.pop()).read(column).T)
        return factorize(np.array([row.tobytes() for row in numbers], dtype=object))[0]
    return pd.factorize(factorize(column)[0])[0]


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first * (second.max(initial=0) + 1) + second)[0]
