"""The arguments of `fit`: checked, and then encoded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .._encoding import (
    ClassEncoder,
    TargetScaler,
    as_array,
    as_frame,
    check_weights,
    encode_groups,
    find_twins,
    frame_by_name,
)
from .._networks.rows import Rows
from .._prediction.table import RowEncoder, StoredTable, unequal_lengths

NEGLIGIBLE_WEIGHT = 1e-8  # of the median one. float32 cannot tell it from none

Target = ClassEncoder | TargetScaler | None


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
        kept = weights > NEGLIGIBLE_WEIGHT * np.quantile(weights[weights > 0], 0.5, method="higher")
        groups = None if groups is None else encode_groups(groups, len(frame))
        inputs = cls(frame, y, weights, groups, kept, *extras)
        if (inputs.X_val is None) != (inputs.y_val is None):
            raise ValueError("X_val and y_val must be given together. Rows without labels go in X_unlabeled.")
        return inputs._take(kept)

    def _take(self, rows: np.ndarray) -> "FitInputs":
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        if rows.all():
            return replace(self, groups=groups)
        y = None if self.y is None else self.y[rows]
        return replace(self, frame=as_frame(self.frame[rows]), y=y, weights=self.weights[rows], groups=groups)

    def without_copies(self, target: Target) -> tuple["FitInputs", np.ndarray]:
        """Each original with the weight of all its copies; and for each row, which of those it is."""
        labels = None
        if isinstance(target, ClassEncoder):
            labels = target.locate(self.y)
        elif target is not None:
            labels = pd.factorize(
                pd.util.hash_pandas_object(pd.DataFrame(target.transform(self.y)), index=False)
            )[0]
        twins = find_twins(self.frame, labels, self.groups)
        is_original = twins.originals == np.arange(len(self.frame))
        places = (is_original.cumsum() - 1)[twins.originals]
        distinct = replace(self, groups=twins.groups)._take(is_original)
        weights = np.bincount(places, self.weights / self.weights.max())
        return replace(distinct, weights=weights, kept=np.ones(len(weights), dtype=bool)), places

    def class_weights(self, target: Target, class_weight: Any) -> np.ndarray | None:
        """(classes,), with an average of 1 over the rows."""
        if not isinstance(target, ClassEncoder) or class_weight is None:
            return None
        relative = self.weights / self.weights.max()
        weights = target.weights(self.y, class_weight, relative)
        return weights / np.average(weights[target.locate(self.y)], weights=relative)

    def with_extra_frames(self, encoder: RowEncoder) -> "FitInputs":
        frames = {}
        for name in "X_val", "X_unlabeled":
            if (X := getattr(self, name)) is not None:
                with _errors_in(name):
                    frames[name] = frame_by_name(X, encoder.features.kinds)
                    if (n_columns := frames[name].shape[1]) != self.frame.shape[1]:
                        raise ValueError(f"It has {n_columns} columns, but X has {self.frame.shape[1]}.")
        return replace(self, **frames)

    def encode(
        self, encoder: RowEncoder, class_weights: np.ndarray | None
    ) -> tuple[StoredTable, list[sparse.csr_matrix]]:
        """All the rows, and the terms of each text."""
        cells = [encoder.features.transform(self.frame)]
        parts = [encoder.assemble(cells[0], self.y)]
        for name, X, y in ("X_val", self.X_val, self.y_val), ("X_unlabeled", self.X_unlabeled, None):
            if X is not None:
                with _errors_in(name):
                    cells.append(encoder.features.transform(X))
                    parts.append(encoder.assemble(cells[-1], y, "y_val"))
        rows, n_own, relative = Rows.join(parts), len(self.frame), self.weights / self.weights.max()
        weights = np.concatenate([relative / relative.mean(), np.ones(len(rows) - n_own)])
        if class_weights is not None:
            labelled = rows.labelled.numpy()
            weights *= np.where(labelled, class_weights[rows.labels.argmax(1).numpy()], 1)
            if self.X_val is not None and not weights[n_own:][labelled[n_own:]].any():
                raise ValueError(
                    "class_weight is zero for every class in y_val, so there is nothing to score."
                )
        positions = np.flatnonzero(np.concatenate([self.kept, np.ones(len(rows) - n_own, dtype=bool)]))
        usual_weight = float(relative.mean() * self.weights.max())
        scales = torch.from_numpy((np.ones(1) if class_weights is None else class_weights) / usual_weight)
        table = StoredTable(
            rows,
            torch.from_numpy(weights).float(),
            torch.from_numpy(positions),
            len(self.kept),
            scales,
            usual_weight,
        )
        return table, [
            sparse.vstack(text, "csr") for text in zip(*(part.terms for part in cells), strict=True)
        ]

    def with_copies(self, distinct: StoredTable, places: np.ndarray) -> StoredTable:
        """Undoes `without_copies` on the encoded table, so that each given row can be a neighbour."""
        index = np.concatenate([places, np.arange(distinct.n_given, len(distinct))])
        relative, n_extra = self.weights / self.weights.max(), len(index) - len(places)
        shares = np.concatenate([relative / np.bincount(places, relative)[places], np.ones(n_extra)])
        positions = np.flatnonzero(np.concatenate([self.kept, np.ones(n_extra, dtype=bool)]))
        rows = distinct.rows if len(index) == len(distinct) else distinct.rows[index]
        weights = distinct.weights[index] * torch.from_numpy(shares).float()
        largest = self.weights.max()  # the unit of the weights in `without_copies`
        scales, usual_weight = distinct.weight_scales / largest, float(relative.mean() * largest)
        return StoredTable(rows, weights, torch.from_numpy(positions), len(self.kept), scales, usual_weight)

    def labels_at(self, index: np.ndarray) -> np.ndarray:
        """As `rows_at`."""
        return (
            np.asarray(self.y)[index]
            if self.X_val is None
            else as_array(self.y_val, "y_val")[index - len(self.frame)]
        )

    def rows_at(self, index: np.ndarray) -> pd.DataFrame:
        """Validation rows, all from X or all from X_val, by their positions in the encoded table."""
        return self.frame.iloc[index] if self.X_val is None else self.X_val.iloc[index - len(self.frame)]


@contextmanager
def _errors_in(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
