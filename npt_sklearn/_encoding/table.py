"""A whole table, to the arrays that the network reads and back."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._progress import progress
from .containers import rebuild
from .detection import Column, Declared, detect_columns
from .evidence import Residuals, label_projection
from .filling import fill_levels, fill_quantity, fill_vectors
from .frames import as_frame
from .identifiers import Identifier
from .levels import Vocabulary
from .parsing import holds_floats
from .quantities import Quantity
from .records import check_names
from .revision import Evidence, is_open_to_revision, revise
from .scaling import NumberScaler
from .states import saved, saved_values
from .tagging import pack_value
from .text import Text
from .values import Distinct, infinity_error
from .vectors import Vector

MAX_COLUMNS = 10_000
EVIDENCE_CELLS = 2_000_000
_KINDS: dict[str, Any] = {"quantity": Quantity, "vocabulary": Vocabulary, "text": Text, "vector": Vector}
_FEW_ROWS = 4


class Cells(NamedTuple):
    """An encoded table.

    Attributes
    ----------
    numbers : float32 array (rows, n_numbers, 3)
        A bounded z-score, a robust value in [-3, 3] and a mid-rank in [-0.5, 0.5]. All are NaN for a gap.
    levels : int64 array (rows, n_categorical)
        0 for a gap or an unseen value, else from 1 to the column's count of levels.
    ids : int64 array (rows, n_ids)
        A hash of the value, or 0 for a gap.
    terms : list of sparse matrices (rows, terms)
        The TF-IDF of each text that is read.
    """

    numbers: np.ndarray
    levels: np.ndarray
    ids: np.ndarray
    terms: list[sparse.csr_matrix]


class Sources(NamedTuple):
    """For each part of `Cells`, the position of the column that each of its own comes from."""

    numbers: np.ndarray
    levels: np.ndarray
    ids: np.ndarray
    terms: np.ndarray


class TableEncoder:
    """How each column of a table is read, as decided once by `fit`. It never changes afterwards.

    Attributes
    ----------
    n_numbers : int
        One for each numeric column, and several for a date, a text or a vector.
    level_counts : tuple of int
        The levels of each categorical column, the pooled one included.
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        columns: Sequence[Column],
        identifiers: dict[int, Identifier],
        scaler: NumberScaler,
    ) -> None:
        self.names, self.columns, self._scaler = list(names), tuple(columns), scaler
        self._identifiers = dict(sorted(identifiers.items()))
        self._categorical = {
            j: c for j, c in enumerate(columns) if isinstance(c, Vocabulary) and not c.ignored
        }
        self.n_numbers, self.n_ids = _count_numbers(columns), len(identifiers)
        self.level_counts = tuple(vocabulary.size for vocabulary in self._categorical.values())
        self.term_counts = tuple(len(text.buckets) for text in _read_texts(columns).values())

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        categorical_features: Any = "auto",
        text_features: Any = "auto",
        labels: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "TableEncoder":
        """The two kinds of features are names, positions or a mask, added to the columns detected.

        Text and IDs need `labels`, of shape (rows, outputs). Those whose `weights` are 0 are not looked at.
        """
        _check_width(frame.shape[1])
        declared = Declared.of(frame, categorical_features, text_features)
        encoder = cls._scaled(frame, *detect_columns(frame, declared, matching=labels is not None))
        if labels is None or not any(map(is_open_to_revision, encoder.columns)):
            return encoder
        return encoder._revised(frame, labels, np.ones(len(frame)) if weights is None else weights)

    @classmethod
    def _scaled(
        cls, frame: pd.DataFrame, columns: Sequence[Column], identifiers: dict[int, Identifier]
    ) -> "TableEncoder":
        _check_width(
            sum(column.n_numbers for column in columns if isinstance(column, Vector)),
            "numbers in its vectors",
        )
        scaler = NumberScaler.fit(_read_numbers(frame, columns, _read_terms(frame, columns)))
        return cls(frame.columns.tolist(), columns, identifiers, scaler)

    def _revised(self, frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray) -> "TableEncoder":
        rows, room = np.flatnonzero(weights), EVIDENCE_CELLS // max(self.n_numbers + len(self.columns), 20)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:room])
        cells, labels = self.transform(frame.iloc[rows]), labels[rows] @ label_projection(labels.shape[1])
        residuals = Residuals.after(cells.numbers, cells.levels, labels, weights[rows])
        evidence = Evidence(rows, cells.numbers[..., 2], Residuals.of(labels, weights[rows]), residuals)
        revised = revise(frame, self.columns, self._identifiers, evidence)
        return self if revised == (self.columns, self._identifiers) else self._scaled(frame, *revised)

    @property
    def kinds(self) -> dict[Hashable, str]:
        """Column name -> "numeric", "categorical", "date", "text", "vector" or "ignored"."""
        return {
            name: "categorical" if column.kind == "ignored" and j in self._identifiers else column.kind
            for j, (name, column) in enumerate(zip(self.names, self.columns, strict=True))
        }

    @cached_property
    def saturation(self) -> np.ndarray:
        """(2, numbers): the z-scores at which a number, far outside its training range, stops changing."""
        return self._scaler.transform(np.tile([-np.inf, np.inf], (self.n_numbers, 1)))[..., 0]

    @cached_property
    def sources(self) -> Sources:
        numbers = [j for j, column in enumerate(self.columns) for _ in range(column.n_numbers)]
        parts = numbers, self._categorical, self._identifiers, _read_texts(self.columns)
        return Sources(*(np.array(list(part), dtype=np.int64) for part in parts))

    def transform(self, frame: pd.DataFrame) -> Cells:
        """Encodes each row on its own."""
        check_names(frame.columns.tolist(), self.names)
        cells = _few_cells(frame)
        terms = _read_terms(frame, self.columns)
        numbers = self._scaler.transform(_read_numbers(frame, self.columns, terms, cells))
        levels = self._read_codes(frame, self._categorical, cells)
        return Cells(numbers, levels, self._read_codes(frame, self._identifiers, cells), list(terms.values()))

    def _read_codes(
        self, frame: pd.DataFrame, coders: Mapping[int, Vocabulary | Identifier], cells: np.ndarray | None
    ) -> np.ndarray:
        codes = np.empty((len(frame), len(coders)), dtype=np.int64)
        for slot, (j, coder) in enumerate(coders.items()):
            if cells is not None and all(type(cell) is str and cell.strip() for cell in cells[:, j]):
                codes[:, slot] = [coder.code(cell) for cell in cells[:, j]]
            else:
                codes[:, slot] = coder.encode(
                    Distinct.of(self.names[j], frame.iloc[:, j] if cells is None else cells[:, j])
                )
        return codes

    def fill(self, X: Any, numbers: np.ndarray, level_scores: np.ndarray) -> Any:
        """A copy of X with its gaps filled.

        `numbers`, (rows, n_numbers), holds predicted z-scores, and `level_scores`, (rows, sum(level_counts)),
        each level's probability. A table keeps its type; dicts become a frame, and the rest arrays.
        """
        frame = as_frame(X)
        check_names(frame.columns.tolist(), self.names)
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
        for column, (_, cells) in zip(self.columns, frame.items(), strict=True):
            if isinstance(column, Quantity):
                guesses = (
                    self._scaler.invert(number, numbers[:, number]) if column.parts else np.zeros(len(frame))
                )
                yield fill_quantity(cells, column, column.plausible(guesses))
            elif not isinstance(column, Vocabulary):
                places = range(number, number + column.n_numbers)
                yield fill_vectors(
                    cells, np.stack([self._scaler.invert(i, numbers[:, i]) for i in places], 1)
                )
            elif column.ignored:
                yield fill_levels(cells, column, np.ones((len(frame), 1)))
            else:
                yield fill_levels(cells, column, level_scores[:, level : level + column.size])
                level += column.size
            number += column.n_numbers

    def get_state(self) -> dict[str, Any]:
        """JSON values and numeric arrays, from which `from_state` makes an equal encoder."""
        columns = []
        for j, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            identifier = self._identifiers[j].get_state() if j in self._identifiers else None
            try:
                state = column.get_state()
            except TypeError as error:
                raise TypeError(f"In column {name!r}: {error}") from None
            columns.append(state | {"type": type(column).__name__.lower(), "identifier": identifier})
        names = [pack_value(name) for name in self.names]
        return {"names": names, "columns": columns, "scaler": self._scaler.get_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "TableEncoder":
        names, states = saved_values(state, "names"), saved(state, "columns", list)
        columns = [_KINDS[saved(column, "type", str)].from_state(column) for column in states]
        if not 0 < len(columns) == len(names) == len(set(names)):
            raise ValueError("The saved table does not have one distinct name for each column.")
        identifiers = {
            j: Identifier.from_state(column["identifier"])
            for j, column in enumerate(states)
            if column["identifier"] is not None
        }
        scaler = NumberScaler.from_state(state["scaler"], _count_numbers(columns))
        return cls(names, columns, identifiers, scaler)


def _count_numbers(columns: Sequence[Column]) -> int:
    return sum(column.n_numbers for column in columns)


def _check_width(n_columns: int, unit: str = "columns") -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has {n_columns:,} {unit}, and the limit is {MAX_COLUMNS:,}. "
            "Select features or reduce them first, for instance with TruncatedSVD. Categories need no "
            "one-hot encoding."
        )


