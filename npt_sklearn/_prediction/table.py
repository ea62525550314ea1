"""The encoded rows that a model stores, and the encoder that makes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._encoding import Cells, ClassEncoder, TableEncoder, TargetScaler
from .._encoding.levels import FEW_LEVELS
from .._losses import SQUARED_ERROR
from .._networks.rows import Rows, Schema
from .matching import Matches, MatchPlan
from .regions import random_region
from .trend import Trend


@dataclass(frozen=True)
class RowEncoder:
    """Turns a table, and its labels if it has any, into `Rows`."""

    features: TableEncoder
    target: ClassEncoder | TargetScaler | None
    trend: Trend | None = None
    matching: MatchPlan | None = None

    @property
    def schema(self) -> Schema:
        return Schema(
            self.features.n_numbers,
            self.features.level_counts,
            n_outputs=0 if self.target is None else self.target.n_outputs,
            classify=isinstance(self.target, ClassEncoder),
            n_readings=0 if self.matching is None else self.matching.moments.shape[1],
            loss=self.target.loss if isinstance(self.target, TargetScaler) else SQUARED_ERROR,
        )

    @property
    def is_blind(self) -> bool:
        """Whether no column is left to tell rows apart."""
        return not self.schema.n_columns and self.matching is None

    def encode(self, frame: pd.DataFrame, y: Any = None, name: str = "y") -> Rows:
        return self.assemble(self.features.transform(frame), y, name)

    def assemble(self, cells: Cells, y: Any = None, name: str = "y") -> Rows:
        n_rows = len(cells.numbers)
        if y is None or self.target is None:
            labels = np.full((n_rows, self.schema.n_outputs), np.nan, dtype=np.float32)
        else:
            labels = self.target.transform(y, name)
        if len(labels) != n_rows:
            raise unequal_lengths(name, n_rows, len(labels))
        rows = Rows(*map(torch.from_numpy, (cells.numbers, cells.levels, labels)))
        if self.features.n_ids or cells.terms:
            rows = replace(rows, ids=torch.from_numpy(cells.ids))
        if self.matching:
            rows = replace(rows, text_scores=self.matching.text_scores(cells.terms, n_rows))
        return self.trend.take_out(rows) if self.trend else rows


@dataclass(frozen=True)
class StoredTable:
    """Encoded rows: those of X, then those of X_val, then those of X_unlabeled."""

    rows: Rows
    weights: Tensor  # (rows,)
    positions: Tensor  # (rows,): where each row stood among those given, the dropped ones counted
    n_given: int  # rows in X, the dropped ones counted
    weight_scales: Tensor  # (classes, or 1): from a `sample_weight` to a row's weight here
    usual_weight: float  # the mean `sample_weight`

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

    def sample(self, count: int) -> Tensor:
        """The positions of some informative rows, the same each time."""
        return random_region(self.informative, min(count, int(self.informative.sum())), seed=0)

    def extended(self, rows: Rows, sample_weight: np.ndarray | None, kept: np.ndarray) -> "StoredTable":
        """With more rows of X, numbered on from the last labelled one. `kept` is as in `FitInputs`."""
        given = np.full(len(rows), self.usual_weight) if sample_weight is None else sample_weight
        scales = self.weight_scales[rows.labels.argmax(1) if len(self.weight_scales) > 1 else 0]
        n_labelled = int(self.rows.labelled.sum())  # they come first
        first = max(self.n_given, int(self.positions[n_labelled - 1]) + 1)
        n_given, n_unlabelled = first + len(kept), len(self) - n_labelled
        positions = first + torch.from_numpy(np.flatnonzero(kept)), n_given + torch.arange(n_unlabelled)
        weights = (scales * torch.from_numpy(given)).float()
        return replace(
            self,
            rows=Rows.join([self.rows[:n_labelled], rows, self.rows[n_labelled:]]),
            weights=torch.cat([self.weights[:n_labelled], weights, self.weights[n_labelled:]]),
            positions=torch.cat([self.positions[:n_labelled], *positions]),
            n_given=n_given,
        )

    @cached_property
    def level_novelty(self) -> np.ndarray:
        """Each categorical column's chance of a new value, by Good and Turing, from the rows of X.

        The last level may be the pool of rare values, so in a column of many, all of its rows count.
        """
        chances = []
        for codes in self.rows.levels[self.own].T.numpy():
            counts = np.bincount(codes, minlength=2)[1:]
            pooled = counts[-1] if len(counts) > FEW_LEVELS else 0
            chances.append(min(((counts == 1).sum() + pooled + 0.5) / (counts.sum() + 1), 1))
        return np.array(chances)

    def matches(self, encoder: RowEncoder, solve: bool = True) -> Matches | None:
        """These rows, summed by their IDs. A saved model need not `solve` their ridge again."""
        if encoder.matching is None:
            return None
        useful = slice(None) if self.informative.all() else self.informative
        rows, weights = self.rows[useful], self.weights[useful]
        labels = encoder.schema.loss.clip_outliers(rows.labels) @ encoder.matching.projection
        matches = Matches.count(encoder.matching, rows, labels, weights)
        return matches.solve(rows, labels, weights) if solve else matches


def unequal_lengths(name: str, n_rows: int, n_labels: int) -> ValueError:
    return ValueError(
        f"Found input variables with inconsistent numbers of samples: {name} has {n_labels} entries for "
        f"{n_rows} rows. Give one for each row."
    )
