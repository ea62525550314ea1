"""A column whose cells hold several numbers each, such as embeddings."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..._saved import saved
from ..containers import put_in_gaps
from ..parsing import check_finite, nine_in_ten
from ..values import as_text, is_gap, object_array
from . import Column, Encoded, OnnxInput, RawColumn

FIRST_CELLS = 20  # This many cells show whether a column has printed vectors.
# Without any point, they may be codes. Without the space, "(1,234.50)" is a negative amount.
_PRINTED = re.compile(r"(?=[^.]*\.)(\[[^][]*\]|\([^(),]*, [^()]*\))")


def vector_lengths(column: pd.Series) -> np.ndarray:
    """(rows,): each cell's length, 0 if it is no vector, and -1 for a gap. Empty for text or numbers."""
    if column.dtype.kind != "O" or not infer_dtype(column).startswith(("mixed", "unknown")):
        return np.empty(0, dtype=int)
    return np.array([len(_as_vector(cell)) or -int(is_gap(cell)) for cell in column])


@saved
@dataclass(frozen=True, eq=False)
class Vector(Column):
    length: int
    lenient: bool = False  # whether a cell that it cannot read is a gap, as some were in `fit`
    printed: bool = False  # whether cells may be text like "[0.5, 1.5]", as a CSV file has them

    tag = kind = "vector"

    @classmethod
    def detect(cls, raw: RawColumn) -> "Vector | None":
        first = raw.cells.dropna().iloc[:FIRST_CELLS] if raw.cells.dtype.kind in "OU" else ()
        printed = any(_PRINTED.fullmatch(as_text(cell) or "") for cell in first)
        lengths = vector_lengths(pd.Series(_parsed(raw.cells)) if printed else raw.cells)
        counts = np.bincount(lengths[lengths >= 0], minlength=1)
        if (usual := int(counts.argmax())) > printed and nine_in_ten(counts[usual], counts.sum()):
            return cls(usual, lenient=bool(counts[usual] < counts.sum()), printed=printed)
        return None

    def doubt(self, raw: RawColumn) -> str | None:
        if not (self.lenient and (odd := list(filter(self._is_odd, self._cells(raw))))):
            return None
        found = f"{len(odd):,} of its cells are not {self.length} numbers, such as {odd[0]!r:.40}"
        return f"(read as vectors) has gaps where {found}; correct them, or replace them with None"

    def _cells(self, raw: RawColumn) -> Any:
        return _parsed(raw.cells) if self.printed else raw.cells

    def _is_odd(self, cell: Any) -> bool:
        return len(_as_vector(cell)) != self.length and not is_gap(cell)

    @property
    def n_numbers(self) -> int:
        return self.length

    def read(self, raw: RawColumn) -> Encoded:
        numbers = np.full((len(raw.cells), self.length), np.nan)
        for row, cell in enumerate(self._cells(raw)):
            if len(vector := _as_vector(cell)) == self.length:
                numbers[row] = vector
            elif not (self.lenient or is_gap(cell)):
                found = f"a cell of {len(vector)}" if len(vector) else f"{cell!r:.80}"
                raise ValueError(
                    f"Column {raw.name!r} held {self.length} numbers a cell in fit, but now has "
                    f"{found}. Make its cells as in fit, and mark a missing one with None."
                )
        return Encoded(check_finite(numbers.T, raw.name))

    def onnx_input(self, name: Hashable) -> OnnxInput:
        return OnnxInput(np.float64, self.length)

    def to_onnx(self, graph: Any, cells: str) -> Encoded:
        return Encoded([cells])

    def fill(self, raw: RawColumn, numbers: np.ndarray, level_scores: np.ndarray) -> pd.Series | None:
        """Missing cells are filled, and so are the missing numbers within a cell."""
        given = self.read(raw).numbers.T
        missing = np.isnan(given)
        if not (gaps := missing.any(1) & ~np.array(list(map(self._is_odd, self._cells(raw))))).any():
            return None
        container = type(raw.cells.iloc[int(missing.all(1).argmin())])
        filled = np.where(missing, numbers, given)[gaps]
        cells = [container(row.tolist()) if container in (list, tuple, str) else row for row in filled]
        return put_in_gaps(raw.cells, gaps, cells)


def _parsed(cells: Any) -> np.ndarray:
    """Put a list in place of each printed vector."""

    def parsed(cell: Any) -> Any:
        if not _PRINTED.fullmatch(text := as_text(cell) or ""):
            return cell
        try:  # NumPy prints each number of a list as np.float32(0.5).
            return list(map(float, re.sub(r"np\.float\d+|[(),]", " ", text[1:-1]).split()))
        except ValueError:
            return cell

    return object_array(list(map(parsed, cells)))


def _as_vector(cell: Any) -> np.ndarray:
    """The result is empty if the cell is no vector."""
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf" and cell.ndim == 1:
        return cell
    cell = cell.tolist() if hasattr(cell, "tolist") else cell  # other arrays, and tensors
    if not isinstance(cell, list | tuple):
        return np.empty(0)
    if all(issubclass(kind, Real | Decimal | None) for kind in set(map(type, cell))):
        return np.array(cell, dtype=np.float64)
    return _as_vector(cell[0]) if len(cell) == 1 else np.empty(0)  # a batch of one
