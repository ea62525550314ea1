"""Reads several columns at once, into one array for each sort of result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._progress import progress
from .columns import FEW_ROWS, Column, Encoded, RawColumn
from .parsing import holds_floats
from .values import infinity_error


class Cells(NamedTuple):
    """The encoded features. In `FeatureEncoder.sources`, each field says which columns its parts are from."""

    numbers: np.ndarray  # float32 (rows, numbers, 3): z-score, robust value and rank, all NaN for a gap
    levels: np.ndarray  # int64 (rows, categorical columns): codes from 1, and 0 for a gap or an unseen value
    ids: np.ndarray  # int64 (rows, ID columns): hashes, and 0 for a gap
    terms: Any  # for each text column, its TF-IDF as a sparse matrix (rows, terms)
    children: Any = ()  # for each column of sets that is pooled, its `Children`


def sources_of(columns: Sequence[Column]) -> Cells:
    counts = [(c.n_numbers, c.n_levels > 0, c.identifier is not None, c.n_terms > 0) for c in columns]
    return Cells(*(np.repeat(np.arange(len(columns)), count) for count in np.reshape(counts, (-1, 4)).T))


def read_cells(frame: pd.DataFrame, columns: Mapping[int, Column]) -> Cells:
    """The columns at these positions. The numbers are not yet scaled: float64 (numbers, rows)."""
    names, few = frame.columns.tolist(), _few_cells(frame)
    plain = _plain_numbers(frame, columns) if few is None else {}
    numbers = np.empty((sum(column.n_numbers for column in columns.values()), len(frame)))
    levels, ids, terms, children, start = [], [], [], [], 0
    for j, column in progress(columns.items(), "Encoding columns"):
        is_read = j not in plain and (column.n_numbers or column.n_levels or column.n_terms)
        if is_read or column.identifier:
            raw = RawColumn(names[j], frame.iloc[:, j] if few is None else few[:, j], table=frame)
        encoded = column.read(raw) if is_read else Encoded(plain.get(j))
        if column.n_numbers:
            numbers[start : start + column.n_numbers] = encoded.numbers
            start += column.n_numbers
        if encoded.levels is not None:
            levels.append(encoded.levels)
        if column.n_terms:
            terms.append(encoded.terms)
        if encoded.children is not None:
            children.append(encoded.children)
        if column.identifier:
            ids.append(raw.codes(column.identifier.code))
    no_codes = np.empty((len(frame), 0), dtype=np.int64)
    level_codes, id_codes = (np.column_stack([no_codes, *codes]) for codes in (levels, ids))
    return Cells(numbers, level_codes, id_codes, terms, children)


def _plain_numbers(frame: pd.DataFrame, columns: Mapping[int, Column]) -> dict[int, np.ndarray]:
    """The columns that hold numbers already, taken all at once: pandas is slow to hand them out singly."""
    dtypes = frame.dtypes.tolist()
    boxed = all(dtype == np.object_ for dtype in dtypes) and holds_floats(frame.to_numpy())
    plain = [j for j, c in columns.items() if c.is_plain_number and (boxed or dtypes[j].kind in "iuf")]
    part = frame if len(plain) == frame.shape[1] else frame.take(plain, axis=1)
    block = part.to_numpy(np.float64, na_value=np.nan)
    if (infinite := np.isinf(block).any(axis=0)).any():
        raise infinity_error(part.columns.tolist()[infinite.argmax()])
    return dict(zip(plain, block.T, strict=True))


def _few_cells(frame: pd.DataFrame) -> np.ndarray | None:
    """The cells of a few rows, for which handing out each column as a Series would outlast encoding it."""
    if len(frame) > FEW_ROWS or any(isinstance(dtype, pd.ArrowDtype) for dtype in frame.dtypes.tolist()):
        return None
    cells = frame.to_numpy(object)
    # It may have passed long integer codes through floats.
    return None if any(type(cell) is float and abs(cell) >= 2**53 for cell in cells.flat) else cells
