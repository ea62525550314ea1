"""Finds duplicates, which are rows with the same features, and tells copies from repeated observations.

A copy would give its original's label away, so copies are merged. Repeated observations, such as the
customers of one segment, are just what a row should attend to. A rule that went by a row's own label would
leak that label, so the whole table decides: duplicates are copies if chance cannot explain them.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._encoding.columns import RawColumn
from .._encoding.columns.child_fields import holds_sets
from .._encoding.columns.vector import Vector
from .._encoding.parsing import read_typed
from .._encoding.values import factorize
from .._targets.target import Target
from .inputs import FitInputs

SELDOM = 0.25  # a share under this counts as seldom
MAX_TIMES = 10  # a table is taken to be given fewer times than this


class Duplicates(NamedTuple):
    originals: np.ndarray  # (rows,): the first row of which each is a copy, or the row itself
    groups: np.ndarray | None  # (rows,): equal for rows that must not read each other, if there are any


class _Compared(NamedTuple):
    """A column, as rows are compared in it."""

    name: Hashable
    hashes: np.ndarray  # (rows,)
    is_measurement: bool  # it holds fractions, and so is no code
    is_key: bool  # it has another code in every row, so that even copies differ in it

    @classmethod
    def of(cls, raw: RawColumn) -> "_Compared":
        if holds_sets(raw):  # a sum over the children, so that their order does not count
            fields = raw.flat.fields.items()
            hashes = [cls.of(RawColumn(name, cells)).hashes for name, cells in fields if len(cells)]
            sums = np.zeros(len(raw.cells), np.uint64)
            np.add.at(sums, raw.flat.parents, hash_array(_hash_rows(hashes)) if hashes else 1)
            return cls(raw.name, sums, True, False)
        if vector := Vector.detect(raw):
            return cls(raw.name, _hash_rows(map(_hash_numbers, vector.read(raw).numbers)), True, False)
        measure, amounts = read_typed(raw.cells) or (None, np.empty(0))
        if measure == "number" and (amounts > np.floor(amounts)).any():
            return cls(raw.name, _hash_numbers(amounts), True, False)
        codes = pd.factorize(amounts)[0] if measure not in (None, "number") else factorize(raw.cells)[0]
        is_key = codes.max() + 1 == (codes >= 0).sum() > len(codes) / 2
        if is_key and measure is None:  # written dates and amounts are no more a key than typed ones
            readings = (each for each in raw.readings if each.holds)
            is_key = all(each.measure == "number" and not (each.amounts % 1 > 0).any() for each in readings)
        return cls(raw.name, hash_array(codes), False, is_key and measure in (None, "number"))


def merge_copies(inputs: FitInputs, target: Target) -> tuple[FitInputs, np.ndarray]:
    """The originals, each with the summed weight of its copies; and for each row, which original it has."""
    # The labels are rounded, since a copy may have passed through float32.
    rounded = inputs.labels(target).astype(np.float64).round(4) + 0.0
    labels = pd.factorize(_hash_rows([np.zeros(len(rounded), np.uint64), *map(hash_array, rounded.T)]))[0]
    duplicates = find_duplicates(inputs.frame, labels, inputs.groups)
    is_original = duplicates.originals == np.arange(len(inputs.frame))
    places = (is_original.cumsum() - 1)[duplicates.originals]
    originals = replace(inputs, groups=duplicates.groups).take(is_original)
    return replace(originals, weights=np.bincount(places, inputs.relative_weights)), places


def find_duplicates(frame: pd.DataFrame, labels: np.ndarray, groups: np.ndarray | None = None) -> Duplicates:
    """`labels` has a code for each distinct label, and `groups` are the user's."""
    every = [_Compared.of(RawColumn.at(frame, j)) for j in range(frame.shape[1])]
    columns, rows = [column for column in every if not column.is_key], np.arange(len(frame))
    copies, barred = _find_copies(columns, labels)
    joined = barred if groups is None else _join_groups(groups, barred)
    # A key may be something to learn from, so copies that differ in one are grouped, but not merged.
    originals = _first_rows(_combine(copies, joined)) if len(columns) == len(every) else rows
    are_needed = groups is not None or joined.max() + 1 < (originals == rows).sum()
    return Duplicates(originals, joined if are_needed else None)


