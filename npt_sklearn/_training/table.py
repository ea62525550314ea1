"""The training table as a step sees it, and which of its rows each member holds out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._hardware import Hardware
from .._settings import Settings
from ..nn._rows import Rows

ROWS_COUNTED = 5_000  # validation_fraction is a share of at most this many rows: more would only cost time
ROWS_PER_COLUMN = (50, 200)  # few, and plenty


@dataclass(frozen=True)
class TrainingTable:
    rows: Rows
    weights: Tensor  # (rows,)
    groups: Tensor  # (rows,): without groups, each row has a code of its own
    held_out: Tensor  # (members, rows): True where a member neither trains on a row nor reads it

    def __len__(self) -> int:
        return len(self.rows)

    def to(self, hardware: Hardware) -> "TrainingTable":
        device, dtype = hardware.device, hardware.dtype
        return TrainingTable(
            self.rows.to(device, dtype),
            self.weights.to(device, dtype),
            self.groups.to(device),
            self.held_out.to(device),
        )

    @property
    def trainable(self) -> Tensor:
        """(rows,): False for a row that no member trains on, or that lacks the label that others have."""
        return ~self.rows.lacks_label & (self.weights > 0) & ~self.held_out.all(0)

    def scarcity(self) -> float:
        """1 for a table with few labels for each column, falling to 0 for one with plenty, or with none."""
        n_labels, n_columns = int(self.rows.labelled.sum()), self.rows.observed.shape[1]
        few, plenty = ROWS_PER_COLUMN
        return float(np.interp(n_labels, [few * n_columns, plenty * n_columns], [1, 0])) if n_labels else 0.0

    def weights_of(self, index: Tensor) -> Tensor:
        """(members, rows): the weights of these rows, and 0 for a member that holds one out."""
        return self.weights[index] * ~self.held_out[:, index]


def hold_out(classes: np.ndarray, groups: np.ndarray | None, settings: Settings) -> Tensor:
    """(members, rows): each member's validation rows. `classes` are codes, all 0 without classification.

    Rows, or whole groups, are put in a ring, and each member takes the next stretch of it.
    """
    n_rows, members = len(classes), settings.n_estimators
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = units.max() + 1
    share = settings.validation_fraction * min(1, ROWS_COUNTED / n_rows)
    n_held = round(share * n_units)
    if groups is not None and share > 0:
        n_held = max(n_held, 1)
    n_held = min(n_held, n_units - 1)

    if settings.validation_split == "last":
        last_row = np.zeros(n_units, dtype=int)
        np.maximum.at(last_row, units, np.arange(n_rows))
        order, starts = np.argsort(-last_row), np.zeros(members, dtype=int)
    else:
        rng = np.random.default_rng(settings.seed)
        order = _stratified_order(classes, rng) if groups is None else rng.permutation(n_units)
        starts = np.arange(members) * n_held
    held = ((np.argsort(order) - starts[:, None]) % n_units < n_held)[:, units]

    for member_held in held:  # a member must meet every class, however small
        unmet = np.bincount(classes[~member_held], minlength=classes.max() + 1) == 0
        member_held[np.isin(units, units[unmet[classes]])] = False
    return torch.from_numpy(held)


def _stratified_order(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which each class is spread evenly, so that any stretch has the table's mix."""
    by_class = np.lexsort((rng.random(len(classes)), classes))
    counts, sorted_classes = np.bincount(classes), classes[by_class]
    rank_in_class = np.arange(len(classes)) - (counts.cumsum() - counts)[sorted_classes]
    position = (rank_in_class + rng.random(len(counts))[sorted_classes]) / counts[sorted_classes]
    return by_class[np.argsort(position)]
