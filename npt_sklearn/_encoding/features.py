"""All the columns of a table, to the arrays that the network reads and back."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from .._packing import pack_value
from .._progress import progress
from .._saved import State, restore, saved, state_of
from .advice import lost_digits
from .columns import FEW_ROWS, Column, Encoded, RawColumn
from .columns.quantity import Quantity
from .containers import rebuild
from .declared import Declared
from .detection import detect_columns, warn_of_doubts
from .evidence import Evidence, Residuals, evened, label_projection
from .frames import as_frame, check_names
from .limits import check_width
from .parsing import holds_floats
from .scaling import DENSE_CELLS, NumberScaler
from .values import infinity_error

Kind = TypeVar("Kind", bound=Column)


class Cells(NamedTuple):
    """The encoded features. In `FeatureEncoder.sources`, each field says which columns its parts are from."""

    numbers: np.ndarray  # float32 (rows, numbers, 3): z-score, robust value and rank, all NaN for a gap
    levels: np.ndarray  # int64 (rows, categorical columns): codes from 1, and 0 for a gap or an unseen value
    ids: np.ndarray  # int64 (rows, ID columns): hashes, and 0 for a gap
    terms: Any  # for each text column, its TF-IDF as a sparse matrix (rows, terms)
    children: Any = ()  # for each column of sets that is pooled, its `Children`


@saved
class FeatureEncoder:
    """How each column of a table is read, as decided once by `fit`. It never changes afterwards."""

    def __init__(self, names: Sequence[Hashable], columns: Sequence[Column], scaler: NumberScaler) -> None:
        self.names, self.columns, self.scaler = list(names), tuple(columns), scaler
        self.sources = _sources(columns)
        self.n_numbers, self.n_ids = len(self.sources.numbers), len(self.sources.ids)
        self.level_counts = tuple(column.n_levels for column in columns if column.n_levels)

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        params: Mapping[str, Any] | None = None,
        labels: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        time_position: int | None = None,
    ) -> "FeatureEncoder":
        """Text and IDs need `labels`, (rows, outputs). The label of a row of weight 0 is never looked at."""
        check_width(frame.shape[1])
        declared = Declared.of(frame, params or {}, time_position)
        raws, columns = detect_columns(frame, declared, has_labels=labels is not None)
        encoder, revised = cls._with_scaler(frame, columns), list(columns)
        undecided = [j for j, column in enumerate(columns) if column.needs_evidence]
        undecided = [j for j in undecided if raws[j].declared != Quantity.tag]  # such a column is no ID
        if labels is not None and undecided:
            evidence = encoder._evidence(frame, labels, np.ones(len(frame)) if weights is None else weights)
            for j in progress(undecided, "Weighing text and IDs"):
                revised[j] = columns[j].revise(raws[j], evidence)
        warn_of_doubts(raws, revised)
        return encoder if revised == columns else cls._with_scaler(frame, revised)

    @classmethod
    def _with_scaler(cls, frame: pd.DataFrame, columns: Sequence[Column]) -> "FeatureEncoder":
        in_vectors = sum(column.n_numbers for column in columns if column.kind == "vector")
        check_width(in_vectors, "numbers in its vectors")
        numeric = {j: replace(each, identifier=None) for j, each in enumerate(columns) if each.n_numbers}
        return cls(frame.columns.tolist(), columns, NumberScaler.fit(_read(frame, numeric).numbers))

    def _evidence(self, frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray) -> Evidence:
        rows, room = np.flatnonzero(weights), DENSE_CELLS // max(self.n_numbers + len(self.columns), 20)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:room])
        cells, labels = self.transform(frame.iloc[rows]), labels[rows] @ label_projection(labels.shape[1])
        weights = evened(weights[rows])
        residuals = Residuals.after(cells.numbers, cells.levels, labels, weights)
        return Evidence(rows, cells.numbers[..., 2], Residuals.of(labels, weights), residuals)

    def widened(self, frame: pd.DataFrame, position: int) -> "FeatureEncoder":
        """With the scale of one column's first number stretched over this table's values too."""
        if not self.columns[position].n_numbers:
            return self
        values = self.columns[position].read(RawColumn.at(frame, position)).numbers[0]
        scaler = self.scaler.widened(int(np.searchsorted(self.sources.numbers, position)), values)
        return FeatureEncoder(self.names, self.columns, scaler)

    @property
    def kinds(self) -> dict[Hashable, str]:
        return {name: column.kind for name, column in zip(self.names, self.columns, strict=True)}

    def of_kind(self, kind: type[Kind]) -> dict[int, Kind]:
        """By their positions."""
        return {j: column for j, column in enumerate(self.columns) if isinstance(column, kind)}

    @cached_property
    def constraints(self) -> tuple[tuple[int, int], ...]:
        """For each monotone number, its position among the numbers and its direction."""
        directions = {j: column.direction for j, column in self.of_kind(Quantity).items() if column.direction}
        sources = self.sources.numbers.tolist()
        return tuple((number, directions[j]) for number, j in enumerate(sources) if j in directions)

    @cached_property
    def saturation(self) -> np.ndarray:
        """(2, numbers): the z-scores at which a number, far outside its training range, stops changing."""
        return self.scaler.transform(np.tile([-np.inf, np.inf], (self.n_numbers, 1)))[..., 0]

    def transform(self, frame: pd.DataFrame) -> Cells:
        """Encodes each row on its own."""
        check_names(frame.columns.tolist(), self.names)
        cells = _read(frame, dict(enumerate(self.columns)))
        return cells._replace(numbers=self.scaler.transform(cells.numbers))

    def later_doubts(self, frame: pd.DataFrame) -> Iterator[tuple[int, str]]:
        """The positions of rounded IDs and of vectors with junk, in rows after `fit`, and what to say."""
        for j, (column, dtype) in enumerate(zip(self.columns, frame.dtypes.tolist(), strict=True)):
            is_id = column.identifier or (column.n_levels and dtype.kind == "f")
            if is_id or column.kind == "vector":
                raw = RawColumn.at(frame, j)
                if doubt := lost_digits(raw.cells) if is_id else column.doubt(raw):
                    yield j, doubt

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
        amounts = np.split(self.scaler.invert(numbers), np.cumsum([c.n_numbers for c in self.columns]), 1)
        levels = np.split(level_scores, np.cumsum([c.n_levels for c in self.columns]), 1)
        filled = (c.fill(RawColumn.at(frame, j), amounts[j], levels[j]) for j, c in enumerate(self.columns))
        return rebuild(X, frame, {j: cells for j, cells in enumerate(filled) if cells is not None})

    def get_state(self) -> State:
        columns = []
        for name, column in zip(self.names, self.columns, strict=True):
            try:
                columns.append(state_of(column))
            except TypeError as error:
                raise TypeError(f"In column {name!r}: {error}") from None
        names = list(map(pack_value, self.names))
        return {"names": names, "columns": columns, "scaler": state_of(self.scaler)}

    @classmethod
    def from_state(cls, state: State) -> "FeatureEncoder":
        names, columns = restore(list[Hashable], state["names"]), restore(list[Column], state["columns"])
        scaler = restore(NumberScaler, state["scaler"])
        if len(set(names)) != len(columns) or sum(each.n_numbers for each in columns) != len(scaler.ends):
            raise ValueError("The saved columns do not match their names or their statistics.")
        return cls(names, columns, scaler)


def _sources(columns: Sequence[Column]) -> Cells:
    counts = [(c.n_numbers, c.n_levels > 0, c.identifier is not None, c.n_terms > 0) for c in columns]
    return Cells(*(np.repeat(np.arange(len(columns)), count) for count in np.array(counts).T))


def _read(frame: pd.DataFrame, columns: Mapping[int, Column]) -> Cells:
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
