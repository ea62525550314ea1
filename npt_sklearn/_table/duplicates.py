"""Finds duplicates, which are rows with the same features, and tells copies from repeated observations.

A copy would give its original's label away, so copies are merged. Repeated observations, such as the
customers of one segment, are just what a row should attend to. A rule that went by a row's own label would
leak that label. So the whole table decides: copies agree in their labels, and observations often do not.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._encoding.classes import ClassEncoder
from .._encoding.columns import RawColumn
from .._encoding.columns.text import looks_like_text
from .._encoding.columns.vector import Vector
from .._encoding.parsing import find_readings
from .._encoding.values import Distinct, factorize
from .inputs import FitInputs, Target

MIXED_SHARE = 0.25  # duplicates that disagree more often than this share of chance are observations
FEW_SETS, ROWS_PER_SET = 50, 5
FULL_GRID = 0.25  # of all combinations of the columns' values
RARE_TIE = 0.01  # if two labels are equal less often than this, duplicates with equal labels are copies
FEW_NUMBERS = 10
FEW_COPIES = 0.05


class Duplicates(NamedTuple):
    originals: np.ndarray  # (rows,): the first row of which each is a copy, or the row itself
    groups: np.ndarray | None  # (rows,): equal for rows that must not read each other, if there are any


class _Sets(NamedTuple):
    """The sets of rows that have the same features."""

    codes: np.ndarray  # (rows,)
    value_counts: dict[int, int]  # of each column that was compared, among the rows that still tied
    numbered: bool  # whether a column of row numbers was left aside


def merge_copies(inputs: FitInputs, target: Target) -> tuple[FitInputs, np.ndarray]:
    """The originals, each with the summed weight of its copies; and for each row, which original it has."""
    labels = None
    if isinstance(target, ClassEncoder):
        labels = target.locate(inputs.y)
    elif target is not None:
        hashes = pd.util.hash_pandas_object(pd.DataFrame(target.transform(inputs.y)), index=False)
        labels = pd.factorize(hashes)[0]
    duplicates = find_duplicates(inputs.frame, labels, inputs.groups)
    is_original = duplicates.originals == np.arange(len(inputs.frame))
    places = (is_original.cumsum() - 1)[duplicates.originals]
    originals = replace(inputs, groups=duplicates.groups).take(is_original)
    return replace(originals, weights=np.bincount(places, inputs.relative_weights)), places


def find_duplicates(
    frame: pd.DataFrame, labels: np.ndarray | None, groups: np.ndarray | None = None
) -> Duplicates:
    """`labels` has a code for each distinct label, if there are any, and `groups` are the user's."""
    frame = _with_typed_numbers(frame)
    sets, rows = _same_features(frame), np.arange(len(frame))
    if sets.codes.max() + 1 == len(frame):
        return Duplicates(rows, groups)
    labels = np.zeros_like(rows) if labels is None else labels
    same_label = _combine(sets.codes, labels)
    observed = _are_observations(frame, sets, same_label, labels)
    # Observations with equal labels count as copies only if labels are seldom equal by chance.
    ties_are_common = np.square(np.bincount(labels) / len(frame)).sum() > RARE_TIE
    copies = pd.factorize(np.where(observed & ties_are_common, len(frame) + rows, same_label))[0]
    if _are_few(copies, labels):
        return Duplicates(rows, groups)
    barred = pd.factorize(np.where(observed, len(frame) + copies, sets.codes))[0]
    joined = barred if groups is None else _join_groups(groups, barred)
    merged = _combine(copies, joined)
    originals = rows if sets.numbered else np.unique(merged, return_index=True)[1][merged]
    needed = groups is not None or joined.max() + 1 < (originals == rows).sum()
    return Duplicates(originals, joined if needed else None)


