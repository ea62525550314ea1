"""The training table as a step sees it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._hardware import Hardware
from .._prediction.table import StoredTable
from .._settings import Settings
from .hold_out import hold_out


@dataclass(frozen=True)
class TrainingTable(StoredTable):
    groups: Tensor  # (rows,): without groups, each row has a code of its own
    held_out: Tensor  # (members, rows): True where a member neither trains on a row nor reads it

    @classmethod
    def split(
        cls, table: StoredTable, groups: np.ndarray | None, settings: Settings, classify: bool
    ) -> "TrainingTable":
        """Members hold out X_val if there is one, and otherwise rows of X."""
        n_own = len(table.own)
        held_out = table.rows.labelled.repeat(settings.n_estimators, 1)
        held_out[:, :n_own] = False
        if not held_out.any():
            classes = table.rows.labels[:n_own].argmax(1).numpy() if classify else np.zeros(n_own, dtype=int)
            held_out[:, :n_own] = torch.from_numpy(hold_out(classes, groups, settings))
        codes = torch.arange(len(table))
        if groups is not None:
            codes[:n_own] = torch.from_numpy(groups)
            fewest = min(len(codes[:n_own][~held[:n_own]].unique()) for held in held_out)
            if settings.p_target < 1 and fewest < 2:
                raise ValueError(
                    f"groups has {groups.max() + 1} distinct values, which leaves under two to train on. "
                    "A row learns from the labels of other groups, so give more groups, hold out fewer "
                    "(validation_fraction, X_val), or leave out groups."
                )
        return cls(**vars(table), groups=codes, held_out=held_out)

    def to(self, hardware: Hardware) -> "TrainingTable":
        device, dtype = hardware.device, hardware.dtype
        rows, weights = self.rows.to(device, dtype), self.weights.to(device, dtype)
        return replace(
            self, rows=rows, weights=weights, groups=self.groups.to(device), held_out=self.held_out.to(device)
        )

    @property
    def trainable(self) -> Tensor:
        """(rows,): False for a row that no member trains on, or that lacks the label that others have."""
        return ~self.rows.lacks_label & (self.weights > 0) & ~self.held_out.all(0)

    def loss_unit(self) -> float:
        """The classes' entropy in bits, up to 1: with rare classes, a blind guess has a small log loss."""
        totals = self.weights @ self.rows.labels.nan_to_num()
        return float(torch.special.entr(totals / totals.sum()).sum().div(math.log(2)).clamp(1e-6, 1))

    def weights_of(self, index: Tensor) -> Tensor:
        """(members, rows): the weights of these rows, and 0 for a member that holds one out."""
        return self.weights[index] * ~self.held_out[:, index]