def _find_copies(columns: Sequence[_Compared], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two codes for each row: one that its copies share, and one for the rows that it must not read."""
    rows = np.arange(len(labels))
    cells = pd.factorize(_hash_rows(column.hashes for column in columns))[0] if columns else rows
    if cells.max() == rows[-1]:
        return rows, rows
    alike = _combine(cells, labels)
    nth_alike = pd.Series(alike).groupby(alike).cumcount().to_numpy()
    times = _times_given(np.bincount(alike))
    once = rows[nth_alike % times == 0]
    if _agree_beyond_chance(cells[once], labels[once]) and not _recur_by_chance(columns, cells, once):
        return alike, cells
    copies = _combine(alike, nth_alike // times)
    return copies, copies


def _times_given(counts: np.ndarray) -> int:
    """How often the whole table was given: nearly every distinct row comes a multiple of so many times."""
    if np.median(counts) >= MAX_TIMES:
        return 1
    return max(times for times in range(1, MAX_TIMES) if np.mean(counts % times == 0) > 0.9)


def _agree_beyond_chance(cells: np.ndarray, labels: np.ndarray) -> bool:
    """Whether equal rows seldom have mixed labels, beside how often shuffled labels would be mixed."""

    def n_mixed(labels: np.ndarray) -> int:
        return len(np.unique(cells[labels != labels[_first_rows(cells)]]))

    return n_mixed(labels) <= SELDOM * n_mixed(np.random.default_rng(0).permutation(labels))


def _recur_by_chance(columns: Sequence[_Compared], cells: np.ndarray, rows: np.ndarray) -> bool:
    """Whether new rows will be duplicates too: few of these are alone, and the columns allow few others."""
    sizes = np.bincount(cells[rows])
    if (sizes == 1).sum() >= SELDOM * len(rows):
        return False
    ties = _chances_of_ties(columns, cells)
    if ties.min() == 0 and not columns[int(ties.argmin())].is_measurement:
        ties[ties.argmin()] = 1  # a code that names each distinct row, as in a catalogue, can come again
    return len(sizes) < sizes.mean() or len(sizes) * ties.prod() >= SELDOM


def _chances_of_ties(columns: Sequence[_Compared], cells: np.ndarray) -> np.ndarray:
    """(columns,): the chance that two distinct rows are equal in each."""
    distinct = np.unique(cells, return_index=True)[1]
    counts = (np.unique(column.hashes[distinct], return_counts=True)[1] for column in columns)
    return np.array([each @ (each - 1) for each in counts]) / max(len(distinct) * (len(distinct) - 1), 1)


def _join_groups(groups: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """Groups that share duplicates become one, unless that chains a large part of the table together."""
    n_nodes = groups.max() + barred.max() + 2
    links = sparse.coo_matrix((np.ones(len(groups)), (groups, groups.max() + 1 + barred)), (n_nodes, n_nodes))
    joined = connected_components(links, directed=False)[1][groups].astype(np.int64)
    return joined if np.bincount(joined).max() <= len(groups) / 10 else groups


def _hash_numbers(numbers: np.ndarray) -> np.ndarray:
    """With the digits of float32, which a copy may have passed through, if those can tell numbers apart."""
    finite = numbers[np.isfinite(numbers)]
    if len(finite) and np.ptp(finite / 2) > 1e-3 * np.abs(finite).max():
        mantissas, exponents = np.frexp(numbers)
        numbers = np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents - 1)
    return hash_array(np.nan_to_num(numbers + 0.0, nan=np.inf))


def _hash_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A hash of each row, from those of its cells."""
    return np.asarray(sum(hash_array(hashes + np.uint64(j)) for j, hashes in enumerate(columns)))


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first * (second.max(initial=0) + 1) + second)[0]


def _first_rows(codes: np.ndarray) -> np.ndarray:
    """For each row, the first one with its code."""
    _, first, places = np.unique(codes, return_index=True, return_inverse=True)
    return first[places]
