"""The arguments of `fit`: checked, and then encoded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .._encoding import ClassEncoder, as_array, as_frame, check_weights, encode_groups
from .._networks.rows import Rows
from .._prediction.table import RowEncoder, StoredTable, unequal_lengths


@dataclass(frozen=True)
class FitInputs:
    """The arguments of `fit`, checked, and without the rows of weight 0."""

    frame: pd.DataFrame
    y: Any
    weights: np.ndarray
    groups: np.ndarray | None
    kept: np.ndarray  # a mask over the rows that were given
    X_val: Any = None
    y_val: Any = None
    X_unlabeled: Any = None

    @classmethod
    def read(
        cls, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, *extras: Any
    ) -> "FitInputs":
        frame = as_frame(X)
        if y is not None:
            if not isinstance(y, pd.Series):  # a Series stays one: its dtype may say that it holds classes
                y = as_array(y, "y")
            if len(y) != len(frame):
                raise unequal_lengths("y", len(frame), len(y))
        weights = check_weights(sample_weight, len(frame))
        kept = weights > 0
        if groups is not None:
            groups = np.unique(encode_groups(groups, len(frame))[kept], return_inverse=True)[1]
        if not kept.all():
            frame, y = as_frame(frame[kept]), None if y is None else y[kept]
        return cls(frame, y, weights[kept], groups, kept, *extras)

    def encode(self, encoder: RowEncoder, class_weight: Any) -> tuple[StoredTable, list[sparse.csr_matrix]]:
        """All the rows, and the terms of each text."""
        cells = encoder.features.transform(self.frame)
        parts = [(encoder.assemble(cells, self.y), cells.terms), *self._extra_rows(encoder)]
        rows = Rows.join([rows for rows, _ in parts])
        terms = [sparse.vstack(text, "csr") for text in zip(*(terms for _, terms in parts), strict=True)]
        n_extra, relative = len(rows) - len(self.frame), self.weights / self.weights.max()
        weights = np.concatenate([relative / relative.mean(), np.ones(n_extra)])
        if isinstance(encoder.target, ClassEncoder) and class_weight is not None:
            weights *= self._class_weights(rows, encoder.target.weights(self.y, class_weight))
        positions = np.flatnonzero(np.concatenate([self.kept, np.ones(n_extra, dtype=bool)]))
        table = StoredTable(
            rows, torch.from_numpy(weights).float(), torch.from_numpy(positions), len(self.kept)
        )
        return table, terms

    def rows_at(self, index: np.ndarray) -> pd.DataFrame:
        """Validation rows, which are all from X or all from X_val, by their positions in the encoded table."""
        return (
            self.frame.iloc[index]
            if self.X_val is None
            else as_frame(self.X_val).iloc[index - len(self.frame)]
        )

    def _extra_rows(self, encoder: RowEncoder) -> list[tuple[Rows, list[sparse.csr_matrix]]]:
        if (self.X_val is None) != (self.y_val is None):
            raise ValueError("X_val and y_val must be given together. Rows without labels go in X_unlabeled.")
        extras = (self.X_val, self.y_val, "X_val"), (self.X_unlabeled, None, "X_unlabeled")
        return [_encode_extra(encoder, X, y, name) for X, y, name in extras if X is not None]

    def _class_weights(self, rows: Rows, of_own_rows: np.ndarray) -> np.ndarray:
        """For all rows: 1 without a label, and on average 1 over the rows of X."""
        classes, labelled, n_own = rows.labels.argmax(1).numpy(), rows.labelled.numpy(), len(self.frame)
        of_class = np.ones(rows.labels.shape[1])
        of_class[classes[:n_own]] = of_own_rows
        weights = np.where(labelled, of_class[classes] / of_own_rows.mean(), 1)
        if self.X_val is not None and not weights[n_own:][labelled[n_own:]].any():
            raise ValueError("class_weight is zero for every class in y_val, so there is nothing to score.")
        return weights


def _encode_extra(encoder: RowEncoder, X: Any, y: Any, name: str) -> tuple[Rows, list[sparse.csr_matrix]]:
    try:
        frame = as_frame(X)
        if frame.shape[1] != len(encoder.features.kinds):
            raise ValueError(f"It has {frame.shape[1]} columns, but X has {len(encoder.features.kinds)}.")
        cells = encoder.features.transform(frame)
        return encoder.assemble(cells, y, "y_val"), cells.terms
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
