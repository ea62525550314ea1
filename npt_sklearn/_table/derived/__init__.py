"""The parts of an encoder that are learnt from other rows' labels, and the protocol that they share.

Each must keep a row's own label, and every held-out one, out of what it gives that row. So each has its own
way to encode the training rows, in `fit`, and a plain one for later rows, in `apply`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..._encoding.features import Cells, FeatureEncoder
from ..._networks.rows import Rows, Schema
from ..._plan import Plan
from ..._targets.target import Target
from ..seen import row_hashes
from ..split import Split
from ..timeline import Timeline


class Batch(NamedTuple):
    """Some rows as the user gave them, and their cells."""

    frame: pd.DataFrame
    y: Any
    target: Target
    cells: Cells


@dataclass(frozen=True)
class Draft:
    """The training table, as it passes from one part to the next."""

    features: FeatureEncoder
    schema: Schema
    batches: list[Batch]  # Those of X, X_val and X_unlabeled.
    cells: Cells  # Those of all the batches.
    rows: Rows
    weights: Tensor
    split: Split
    plan: Plan
    timeline: Timeline
    offset_position: int | None
    hashes: np.ndarray  # Those of the plain rows.

    @property
    def visible(self) -> np.ndarray:
        """A mask of the rows whose labels a part may learn from."""
        return self.split.visible(self.rows, self.weights)

    def with_target(self, target: Target) -> "Draft":
        """The table with its labels encoded anew, and hashed as a warm start will hash them."""
        batches, labels = [batch._replace(target=target) for batch in self.batches], self.rows.labels.clone()
        encoded = [target.encode(batch.y) for batch in batches if batch.y is not None]
        labels[self.rows.labelled] = torch.from_numpy(np.concatenate(encoded))
        rows, schema = replace(self.rows, labels=labels), replace(self.schema, target=target)
        return replace(self, schema=schema, batches=batches, rows=rows, hashes=row_hashes(rows))


class Derived(ABC):
    @classmethod
    @abstractmethod
    def fit(cls, draft: Draft) -> tuple[Self | None, Draft]:
        """The part, or None if this table has no use for it; and the table with the part's features."""

    @abstractmethod
    def refit(self, draft: Draft) -> tuple[Self | None, Draft]:
        """As `fit`, for a warm start. What the network has learnt of the features must still hold."""

    @abstractmethod
    def apply(self, rows: Rows, batch: Batch) -> Rows:
        """Later rows, with the part's features."""
