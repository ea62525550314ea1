"""All the steps from a user's rows and labels to `Rows`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from .._encoding.classes import ClassEncoder
from .._encoding.columns.children import Children
from .._encoding.declared import directions_of
from .._encoding.features import Cells, FeatureEncoder
from .._encoding.frames import frame_by_name
from .._encoding.targets import TargetScaler
from .._losses import SQUARED_ERROR
from .._networks.rows import Rows, Schema
from .._saved import State, restore_fields, saved
from .._warnings import warn
from .inputs import FitInputs, Target, check_length, errors_in
from .pooling import Pooling
from .target_encoding import TargetEncoder
from .trend import Trend


@saved
@dataclass(frozen=True)
class RowEncoder:
    features: FeatureEncoder
    target: Target
    trend: Trend | None = None
    target_encoder: TargetEncoder | None = None
    pooling: Pooling | None = None

    @classmethod
    def fit(
        cls,
        inputs: FitInputs,
        target: Target,
        params: Mapping[str, Any],
        visible: np.ndarray,
        time_position: int | None,
    ) -> "RowEncoder":
        """Only the labels of the `visible` rows help to decide how a column is read."""
        labels = None
        if target is not None and params["p_target"] != 1:
            labels = target.transform(inputs.y)
            labels = target.loss.clip_outliers(labels) if isinstance(target, TargetScaler) else labels
        weights = visible * inputs.relative_weights
        return cls(FeatureEncoder.fit(inputs.frame, params, labels, weights, time_position), target)

    def check_constraints(self, monotonic_cst: Any) -> None:
        """For a warm start."""
        wanted, columns = directions_of(monotonic_cst, self.features.names), self.features.columns
        in_use = (j for j, column in enumerate(columns) if column.kind != "ignored")
        if any(getattr(columns[j], "direction", 0) != wanted.get(j, 0) for j in in_use):
            raise ValueError(
                "warm_start=True continues the fitted network, so monotonic_cst cannot change. "
                "Set it back, or set warm_start=False."
            )

    def continued(self, frame: pd.DataFrame, target: Target, time_position: int | None) -> "RowEncoder":
        """For a warm start. In time order, the time's scale grows to these rows, and the trend is dropped."""
        if time_position is None:
            return replace(self, target=target)
        return replace(self, features=self.features.widened(frame, time_position), target=target, trend=None)

    @property
    def schema(self) -> Schema:
        return Schema(
            self.features.n_numbers,
            self.features.level_counts,
            n_outputs=0 if self.target is None else self.target.n_outputs,
            classify=isinstance(self.target, ClassEncoder),
            n_target_encodings=self.target_encoder.moments.shape[1] if self.target_encoder else 0,
            loss=self.target.training_loss if isinstance(self.target, TargetScaler) else SQUARED_ERROR,
            constraints=self.features.constraints,
            is_cross_fitted=bool(self.target_encoder or self.pooling),
        )

    @property
    def has_no_features(self) -> bool:
        return not self.schema.n_columns and self.target_encoder is None

    @property
    def sources(self) -> dict[str, np.ndarray]:
        """For each field of `Rows` that the model reads, the positions of the columns that it comes from."""
        numbers, levels, ids, texts, _ = self.features.sources
        matched = {"ids": ids, "text_scores": texts} if self.target_encoder else {}
        return {"numbers": numbers, "levels": levels} | matched

    @cached_property
    def used_columns(self) -> np.ndarray:
        return np.unique(np.concatenate(list(self.sources.values())))

    def masks_of(self, marked: np.ndarray) -> dict[str, Tensor]:
        """From a mask (rows, used columns) to one for each field, as `Rows.hide` takes them."""
        places = {name: np.searchsorted(self.used_columns, columns) for name, columns in self.sources.items()}
        return {name: torch.from_numpy(marked[:, columns]) for name, columns in places.items()}

    def encode(self, frame: pd.DataFrame, y: Any = None) -> Rows:
        return self._assemble(self.features.transform(frame), y, "y")

    def encode_inputs(self, inputs: FitInputs) -> tuple[Rows, list[sparse.csr_matrix], list[Children]]:
        """The rows of X, X_val and X_unlabeled; and column by column, their terms and their children."""
        cells = [self.features.transform(inputs.frame)]
        parts = [self._assemble(cells[0], inputs.y, "y")]
        for name, X, y in ("X_val", inputs.X_val, inputs.y_val), ("X_unlabeled", inputs.X_unlabeled, None):
            if X is not None:
                with errors_in(name):
                    cells.append(self.features.transform(X))
                    parts.append(self._assemble(cells[-1], y, "y_val"))
        texts = zip(*(part.terms for part in cells), strict=True)
        sets = zip(*(part.children for part in cells), strict=True)
        terms = [sparse.vstack(text, "csr") for text in texts]
        return Rows.join(parts), terms, list(map(Children.join, sets))

    def usable_weights(self, rows: Rows, weights: Tensor) -> Tensor:
        """0 for a label without a time, if there is a trend: how much of it the label holds is unknown."""
        if not (self.trend and self.trend.slopes.any()):
            return weights
        undated = rows.numbers[:, self.trend.number, 0].isnan() & rows.labelled & (weights > 0)
        if undated.any():
            name = self.features.names[self.features.sources.numbers[self.trend.number]]
            warn(
                f"y has a trend in time, so the labels of the {int(undated.sum()):,} row(s) in which "
                f"{name!r} is missing cannot be used. To use them, fill in their times."
            )
        return weights * ~undated

    def empty_row(self) -> Rows:
        """One row of gaps, which shows the fields and the shapes of this encoder's rows."""
        return self.encode(frame_by_name([dict.fromkeys(self.features.names)], self.features.kinds))

    def _assemble(self, cells: Cells, y: Any, name: str) -> Rows:
        n_rows = len(cells.numbers)
        if y is None or self.target is None:
            labels = np.full((n_rows, self.schema.n_outputs), np.nan, dtype=np.float32)
        else:
            labels = self.target.transform(y, name)
        check_length(name, len(labels), n_rows)
        rows = Rows(*map(torch.from_numpy, (cells.numbers, cells.levels, labels)))
        rows = self.pooling.fill(rows, cells.children) if self.pooling else rows
        if self.features.n_ids or cells.terms:
            rows = replace(rows, ids=torch.from_numpy(cells.ids))
        if self.target_encoder:
            rows = replace(rows, text_scores=self.target_encoder.text_scores(cells.terms, n_rows))
        return self.trend.take_out(rows) if self.trend else rows

    @classmethod
    def from_state(cls, state: State) -> "RowEncoder":
        encoder, pooling = restore_fields(cls, state, pooling=None), state["pooling"]
        return replace(encoder, pooling=pooling and Pooling.of_state(pooling, encoder.features))
