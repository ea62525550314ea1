"""The tensors that pass between the training loop, inference and a network."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class Schema:
    """The shape of an encoded table."""

    n_numbers: int
    level_counts: tuple[int, ...]  # of each categorical column
    n_outputs: int  # classes or regression targets; 0 for a table without labels
    classify: bool

    @property
    def n_columns(self) -> int:
        return self.n_numbers + len(self.level_counts)


@dataclass(frozen=True)
class Rows:
    """Encoded rows. A hidden cell looks exactly like a missing one.

    Indexing with a `(members, rows)` tensor gives each member rows of its own, on one more leading axis.
    """

    numbers: Tensor  # (rows, numeric columns, 3): z-score, robust value and rank; NaN if hidden
    levels: Tensor  # (rows, categorical columns): codes from 1; 0 if hidden
    labels: Tensor  # (rows, outputs): a one-hot class or z-scores; NaN if hidden

    def __len__(self) -> int:
        return self.levels.shape[-2]

    def __getitem__(self, index: Any) -> "Rows":
        return Rows(self.numbers[index], self.levels[index], self.labels[index])

    def to(self, device: torch.device, dtype: torch.dtype) -> "Rows":
        return Rows(self.numbers.to(device, dtype), self.levels.to(device), self.labels.to(device, dtype))

    @staticmethod
    def join(parts: list["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((part.numbers, part.levels, part.labels) for part in parts), strict=True)
        return Rows(*map(torch.cat, fields))

    def split(self, size: int) -> list["Rows"]:
        parts = self.numbers.split(size, -3), self.levels.split(size, -2), self.labels.split(size, -2)
        return [Rows(*part) for part in zip(*parts, strict=True)]

    def without_labels(self) -> "Rows":
        return Rows(self.numbers, self.levels, torch.full_like(self.labels, torch.nan))

    @property
    def observed(self) -> Tensor:
        """(rows, columns), numeric columns first: True where a feature cell shows a value."""
        return torch.cat([~self.numbers[..., 0].isnan(), self.levels > 0], -1)

    @property
    def fingerprints(self) -> Tensor:
        """(rows,): an integer that is the same for rows with the same features, and seldom for others."""
        bits = self.numbers[..., 0].nan_to_num(torch.inf).float().view(torch.int32)
        cells = torch.cat([bits.long(), self.levels], -1)
        return (cells * torch.full_like(cells, 1_000_000_007).cumprod(-1)).sum(-1)  # overflow wraps around

    @property
    def labelled(self) -> Tensor:
        """(rows,): True where the label shows."""
        return (~self.labels.isnan()).any(-1)

    @property
    def lacks_label(self) -> Tensor:
        """(rows,): True where the label is hidden. In a table that has no labels, no row lacks one."""
        return self.labels.isnan().any(-1)


class NetworkInput(NamedTuple):
    """The rows of one training step, of which some are the context and the others read it."""

    rows: Rows
    bias: Tensor  # (members, rows): the log of a row's weight in the context; -inf for a row outside it
    groups: Tensor  # (rows,): a row must read no label from its own group, to which it belongs itself
    peers: Tensor  # positions of the rows that play the test batch
    dropout_scale: float = 1.0  # multiplies the rates of dropout
    cell_dropout: float = 0.0  # the chance that a member loses a whole cell


class Output(NamedTuple):
    labels: Tensor  # (members, rows, outputs): logits or z-scores
    state: Tensor  # (members, rows, ...): what the network's other heads read
    keys: Tensor  # (members, rows, width): where the rows lie, for a network that attends by distance
