"""All the steps from a user's rows and labels to `Rows`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._encoding.features import Cells, FeatureEncoder
from .._encoding.frames import frame_by_name
from .._networks.rows import Rows, Schema
from .._saved import State, restore_fields, saved
from .._targets.target import Target
from .derived import Batch, Derived
from .derived.history import History
from .derived.offset import Offset
from .derived.pooling import Pooling
from .derived.target_encoding import TargetEncoder
from .derived.trend import Trend
from .inputs import check_length

#: The fields of `RowEncoder` that are learnt from other rows' labels, in the order in which they apply.
DERIVED: dict[str, type[Derived]] = {
    "offset": Offset,
    "history": History,
    "trend": Trend,
    "pooling": Pooling,
    "target_encoder": TargetEncoder,
}


@saved
@dataclass(frozen=True)
class RowEncoder:
    features: FeatureEncoder
    target: Target
    offset: Offset | None = None
    history: History | None = None
    trend: Trend | None = None
    pooling: Pooling | None = None
    target_encoder: TargetEncoder | None = None

    @property
    def schema(self) -> Schema:
        return Schema(
            len(self.sources["numbers"]),
            self.features.level_counts,
            self.target,
            n_target_encodings=self.target_encoder.moments.shape[1] if self.target_encoder else 0,
            constraints=self.features.constraints,
            mean_value=tuple(self.offset.mean_value.tolist()) if self.offset else (),
            has_baseline=bool(self.history and self.history.is_baseline),
            is_cross_fitted=bool(self.target_encoder or self.pooling),
        )

    @property
    def has_no_features(self) -> bool:
        return not self.schema.n_columns and self.target_encoder is None and self.offset is None

    @cached_property
    def sources(self) -> dict[str, np.ndarray]:
        """For each field of `Rows` that the model reads, the positions of the columns that it comes from."""
        numbers, levels, ids, texts, _ = self.features.sources
        matched = {"ids": ids, "text_scores": texts} if self.target_encoder else {}
        if self.offset:
            matched |= {"offsets": np.full(self.target.n_outputs, self.offset.position)}
        if history := self.history:
            numbers = np.concatenate([numbers, history.sources])
            if history.is_baseline:
                matched |= {"baseline": np.full(len(history.in_logs), history.sources[1])}
        return {"numbers": numbers, "levels": levels} | matched

    @cached_property
    def used_columns(self) -> np.ndarray:
        return np.unique(np.concatenate(list(self.sources.values())))

    def masks_of(self, marked: np.ndarray) -> dict[str, Tensor]:
        """From a mask (rows, used columns) to one for each field, as `Rows.hide` takes them."""
        places = {name: np.searchsorted(self.used_columns, columns) for name, columns in self.sources.items()}
        return {name: torch.from_numpy(marked[:, columns]) for name, columns in places.items()}

    def encode(self, frame: pd.DataFrame, y: Any = None) -> Rows:
        cells = self.features.transform(frame)
        rows = self.plain_rows(cells, y)
        for part in filter(None, (getattr(self, name) for name in DERIVED)):
            rows = part.apply(rows, Batch(frame, y, self.target, cells))
        return rows

    def admitting(self, frame: pd.DataFrame, y: Any, keep: bool) -> "RowEncoder":
        """An encoder that knows of these new context rows. Without `keep`, it forgets the earlier ones."""
        target, history = self.target.admitting(y), self.history
        if history:
            cells = self.features.transform(frame)
            history = history.observing(self.plain_rows(cells, y), [Batch(frame, y, target, cells)], keep)
        return replace(self, target=target, history=history)

    def with_part(self, name: str, part: Any) -> "RowEncoder":
        return replace(self, **{name: part})

    def plain_rows(self, cells: Cells, y: Any, name: str = "y") -> Rows:
        """The rows before any derived part."""
        if y is None:
            labels = np.full((len(cells.numbers), self.target.n_labels), np.nan, dtype=np.float32)
        else:
            labels = self.target.encode(y, name)
        check_length(name, len(labels), len(cells.numbers))
        rows = Rows(*map(torch.from_numpy, (cells.numbers, cells.levels, labels)))
        return replace(rows, ids=torch.from_numpy(cells.ids)) if self.features.n_ids or cells.terms else rows

    def usable_weights(self, rows: Rows, weights: Tensor) -> Tensor:
        return self.trend.usable_weights(rows, weights) if self.trend else weights

    def put_back(self, answers: Tensor, rows: Rows) -> Tensor:
        """The answers, of shape (..., rows, outputs), with what was taken out of these rows' labels."""
        if self.history:
            return self.history.put_back(answers, rows)
        return self.trend.put_back(answers, rows.numbers) if self.trend else answers

    def empty_row(self) -> Rows:
        """One row of gaps, which shows the fields and the shapes of this encoder's rows."""
        return self.encode(self._gaps())

    def plain_empty_row(self) -> Rows:
        return self.plain_rows(self.features.transform(self._gaps()), None)

    def _gaps(self) -> pd.DataFrame:
        offset = {self.features.names[self.offset.position]: 0.0} if self.offset else {}
        return frame_by_name([dict.fromkeys(self.features.names) | offset], self.features.kinds)

    @classmethod
    def from_state(cls, state: State) -> "RowEncoder":
        encoder, pooling = restore_fields(cls, state, pooling=None), state["pooling"]
        return replace(encoder, pooling=pooling and Pooling.of_state(pooling, encoder.features))