def _are_observations(
    frame: pd.DataFrame, sets: _Sets, same_label: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """(rows,). The small sets of duplicates are judged together, and so are the large ones."""
    observed, sizes = np.full(len(frame), _repeat_by_nature(frame, sets)), np.bincount(sets.codes)[sets.codes]
    for kind in (sizes > 1) & (sizes < ROWS_PER_SET), sizes >= ROWS_PER_SET:
        observed[kind] |= _often_disagree(sets.codes[kind], same_label[kind], labels)
    return observed


def _with_typed_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Boxed numbers get a numeric dtype, so that the result is the same for any container."""
    frame = frame.copy(deep=False)
    for j, dtype in enumerate(frame.dtypes):
        if dtype == np.object_ and infer_dtype(frame.iloc[:, j]) in (
            "integer",
            "floating",
            "mixed-integer-float",
        ):
            numbers = pd.to_numeric(frame.iloc[:, j], errors="coerce")
            if numbers.nunique() == frame.iloc[:, j].nunique():  # no long codes were merged
                frame.isetitem(j, numbers.array)
    return frame


def _repeat_by_nature(frame: pd.DataFrame, sets: _Sets) -> bool:
    """Whether new rows will be duplicates too, because the columns allow only few distinct rows."""
    n_sets, counts = sets.codes.max() + 1, sets.value_counts
    crowded = len(frame) >= ROWS_PER_SET * n_sets
    if crowded and (n_sets < FEW_SETS or n_sets >= FULL_GRID * math.prod(counts.values())):
        return True
    many = [frame.iloc[:, j] for j, count in counts.items() if count > FEW_NUMBERS]
    n_integers = sum(column.dtype.kind in "iu" for column in many)
    if n_integers > 1 or not all(column.dtype.kind in "iu" or _holds_codes(column) for column in many):
        return False
    return crowded or any(column.nunique(dropna=False) == n_sets for column in many)  # as in a catalogue


def _are_few(copies: np.ndarray, labels: np.ndarray) -> bool:
    """Overall and in each class. A few duplicates are natural, and new rows will have them as often."""
    repeats = pd.Series(copies).duplicated().to_numpy()
    classes = labels if labels.max() < len(labels) / 20 else np.zeros_like(labels)
    return bool((np.bincount(classes, repeats) <= FEW_COPIES * np.bincount(classes)).all())


def _often_disagree(sets: np.ndarray, copies: np.ndarray, all_labels: np.ndarray) -> bool:
    sizes = np.bincount(sets)
    n_labels = np.bincount(sets[np.unique(copies, return_index=True)[1]])
    shares = np.sort(np.bincount(all_labels) / len(all_labels))[-100:]
    distinct_sizes, n_sets = np.unique(sizes[sizes > 1], return_counts=True)
    mixed_by_chance = 1 - (shares[:, None] ** distinct_sizes).sum(0)
    return bool(sizes[n_labels > 1].sum() > MIXED_SHARE * (distinct_sizes * n_sets) @ mixed_by_chance)


def _join_groups(groups: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """Groups that share duplicates become one, unless that chains a large part of the table together."""
    n_nodes = groups.max() + barred.max() + 2
    links = sparse.coo_matrix((np.ones(len(groups)), (groups, groups.max() + 1 + barred)), (n_nodes, n_nodes))
    joined = connected_components(links, directed=False)[1][groups].astype(np.int64)
    return joined if np.bincount(joined).max() <= len(groups) / 10 else groups


def _same_features(frame: pd.DataFrame) -> _Sets:
    """Each column is compared only among the rows that are still equal. Floats go first, to leave few."""
    tied, codes = np.arange(len(frame)), np.zeros(len(frame), dtype=np.int64)
    value_counts, numbered, kinds = {}, False, [dtype.kind for dtype in frame.dtypes]
    for j in sorted(range(len(kinds)), key=lambda j: kinds[j] != "f"):
        if not len(tied):
            break
        column = frame.iloc[:, j]
        values = _codes(column.iloc[tied])
        if values.max() + 1 == len(tied) and _names_each_row(column):
            numbered |= kinds[j] != "O"
            continue
        codes, value_counts[j] = _combine(codes, values), int(values.max()) + 1
        still = np.bincount(codes)[codes] > 1
        tied, codes = tied[still], codes[still]
    sets = np.arange(len(frame))
    if value_counts:
        sets[tied] = len(frame) + codes
    return _Sets(pd.factorize(sets)[0], value_counts, numbered)


def _names_each_row(column: pd.Series) -> bool:
    """Whether it is a row's ID or number. Such a column is not compared, since copies may differ in it."""
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        return bool(np.isfinite(numbers).all() and (numbers == numbers.round()).all()) and is_counter(numbers)
    return _holds_codes(column) and len(Distinct.of(column.name, column).values) == len(column)


def _holds_codes(column: pd.Series) -> bool:
    """Categories, or strings that are neither sentences, amounts nor dates."""
    if infer_dtype(column) != "string":
        return isinstance(column.dtype, pd.CategoricalDtype)
    distinct = Distinct.of(column.name, column.iloc[:: len(column) // 1000 + 1])
    return not looks_like_text(distinct) and not _are_amounts(distinct)


def _are_amounts(column: Distinct) -> bool:
    return any(reading.holds for reading in find_readings(column))


def _codes(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iufmM" and column.dtype.itemsize >= 4:
        return pd.factorize(column, use_na_sentinel=False)[0]
    if vector := Vector.detect(raw := RawColumn(column.name, column)):
        numbers = np.ascontiguousarray(vector.read(raw).numbers.T)
        return factorize(np.array([row.tobytes() for row in numbers], dtype=object))[0]
    return pd.factorize(factorize(column)[0])[0]


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first * (second.max(initial=0) + 1) + second)[0]


def is_counter(whole_numbers: np.ndarray) -> bool:
    """Whether they are all different, and about as dense as the numbers of rows, or of a sample of them."""
    span = float(whole_numbers.max()) - float(whole_numbers.min())
    return len(whole_numbers) - 1 <= span <= 10 * len(whole_numbers) and pd.Series(whole_numbers).is_unique
