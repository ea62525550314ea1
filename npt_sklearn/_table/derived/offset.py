"""A column that is added to the answer on the scale of the link, such as the log of an exposure."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from ..._encoding.columns import RawColumn
from ..._encoding.columns.quantity import Quantity
from ..._networks.rows import Rows
from ..._saved import saved
from . import Batch, Derived, Draft


@saved
@dataclass(frozen=True, eq=False)
class Offset(Derived):
    position: int
    column: Quantity
    centre: float
    factors: np.ndarray  # (outputs,): they turn the column, less its centre, into scores.
    mean_value: np.ndarray  # (outputs,): the mean of the training labels.

    @classmethod
    def fit(cls, draft: Draft) -> tuple["Offset | None", Draft]:
        if (position := draft.offset_position) is None:
            return None, draft
        column, own = draft.features.columns[position], draft.batches[0]
        assert isinstance(column, Quantity)
        weights = draft.weights[: len(own.frame)].double().numpy()
        offsets = _read(column, position, own)
        target, centre, factors = draft.schema.target.for_offsets(own.y, offsets, weights)
        draft = draft.with_target(target)
        mean_value = target.values(draft.rows.labels[draft.visible]).mean(0).numpy()
        return cls(position, column, centre, factors, mean_value).refit(draft)

    def refit(self, draft: Draft) -> tuple["Offset", Draft]:
        rows = replace(draft.rows, offsets=torch.cat(list(map(self._scores, draft.batches))))
        schema = replace(draft.schema, mean_value=tuple(self.mean_value.tolist()))
        return self, replace(draft, rows=rows, schema=schema)

    def apply(self, rows: Rows, batch: Batch) -> Rows:
        return replace(rows, offsets=self._scores(batch))

    def _scores(self, batch: Batch) -> torch.Tensor:
        centred = _read(self.column, self.position, batch) - self.centre
        return torch.from_numpy(np.outer(centred, self.factors)).float()


def _read(column: Quantity, position: int, batch: Batch) -> np.ndarray:
    raw = RawColumn.at(batch.frame, position)
    refuse_infinite(batch.frame, position)
    if (gaps := np.isnan(offsets := column.amounts(raw))).any():
        raise ValueError(
            f"offset_feature names {raw.name!r}, which is missing in {gaps.sum():,} row(s), first in row "
            f"{gaps.argmax()}. Fill it in, with 0 for no offset."
        )
    return offsets


def refuse_infinite(frame: pd.DataFrame, position: int) -> None:
    """It usually comes from an exposure of 0, and the advice for other columns, to make it NaN, is wrong."""
    if (are_infinite := frame.iloc[:, position].isin([-np.inf, np.inf])).any():
        raise ValueError(
            f"offset_feature names {frame.columns[position]!r}, which is infinite in {are_infinite.sum():,} "
            "row(s). If it is the log of an exposure of 0, drop those rows: their answer is 0."
        )
