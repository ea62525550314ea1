"""From the arguments of `fit` to the encoded rows that a model learns from and attends over."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ._encoding import (
    ClassEncoder,
    TableEncoder,
    TargetScaler,
    as_array,
    as_frame,
    check_weights,
    encode_groups,
)
from ._limits import check_columns
from .nn._rows import Rows, Schema


@dataclass(frozen=True)
class Coder:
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
            raise _unequal_lengths(name, len(frame), len(labels))
        return Rows(torch.from_numpy(numbers), torch.from_numpy(levels), torch.from_numpy(labels))


@dataclass(frozen=True)
class RawExamples:
    """The arguments of `fit`, checked, and without the rows of weight 0."""

    frame: pd.DataFrame
    y: Any
    weights: np.ndarray
    groups: np.ndarray | None
    kept: np.ndarray  # a mask over the rows that were given

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "RawExamples":
        frame = as_frame(X)
        check_columns(frame.shape[1])
        if y is not None:
            if not isinstance(y, pd.Series):  # a Series stays one: its dtype may say that it holds classes
                y = as_array(y, "y")
            if len(y) != len(frame):
                raise _unequal_lengths("y", len(frame), len(y))
        weights = check_weights(sample_weight, len(frame))
        kept = weights > 0
        if groups is not None:
            groups = np.unique(encode_groups(groups, len(frame))[kept], return_inverse=True)[1]
        if not kept.all():
            frame, y = as_frame(frame[kept]), None if y is None else y[kept]
        return cls(frame, y, weights[kept], groups, kept)


@dataclass(frozen=True)
class Examples:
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

    @classmethod
    def encode(
        cls,
        raw: RawExamples,
        coder: Coder,
        class_weight: Any,
        X_val: Any = None,
        y_val: Any = None,
        X_unlabeled: Any = None,
    ) -> "Examples":
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together. Rows without labels go in X_unlabeled.")
        parts = [coder.encode(raw.frame, raw.y)]
        if X_val is not None:
            parts.append(_encode_extra(coder, X_val, y_val, "X_val"))
        if X_unlabeled is not None:
            parts.append(_encode_extra(coder, X_unlabeled, None, "X_unlabeled"))
        rows, n_own = Rows.join(parts), len(raw.frame)

        weights = np.ones(len(rows))
        weights[:n_own] = raw.weights / raw.weights.max() / np.mean(raw.weights / raw.weights.max())
        if isinstance(coder.target, ClassEncoder) and class_weight is not None:
            classes, labelled = rows.labels.argmax(1).numpy(), rows.labelled.numpy()
            of_class = np.ones(coder.target.n_outputs)
            of_class[classes[:n_own]] = coder.target.weights(raw.y, class_weight)
            weights[labelled] *= of_class[classes[labelled]] / of_class[classes[:n_own]].mean()
            if X_val is not None and not weights[n_own:][labelled[n_own:]].any():
                raise ValueError(
                    "class_weight is zero for every class in y_val, so there is nothing to score."
                )
        positions = np.flatnonzero(np.concatenate([raw.kept, np.ones(len(rows) - n_own, dtype=bool)]))
        return cls(rows, torch.from_numpy(weights).float(), torch.from_numpy(positions), len(raw.kept))


def _encode_extra(coder: Coder, X: Any, y: Any, name: str) -> Rows:
    try:
        frame = as_frame(X)
        if frame.shape[1] != len(coder.features.kinds):
            raise ValueError(f"It has {frame.shape[1]} columns, but X has {len(coder.features.kinds)}.")
        return coder.encode(frame, y, "y_val")
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None


def _unequal_lengths(name: str, n_rows: int, n_labels: int) -> ValueError:
    return ValueError(
        f"Found input variables with inconsistent numbers of samples: {name} has {n_labels} entries for "
        f"{n_rows} rows. Give one for each row."
    )
