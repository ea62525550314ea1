"""The tensors that pass between the training loop, inference and a network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._losses import SQUARED_ERROR, Loss


@dataclass(frozen=True)
class Schema:
    """The shape of an encoded table."""

    n_numbers: int
    level_counts: tuple[int, ...]  # of each categorical column
    n_outputs: int  # classes or regression targets; 0 for a table without labels
    classify: bool
    n_readings: int = 0
    loss: Loss = SQUARED_ERROR  # of a regressor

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
    labels: Tensor  # (rows, outputs): a one-hot class or scaled targets; NaN if hidden
    # Only in a table with IDs or text:
    ids: Tensor | None = None  # (rows, ID columns): hashes
    text_scores: Tensor | None = None  # (rows, text columns, width): what each text says of the label
    readings: Tensor | None = None  # (rows, readings): what a row has read from the rows that match it
    left_out: Tensor | None = None  # (rows, columns): only in an explanation
    states: Tensor | None = None  # (rows, members, width): what `Network.describe` gave, if it is known

    def __len__(self) -> int:
        return self.levels.shape[-2]

    def __getitem__(self, index: Any) -> "Rows":
        return self.map(lambda field: field[index])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Rows":
        return Rows(**{name: change(field) for name, field in self.fields.items()})

    @property
    def fields(self) -> dict[str, Tensor]:
        return {name: field for name, field in vars(self).items() if field is not None}

    def to(self, device: torch.device, dtype: torch.dtype) -> "Rows":
        if self.numbers.device == device and self.numbers.dtype == dtype:
            return self
        return self.map(lambda field: field.to(device, dtype if field.is_floating_point() else None))

    @staticmethod
    def join(parts: list["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return Rows(**{name: torch.cat([part.fields[name] for part in parts]) for name in parts[0].fields})

    def split(self, size: int) -> list["Rows"]:
        if len(self) <= size:
            return [self]
        members = (slice(None),) * (self.levels.ndim - 2)
        return [self[(*members, slice(start, start + size))] for start in range(0, len(self), size)]

    def without_labels(self) -> "Rows":
        return replace(self, labels=torch.full_like(self.labels, torch.nan))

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
    labels: Tensor  # (members, rows, outputs): logits or scaled targets
    state: Tensor  # (members, rows, ...): what the network's other heads read
    keys: Tensor  # (members, rows, width): where the rows lie, for a network that attends by distance
