"""The arguments of `fit`, checked."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._encoding.arrays import NEGLIGIBLE, as_array, check_weights, encode_groups
from .._encoding.frames import as_frame, frame_by_name
from .._encoding.limits import check_table
from .._networks.rows import Rows
from .._targets.target import Target


@dataclass(frozen=True)
class FitInputs:
    """Without the rows of weight 0. When encoded, the rows of X come first, then X_val, then X_unlabeled."""

    frame: pd.DataFrame
    y: Any
    weights: np.ndarray
    groups: np.ndarray | None  # the user's. Later steps may add those of duplicates, or of moments in time
    has_users_groups: bool
    kept: np.ndarray  # a mask over the rows that were given
    X_val: Any = None
    y_val: Any = None
    X_unlabeled: Any = None

    @classmethod
    def read(
        cls, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, *extras: Any
    ) -> "FitInputs":
        check_table(frame := as_frame(X))
        if y is not None:
            if not isinstance(y, pd.Series):  # a Series stays one: its dtype may say that it holds classes
                y = as_array(y, "y")
            check_length("y", len(y), len(frame))
        weights = check_weights(sample_weight, len(frame))
        kept = weights > NEGLIGIBLE * np.quantile(weights[weights > 0], 0.5, method="higher")
        groups = None if groups is None else encode_groups(groups, len(frame))
        inputs = cls(frame, y, weights, groups, groups is not None, kept, *extras)
        if (inputs.X_val is None) != (inputs.y_val is None):
            raise ValueError("X_val and y_val must be given together. Rows without labels go in X_unlabeled.")
        return inputs.take(kept)

    def take(self, rows: np.ndarray) -> "FitInputs":
        """`rows` is a mask or an order."""
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        if rows.dtype == bool and rows.all():
            return replace(self, groups=groups)
        y = None if self.y is None else getattr(self.y, "iloc", self.y)[rows]
        frame = as_frame(self.frame.iloc[rows])
        return replace(self, frame=frame, y=y, weights=self.weights[rows], groups=groups)

    def with_extra_frames(self, kinds: dict[Hashable, str]) -> "FitInputs":
        """With X_val and X_unlabeled as frames of the fitted columns."""
        frames = {}
        for name in "X_val", "X_unlabeled":
            if (X := getattr(self, name)) is not None:
                with errors_in(name):
                    frames[name] = frame_by_name(X, kinds)
                    if (n_columns := frames[name].shape[1]) != self.frame.shape[1]:
                        raise ValueError(f"It has {n_columns} columns, but X has {self.frame.shape[1]}.")
        return replace(self, **frames)

    @property
    def relative_weights(self) -> np.ndarray:
        """Up to 1, so that their sums cannot overflow."""
        return self.weights / self.weights.max()

    def labels(self, target: Target) -> np.ndarray:
        """Those of the rows of X, of shape (rows, labels)."""
        return np.empty((len(self.frame), 0), np.float32) if self.y is None else target.encode(self.y)

    def class_weights(self, target: Target, class_weight: Any) -> np.ndarray | None:
        return target.class_weights(self.y, class_weight, self.relative_weights)

    def row_weights(self, rows: Rows, class_weights: np.ndarray | None) -> Tensor:
        """Of the encoded rows: the sample weight over its mean, times the class weight."""
        relative, n_own = self.relative_weights, len(self.frame)
        weights = np.concatenate([relative / relative.mean(), np.ones(len(rows) - n_own)])
        if class_weights is not None:
            labelled = rows.labelled.numpy()
            weights *= np.where(labelled, class_weights[rows.labels.argmax(1).numpy()], 1)
            if self.X_val is not None and not weights[n_own:][labelled[n_own:]].any():
                raise ValueError(
                    "class_weight is zero for every class in y_val, so there is nothing to score."
                )
        return torch.from_numpy(weights).float()

    def validation_rows(self, index: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Held-out rows and their labels as the user gave them, by their positions among the encoded rows."""
        if self.X_val is None:
            return self.frame.iloc[index], np.asarray(self.y)[index]
        within = index - len(self.frame)
        return self.X_val.iloc[within], as_array(self.y_val, "y_val")[within]


def check_length(name: str, n_labels: int, n_rows: int) -> None:
    if n_labels != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name} has {n_labels} entries for "
            f"{n_rows} rows. Give one for each row."
        )


@contextmanager
def errors_in(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
