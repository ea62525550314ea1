"""A column whose cells hold several numbers each, such as embeddings."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .parsing import check_finite
from .states import saved
from .values import as_text, canonical


def vector_lengths(column: pd.Series) -> set[int]:
    """The lengths of its cells, if each is a gap or a sequence of numbers. Otherwise none."""
    lengths = set()
    for cell in column if column.dtype.kind == "O" else ():
        if (vector := _as_vector(cell)) is not None:
            lengths.add(len(vector))
        elif not _is_gap(cell):
            return set()
    return lengths


@dataclass(frozen=True)
class Vector:
    n_numbers: int

    kind = "vector"

    def read(self, column: pd.Series) -> np.ndarray:
        """float64 (numbers, rows), with NaN for gaps."""
        numbers = np.full((len(column), self.n_numbers), np.nan)
        for row, cell in enumerate(column):
            if (vector := _as_vector(cell)) is not None and len(vector) == self.n_numbers:
                numbers[row] = vector
            elif not _is_gap(cell):
                found = f"{cell!r:.80}" if vector is None else f"a cell of {len(vector)}"
                raise ValueError(
                    f"Column {column.name!r} held {self.n_numbers} numbers a cell in fit, but now has "
                    f"{found}. Make its cells as in fit, and mark a missing one with None."
                )
        return check_finite(numbers.T, column.name)

    def get_state(self) -> dict[str, Any]:
        return {"n_numbers": self.n_numbers}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Vector":
        if (n_numbers := saved(state, "n_numbers", int)) < 1:
            raise ValueError("The saved length of a vector column is not valid.")
        return cls(n_numbers)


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
