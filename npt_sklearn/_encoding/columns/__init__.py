"""The protocol that every kind of column follows. To add a kind, write its file and list it in `KINDS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..evidence import Evidence
from ..parsing import Reading, find_readings
from ..spelling import Identifier, as_strings
from ..values import Distinct
from .children import Children, Flat, flatten

FEW_ROWS = 4  # up to here, cells are read one by one, which is quicker than through pandas


@dataclass
class RawColumn:
    """A column as the user gave it. `declared` and `has_labels` are set only in `fit`."""

    name: Hashable
    cells: Any  # a Series or, for a few rows, an array of objects
    declared: str | None = None  # the tag of the kind that the user has named for it
    has_labels: bool = False  # without labels, text and IDs are categories like any other
    table: Any = None  # the frame that it is from

    @classmethod
    def at(cls, frame: pd.DataFrame, position: int) -> "RawColumn":
        return cls(frame.columns[position], frame.iloc[:, position], table=frame)

    @cached_property
    def distinct(self) -> Distinct:
        return Distinct.of(self.name, self.cells)

    @cached_property
    def readings(self) -> list[Reading]:
        return find_readings(self.distinct)

    @cached_property
    def flat(self) -> Flat:
        return flatten(self.cells)

    def codes(self, code: Callable[[Hashable], int]) -> np.ndarray:
        """Each cell's code, and 0 for a gap."""
        if len(self.cells) <= FEW_ROWS and all(type(cell) is str and cell.strip() for cell in self.cells):
            return np.array([code(cell) for cell in self.cells])
        return self.distinct.per_row([code(value) for value in self.distinct.values], 0)


class Encoded(NamedTuple):
    """What a column gives the model."""

    numbers: Any = None  # (numbers, rows), unscaled, with NaN for a gap
    levels: np.ndarray | None = None  # (rows,): codes from 1, and 0 for a gap
    terms: sparse.csr_matrix | None = None  # (rows, terms)
    children: Children | None = None  # for learnt pooling


class OnnxInput(NamedTuple):
    dtype: type
    width: int = 1
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Column(ABC):
    """How one column is read. A column of any kind may also serve as an ID, through its `identifier`."""

    tag: ClassVar[str]  # the kind's name in a saved file
    identifier: Identifier | None = field(default=None, kw_only=True)

    @classmethod
    def detect(cls, raw: RawColumn) -> "Column | None":
        """How to read the column, if it is of this kind."""
        return None

    def doubt(self, raw: RawColumn) -> str | None:
        """Say how the column is read, and why that may not be what the user meant."""
        return None

    @property
    def needs_evidence(self) -> bool:
        """Whether the labels could change how it is read. If so, `revise` is called."""
        return False

    def revise(self, raw: RawColumn, evidence: Evidence) -> "Column":
        return self

    @property
    @abstractmethod
    def kind(self) -> str:
        """Its entry in `column_kinds_`."""

    @property
    def n_numbers(self) -> int:
        return 0

    @property
    def n_levels(self) -> int:
        return 0

    @property
    def n_terms(self) -> int:
        return 0

    @property
    def is_n_gram(self) -> np.ndarray:
        """For each term, whether it is a piece of a word."""
        return np.zeros(self.n_terms, dtype=bool)

    @property
    def is_plain_number(self) -> bool:
        """Whether `read` would return a numeric column as it is, so that many can be read at once."""
        return False

    @abstractmethod
    def read(self, raw: RawColumn) -> Encoded:
        """Encode the cells. This is called only if the column has numbers, levels or terms."""

    def fill(self, raw: RawColumn, numbers: np.ndarray, level_scores: np.ndarray) -> pd.Series | None:
        """The column with its gaps filled, or None to leave it. Both predictions have a row for each cell."""
        return None

    def without_fill(self) -> "Column":
        """Drop the training values that only `fill` needs."""
        return self

    def onnx_input(self, name: Hashable) -> OnnxInput:
        """How an ONNX file takes the column. Unless a kind says otherwise, as strings."""
        if self.n_numbers or self.n_terms:
            raise ValueError(
                f"to_onnx cannot carry column {name!r}, of the kind {self.kind!r}. Fit without it, or with "
                "numbers, categories or vectors in its place; or serve the model by load."
            )
        return OnnxInput(object)

    def to_onnx(self, graph: Any, cells: str) -> Encoded:
        """As `read`, by adding nodes to an `_export.Graph`. Each of the results is (rows, width)."""
        return Encoded()

    def onnx_ids(self, raw: RawColumn) -> dict[Any, int]:
        """The hashes of these IDs and of a gap, by what the file's input holds for them."""
        assert self.identifier
        return as_strings({value: self.identifier.code(value) for value in raw.distinct.values})
