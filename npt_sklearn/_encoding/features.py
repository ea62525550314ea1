"""All the columns of a table, to the arrays that the network reads and back."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._packing import pack_value
from .._progress import progress
from .._saved import State, restore, saved, state_of
from .cells import Cells, read_cells, sources_of
from .columns import Column, RawColumn
from .columns.quantity import Quantity
from .containers import rebuild
from .declared import Declared
from .detection import detect_columns, warn_of_doubts
from .evidence import Evidence, Residuals, evened, label_projection
from .frames import as_frame, check_names
from .limits import check_width
from .scaling import DENSE_CELLS, NumberScaler
from .spelling import Identifier

Kind = TypeVar("Kind", bound=Column)


@saved
class FeatureEncoder:
    """How each column of a table is read, as decided once by `fit`. It never changes afterwards."""

    def __init__(self, names: Sequence[Hashable], columns: Sequence[Column], scaler: NumberScaler) -> None:
        self.names, self.columns, self.scaler = list(names), tuple(columns), scaler
        self.sources = sources_of(columns)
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
        keys: Sequence[int] = (),
    ) -> "FeatureEncoder":
        """Text and IDs need `labels`, (rows, outputs). The label of a row of weight 0 is never looked at.

        `keys` are the positions of the columns that name a series, which are always read as IDs too.
        """
        declared = Declared.of(frame, params or {}, time_position, keys)
        raws, columns = detect_columns(frame, declared, has_labels=labels is not None)
        encoder, revised = cls._with_scaler(frame, columns), list(columns)
        undecided = [j for j, column in enumerate(columns) if column.needs_evidence]
        undecided = [j for j in undecided if raws[j].declared != Quantity.tag]  # such a column is no ID
        if labels is not None and undecided:
            evidence = encoder._evidence(frame, labels, np.ones(len(frame)) if weights is None else weights)
            for j in progress(undecided, "Weighing text and IDs"):
                revised[j] = columns[j].revise(raws[j], evidence)
        for j in keys:
            revised[j] = replace(revised[j], identifier=Identifier.of(raws[j].distinct.values))
        warn_of_doubts(raws, revised)
        encoder = encoder if revised == columns else cls._with_scaler(frame, revised)
        if labels is None:
            return encoder
        return cls(encoder.names, [column.without_fill() for column in revised], encoder.scaler)

    @classmethod
    def _with_scaler(cls, frame: pd.DataFrame, columns: Sequence[Column]) -> "FeatureEncoder":
        in_vectors = sum(column.n_numbers for column in columns if column.kind == "vector")
        check_width(in_vectors, "numbers in its vectors")
        numeric = {j: replace(each, identifier=None) for j, each in enumerate(columns) if each.n_numbers}
        return cls(frame.columns.tolist(), columns, NumberScaler.fit(read_cells(frame, numeric).numbers))

    def _evidence(self, frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray) -> Evidence:
        rows, room = np.flatnonzero(weights), DENSE_CELLS // max(self.n_numbers + len(self.columns), 20)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:room])
        cells, labels = self.transform(frame.iloc[rows]), labels[rows] @ label_projection(labels.shape[1])
        weights = evened(weights[rows])
        residuals = Residuals.after(cells.numbers, cells.levels, labels, weights)
        return Evidence(rows, cells.numbers[..., 2], Residuals.of(labels, weights), residuals)

    def ignoring(self, frame: pd.DataFrame, positions: Collection[int]) -> "FeatureEncoder":
        """An encoder that leaves out these columns of numbers."""
        if not positions:
            return self
        quantities = self.of_kind(Quantity)
        ignored = {j: replace(quantities[j], parts=()) for j in positions}
        return self._with_scaler(frame, [ignored.get(j, column) for j, column in enumerate(self.columns)])

    def widened(self, frame: pd.DataFrame, position: int) -> "FeatureEncoder":
        """Stretch the scale of one column's first number over this table's values too."""
        if not self.columns[position].n_numbers:
            return self
        values = self.columns[position].read(RawColumn.at(frame, position)).numbers[0]
        scaler = self.scaler.widened(int(np.searchsorted(self.sources.numbers, position)), values)
        return FeatureEncoder(self.names, self.columns, scaler)

    @property
    def kinds(self) -> dict[Hashable, str]:
        return {name: column.kind for name, column in zip(self.names, self.columns, strict=True)}

    def of_kind(self, kind: type[Kind]) -> dict[int, Kind]:
        """The columns of this kind, by their positions."""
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
        cells = read_cells(frame, dict(enumerate(self.columns)))
        return cells._replace(numbers=self.scaler.transform(cells.numbers))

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
