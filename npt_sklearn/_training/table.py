"""The training table as a step sees it."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from .._hardware import Hardware
from .._networks.rows import Schema
from .._prediction.table import StoredTable
from .errors import regression_errors

RARE_SHARE = 0.1  # a class is drawn as if it had at least this share of an even class's rows
MAX_BOOST = 50
ROWS_PER_EMPHASIS = 50  # or a class of few rows would be learnt by heart
CATCH_UP = 3


@dataclass(frozen=True)
class TrainingTable(StoredTable):
    groups: Tensor  # (rows,): without groups, each row has a code of its own
    held_out: Tensor  # (members, rows): True where a member neither trains on a row nor reads it
    boosts: Tensor  # (rows,): how many times as often as others a row is drawn, with that much less weight
    emphasis: Tensor | None = None  # (classes,): a factor on each one's loss, if any is rare

    @classmethod
    def of(
        cls, table: StoredTable, groups: np.ndarray, held_out: np.ndarray, classify: bool
    ) -> "TrainingTable":
        labels, boosts, emphasis = table.rows.labels, torch.ones(len(table)), torch.ones(1)
        if classify:
            counts = labels.nansum(0)
            by_class, most = _class_boosts(counts), (counts / ROWS_PER_EMPHASIS).round().clamp(min=1)
            boosts = (labels @ by_class).nan_to_num(1.0)
            emphasis = _class_boosts(table.weights @ labels.nan_to_num()).minimum(by_class).minimum(most)
        return cls(
            **{field.name: getattr(table, field.name) for field in fields(table)},
            groups=torch.from_numpy(groups),
            held_out=torch.from_numpy(held_out),
            boosts=boosts,
            emphasis=emphasis if emphasis.max() > 1 else None,
        )

    def check_groups(self) -> None:
        own, held_out = self.groups[self.own], self.held_out[:, self.own]
        if min(len(own[~held].unique()) for held in held_out) < 2:
            raise ValueError(
                f"groups has {len(own.unique())} distinct values, which leaves under two to train on. "
                "A row learns from the labels of other groups, so give more groups, hold out fewer "
                "(validation_fraction, X_val), or leave out groups."
            )

    def with_held_out_rows(self) -> "TrainingTable":
        """For the closing steps, in which those rows count several times, to catch up with the others."""
        factors = 1 + (CATCH_UP - 1) * self.held_out[0]
        none = torch.zeros_like(self.held_out)
        return replace(self, held_out=none, weights=self.weights * factors, boosts=self.boosts * factors)

    def to(self, hardware: Hardware) -> "TrainingTable":
        device, dtype = hardware.device, hardware.dtype
        rows, weights = self.rows.to(device, dtype), self.weights.to(device, dtype)
        masks = {name: getattr(self, name).to(device) for name in ("groups", "held_out")}
        boosts = self.boosts.to(device, dtype)
        emphasis = None if self.emphasis is None else self.emphasis.to(device, dtype)
        return replace(self, rows=rows, weights=weights, boosts=boosts, emphasis=emphasis, **masks)

    @property
    def trainable(self) -> Tensor:
        """(rows,): False for a row that no member trains on, or that lacks the label that others have."""
        return ~self.rows.lacks_label & (self.weights > 0) & ~self.held_out.all(0)

    def loss_unit(self, schema: Schema) -> float:
        """About a blind guess's loss, up to 1: with rare classes or counts, that is small."""
        weights, labels = self.weights * self.rows.labelled, self.rows.labels.nan_to_num(1.0)
        mean = weights @ labels / weights.sum()
        if schema.classify:
            return float(torch.special.entr(mean).sum().div(math.log(2)).clamp(1e-6, 1))
        if schema.loss.has_log_link:
            return float(
                (weights @ regression_errors(schema.loss, mean, labels) / weights.sum()).clamp(min=1e-6)
            )
        return 1.0

    def weights_of(self, index: Tensor) -> Tensor:
        """(members, rows): the weights of these rows, and 0 for a member that holds one out."""
        return self.weights[index] * ~self.held_out[:, index]


def _class_boosts(totals: Tensor) -> Tensor:
    """From each class's rows, or their weight."""
    wanted = RARE_SHARE * totals.sum() / len(totals)
    return (wanted / totals).round().clamp(1, MAX_BOOST).where(totals > 0, 1.0)