def _read_texts(columns: Sequence[Column]) -> dict[int, Text]:
    return {j: column for j, column in enumerate(columns) if isinstance(column, Text) and len(column.buckets)}


def _read_terms(frame: pd.DataFrame, columns: Sequence[Column]) -> dict[int, sparse.csr_matrix]:
    texts = _read_texts(columns).items()
    return {
        j: text.terms(Distinct.of(frame.columns[j], frame.iloc[:, j]))
        for j, text in progress(texts, "Reading text")
    }


def _few_cells(frame: pd.DataFrame) -> np.ndarray | None:
    """The cells of a few rows, for which handing out each column as a Series would outlast encoding it."""
    if len(frame) > _FEW_ROWS:
        return None
    cells = frame.to_numpy(object)
    # It may have passed long integer codes through floats.
    return None if any(type(cell) is float and abs(cell) >= 2**53 for cell in cells.flat) else cells


def _read_numbers(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    terms: dict[int, sparse.csr_matrix],
    cells: np.ndarray | None = None,
) -> np.ndarray:
    """float64 (numbers, rows), in original units."""
    values = np.empty((_count_numbers(columns), len(frame)))
    plain: dict[int, int] = {}  # column -> number. Read all at once, since pandas is slow to hand out columns
    dtypes, number = frame.dtypes.tolist() if cells is None else [], 0
    boxed = cells is None and all(dtype == np.object_ for dtype in dtypes) and holds_floats(frame.to_numpy())
    for j, column in enumerate(columns):
        if isinstance(column, Vocabulary) or not column.n_numbers:
            continue
        own = slice(number, number + column.n_numbers)
        if isinstance(column, Text):
            values[own] = column.expand(terms[j])
        elif isinstance(column, Vector):
            values[own] = column.read(frame.iloc[:, j])
        elif cells is not None:
            values[own] = column.expand(column.read_cells(frame.columns[j], cells[:, j]))
        elif column.measure == "number" and (boxed or dtypes[j].kind in "iuf"):
            plain[j] = number
        else:
            values[own] = column.expand(column.read(frame.iloc[:, j]))
        number = own.stop
    if plain:
        part = frame if len(plain) == len(columns) else frame.take(list(plain), axis=1)
        block = part.to_numpy(np.float64, na_value=np.nan)
        if (infinite := np.isinf(block).any(axis=0)).any():
            raise infinity_error(part.columns.tolist()[infinite.argmax()])
        values[list(plain.values())] = block.T
    return values
