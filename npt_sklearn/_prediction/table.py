"""The encoded rows that a model stores, and the encoder that makes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._encoding import ClassEncoder, TableEncoder, TargetScaler
from .._networks.rows import Rows, Schema


@dataclass(frozen=True)
class RowEncoder:
    """Turns a table, and its labels if it has any, into `Rows`."""

    features: TableEncoder
    target: ClassEncoder | TargetScaler | None

    @property
    def schema(self) -> Schema:
        n_outputs = 0 if self.target is None else self.target.n_outputs
        classify = isinstance(self.target, ClassEncoder)
        return Schema(self.features.n_numbers, self.features.level_counts, n_outputs, classify)

    def encode(self, frame: pd.DataFrame, y: Any = None, name: str = "y") -> Rows:
        numbers, levels = self.features.transform(frame)
        if y is None or self.target is None:
            labels = np.full((len(frame), self.schema.n_outputs), np.nan, dtype=np.float32)
        else:
            labels = self.target.transform(y, name)
        if len(labels) != len(frame):
            raise unequal_lengths(name, len(frame), len(labels))
        return Rows(torch.from_numpy(numbers), torch.from_numpy(levels), torch.from_numpy(labels))


@dataclass(frozen=True)
class StoredTable:
    """Encoded rows: those of X, then those of X_val, then those of X_unlabeled."""

    rows: Rows
    weights: Tensor  # (rows,)
    positions: Tensor  # (rows,): where each row stood among those given, the dropped ones counted
    n_given: int  # rows in X, the dropped ones counted

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def own(self) -> Tensor:
        """Which of the rows came from X."""
        return (self.positions < self.n_given).nonzero()[:, 0]

    @property
    def has_validation_rows(self) -> bool:
        return bool(self.rows.labelled[self.positions >= self.n_given].any())

    @property
    def informative(self) -> Tensor:
        """(rows,): False for a row that has no weight, or lacks the label that others have."""
        return (self.weights > 0) & ~self.rows.lacks_label


def unequal_lengths(name: str, n_rows: int, n_labels: int) -> ValueError:
    return ValueError(
        f"Found input variables with inconsistent numbers of samples: {name} has {n_labels} entries for "
        f"{n_rows} rows. Give one for each row."
    )
