"""A column that numbers the rows of a table that was sorted by y. It gives y away, but not for new rows."""

import numpy as np
import pandas as pd

from .._encoding.columns import RawColumn
from .._encoding.columns.quantity import Quantity
from .._encoding.evidence import CLEAR_Z, EVIDENCE_ROWS, correlations
from .._encoding.features import FeatureEncoder

MIN_SORTED_ROWS = 100  # Fewer rows may well be in order by chance.


def row_numbers(features: FeatureEncoder, frame: pd.DataFrame, values: np.ndarray) -> list[int]:
    """The positions of such columns, also in a sample of such a table.

    If y were really a function of the column, no other one would go with it. So another must.
    """
    found = []
    for j, column in features.of_kind(Quantity).items():
        is_dense = MIN_SORTED_ROWS <= len(frame) <= column.high - column.low + 1 <= 10 * len(frame)
        if column.measure == "number" and column.step == 1 and is_dense and not column.direction:
            numbers = column.amounts(RawColumn.at(frame, j))
            found += [j] if pd.Series(numbers).is_unique and _are_sorted(values[numbers.argsort()]) else []
    if not found:
        return []
    some = slice(None, None, len(frame) // EVIDENCE_ROWS + 1)
    cells, values = features.transform(frame.iloc[some]), values[some]
    ranks = np.nan_to_num(cells.numbers[:, ~np.isin(features.sources.numbers, found), 2])
    others = np.column_stack([ranks, *(pd.get_dummies(column).to_numpy(float) for column in cells.levels.T)])
    sizes = correlations(others, values, np.ones(len(values)))
    return found if (sizes * len(values) ** 0.5 > CLEAR_Z).any() else []


def _are_sorted(labels: np.ndarray) -> bool:
    steps = np.diff(labels, axis=0)
    if labels.shape[1] > 1 and steps.any(1).sum() < labels.shape[1]:  # Each class stands in one run.
        return bool(steps.any())
    return bool(steps.any() and ((steps >= 0).all(0) | (steps <= 0).all(0)).any())
