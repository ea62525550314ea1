"""A column whose cells hold several numbers each, such as embeddings."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..._saved import State, saved
from ..containers import put_in_gaps
from ..parsing import check_finite
from ..values import as_text, canonical
from . import Column, Encoded, RawColumn


def vector_lengths(column: pd.Series) -> set[int]:
    """The lengths of its cells, if each is a gap or a sequence of numbers. Otherwise none."""
    lengths = set()
    for cell in column if column.dtype.kind == "O" else ():
        if (vector := _as_vector(cell)) is not None:
            lengths.add(len(vector))
        elif not _is_gap(cell):
            return set()
    return lengths


@dataclass(frozen=True, eq=False)
class Vector(Column):
    length: int

    tag = kind = "vector"

    @classmethod
    def detect(cls, raw: RawColumn) -> "Vector | None":
        return cls(lengths.pop()) if len(lengths := vector_lengths(raw.cells)) == 1 else None

    @property
    def n_numbers(self) -> int:
        return self.length

    def read(self, raw: RawColumn) -> Encoded:
        numbers = np.full((len(raw.cells), self.length), np.nan)
        for row, cell in enumerate(raw.cells):
            if (vector := _as_vector(cell)) is not None and len(vector) == self.length:
                numbers[row] = vector
            elif not _is_gap(cell):
                found = f"{cell!r:.80}" if vector is None else f"a cell of {len(vector)}"
                raise ValueError(
                    f"Column {raw.name!r} held {self.length} numbers a cell in fit, but now has "
                    f"{found}. Make its cells as in fit, and mark a missing one with None."
                )
        return Encoded(check_finite(numbers.T, raw.name))

    def fill(self, raw: RawColumn, numbers: np.ndarray, level_scores: np.ndarray) -> pd.Series | None:
        """Missing cells are filled, and so are the missing numbers within a cell."""
        given = self.read(raw).numbers.T
        missing = np.isnan(given)
        if not (gaps := missing.any(1)).any():
            return None
        container = type(raw.cells.iloc[int(missing.all(1).argmin())])
        filled = np.where(missing, numbers, given)[gaps]
        cells = [container(row.tolist()) if container in (list, tuple) else row for row in filled]
        return put_in_gaps(raw.cells, gaps, cells)

    def get_state(self) -> State:
        return {"n_numbers": self.length}

    @classmethod
    def from_state(cls, state: State) -> "Vector":
        if (length := saved(state, "n_numbers", int)) < 1:
            raise ValueError("The saved length of a vector column is not valid.")
        return cls(length)


def _as_vector(cell: Any) -> np.ndarray | None:
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf":
        return cell if cell.ndim == 1 and len(cell) else None
    if not isinstance(cell, list | tuple | np.ndarray) or not np.iterable(cell) or not len(cell):
        return None
    if all(issubclass(kind, Real | None) for kind in set(map(type, cell))):
        return np.array(cell, dtype=np.float64)
    return None


def _is_gap(cell: Any) -> bool:
    return as_text(cell) == "" or canonical(cell) in (None, ())
