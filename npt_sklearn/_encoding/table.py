"""A whole table, to the arrays that the network reads and back."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .containers import rebuild
from .detection import Column, detect_columns
from .filling import fill_levels, fill_quantity
from .frames import as_frame
from .levels import Vocabulary
from .parsing import holds_floats, read_amounts
from .quantities import Quantity
from .scaling import NumberScaler
from .states import saved, saved_values
from .tagging import pack_value
from .values import Distinct, canonical, infinity_error, listing

_FEW_ROWS = 4


class Cells(NamedTuple):
    """An encoded table.

    Attributes
    ----------
    numbers : float32 array (rows, n_numbers, 3)
        A bounded z-score, a robust value in [-3, 3] and a mid-rank in [-0.5, 0.5]. All are NaN for a gap.
    levels : int64 array (rows, n_categorical)
        0 for a gap or an unseen value, else from 1 to the column's count of levels.
    """

    numbers: np.ndarray
    levels: np.ndarray


class TableEncoder:
    """How each column of a table is read, as decided once by `fit`. It never changes afterwards.

    Attributes
    ----------
    n_numbers : int
        One for each numeric column, and several for a date column.
    level_counts : tuple of int
        The levels of each categorical column, the pooled one included.
    """

    def __init__(self, names: Sequence[Hashable], columns: Sequence[Column], scaler: NumberScaler) -> None:
        self._names, self._columns, self._scaler = list(names), tuple(columns), scaler
        self._categorical = {
            j: c for j, c in enumerate(columns) if isinstance(c, Vocabulary) and not c.ignored
        }
        self.n_numbers = _count_numbers(columns)
        self.level_counts = tuple(vocabulary.size for vocabulary in self._categorical.values())

    @classmethod
    def fit(cls, frame: pd.DataFrame, categorical_features: Any = "auto") -> "TableEncoder":
        """`categorical_features` gives names, positions or a mask, added to the columns detected."""
        columns = detect_columns(frame, categorical_features)
        return cls(frame.columns.tolist(), columns, NumberScaler.fit(_read_numbers(frame, columns)))

    @property
    def kinds(self) -> dict[Hashable, str]:
        """Column name -> "numeric", "categorical", "date" or "ignored"."""
        return {name: column.kind for name, column in zip(self._names, self._columns, strict=True)}

    def transform(self, frame: pd.DataFrame) -> Cells:
        """Encodes each row on its own."""
        _check_names(frame.columns.tolist(), self._names)
        return Cells(self._scaler.transform(_read_numbers(frame, self._columns)), self._read_levels(frame))

    def _read_levels(self, frame: pd.DataFrame) -> np.ndarray:
        levels = np.empty((len(frame), len(self._categorical)), dtype=np.int64)
        if not self._categorical:
            return levels
        # For a few rows, handing out each column as a Series would take longer than encoding it.
        # astype comes first, since to_numpy passes nullable integers through floats.
        cells = frame.astype(object).to_numpy() if len(frame) <= _FEW_ROWS else None
        for slot, (j, vocabulary) in enumerate(self._categorical.items()):
            column = frame.iloc[:, j] if cells is None else cells[:, j]
            levels[:, slot] = vocabulary.encode(Distinct.of(self._names[j], column))
        return levels

    def fill(self, X: Any, numbers: np.ndarray, level_scores: np.ndarray) -> Any:
        """A copy of X with its gaps filled.

        `numbers`, (rows, n_numbers), holds predicted z-scores, and `level_scores`, (rows, sum(level_counts)),
        each level's probability. A pandas, polars or pyarrow table stays one; the rest become arrays.
        """
        frame = as_frame(X)
        _check_names(frame.columns.tolist(), self._names)
        for scores, width in ((numbers, self.n_numbers), (level_scores, sum(self.level_counts))):
            if scores.shape != (len(frame), width) or not np.isfinite(scores).all():
                raise ValueError(
                    f"Filling needs finite predictions of shape {(len(frame), width)}; got shape "
                    f"{scores.shape}, with {np.sum(~np.isfinite(scores))} that are not finite."
                )
        filled = enumerate(self._filled_columns(frame, numbers, level_scores))
        return rebuild(X, frame, {j: column for j, column in filled if column is not None})

    def _filled_columns(
        self, frame: pd.DataFrame, numbers: np.ndarray, level_scores: np.ndarray
    ) -> Iterator[pd.Series | None]:
        number = level = 0
        for column, (_, cells) in zip(self._columns, frame.items(), strict=True):
            if isinstance(column, Quantity):
                guesses = (
                    self._scaler.invert(number, numbers[:, number]) if column.parts else np.zeros(len(frame))
                )
                yield fill_quantity(cells, column, column.plausible(guesses))
                number += len(column.parts)
            elif column.ignored:
                yield fill_levels(cells, column, np.ones((len(frame), 1)))
            else:
                yield fill_levels(cells, column, level_scores[:, level : level + column.size])
                level += column.size

    def get_state(self) -> dict[str, Any]:
        """JSON values and numeric arrays, from which `from_state` makes an equal encoder."""
        columns = []
        for name, column in zip(self._names, self._columns, strict=True):
            try:
                columns.append(column.get_state())
            except TypeError as error:
                raise TypeError(f"In column {name!r}: {error}") from None
        names = [pack_value(name) for name in self._names]
        return {"names": names, "columns": columns, "scaler": self._scaler.get_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "TableEncoder":
        names = saved_values(state, "names")
        columns: list[Column] = [
            Quantity.from_state(column) if "measure" in column else Vocabulary.from_state(column)
            for column in saved(state, "columns", list)
        ]
        if not 0 < len(columns) == len(names) == len(set(names)):
            raise ValueError("The saved table does not have one distinct name for each column.")
        return cls(names, columns, NumberScaler.from_state(state["scaler"], _count_numbers(columns)))


def _count_numbers(columns: Sequence[Column]) -> int:
    return sum(len(column.parts) for column in columns if isinstance(column, Quantity))


def _read_numbers(frame: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """float64 (numbers, rows), in original units."""
    values = np.empty((_count_numbers(columns), len(frame)))
    plain: dict[int, int] = {}  # column -> number. Read all at once, since pandas is slow to hand out columns
    dtypes, number = frame.dtypes.tolist(), 0
    boxed = all(dtype == np.object_ for dtype in dtypes) and holds_floats(frame.to_numpy())
    for j, (column, dtype) in enumerate(zip(columns, dtypes, strict=True)):
        if isinstance(column, Vocabulary) or not column.parts:
            continue
        if column.measure == "number" and (boxed or dtype.kind in "iuf"):
            plain[j] = number
        else:
            amounts = read_amounts(frame.iloc[:, j], column.measure)
            values[number : number + len(column.parts)] = column.expand(amounts)
        number += len(column.parts)
    if plain:
        part = frame if len(plain) == len(columns) else frame.take(list(plain), axis=1)
        block = part.to_numpy(np.float64, na_value=np.nan)
        if (infinite := np.isinf(block).any(axis=0)).any():
            raise infinity_error(part.columns.tolist()[infinite.argmax()])
        values[list(plain.values())] = block.T
    return values


def _check_names(given: list[Hashable], fitted: list[Hashable]) -> None:
    if all(isinstance(name, str | int) for name in (*given, *fitted)) and given == fitted:
        return
    now, before = [canonical(name) for name in given], [canonical(name) for name in fitted]
    if now == before:
        return
    now_set, before_set = set(now), set(before)
    absent = [name for name, key in zip(fitted, before, strict=True) if key not in now_set]
    new = [name for name, key in zip(given, now, strict=True) if key not in before_set]
    # An array has no names, so it goes by position, as in scikit-learn.
    unnamed = list(range(len(fitted)))
    if (now == unnamed and absent) or (before == unnamed and len(new) == len(given) == len(fitted)):
        return
    problems = [f"{what}: {listing(names)}" for what, names in (("absent", absent), ("new", new)) if names]
    if not problems:
        moved = [name for name, a, b in zip(given, now, before, strict=False) if a != b]
        problems = [f"out of order: {listing(moved)}"]
    raise ValueError(
        f"The columns of X differ from those in fit ({'; '.join(problems)}). "
        "Pass the same columns in the same order."
    )
