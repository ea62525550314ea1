"""From cells to vectors and back, with a map of its own for each column and no loop over columns."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import normal
from ._rows import Schema

LOGIT_LIMIT = 30.0  # keeps exp finite without a pass that finds each column's largest logit


class LevelIndex(nn.Module):
    """Where each categorical column lies when the levels of all stand side by side."""

    counts: Tensor  # (columns,): how many levels each has
    starts: Tensor  # (columns,): the position of its first level
    columns: Tensor  # (levels,): the column that each level belongs to

    def __init__(self, level_counts: tuple[int, ...]) -> None:
        super().__init__()
        starts = list(itertools.accumulate(level_counts, initial=0))[:-1]
        columns = [column for column, count in enumerate(level_counts) for _ in range(count)]
        for name, values in {"counts": level_counts, "starts": starts, "columns": columns}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)

    def log_softmax(self, logits: Tensor) -> Tensor:
        """Normalise (members, levels, rows) within each column."""
        logits = logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        members, _, rows = logits.shape
        totals = logits.new_zeros(members, len(self.counts), rows).index_add(1, self.columns, logits.exp())
        return logits - totals.log().index_select(1, self.columns)


class CellEmbedding(nn.Module):
    """A linear map of each number's basis functions, and a vector for each level and each hidden level.

    Rows are the last axis of the result. Cells are narrow, so that is the axis worth vectorising over.
    """

    firsts: Tensor

    def __init__(self, schema: Schema, members: int, width: int, basis_std: Tensor, level_std: float) -> None:
        super().__init__()
        slots = list(itertools.accumulate((count + 1 for count in schema.level_counts), initial=0))
        self.register_buffer("firsts", torch.tensor(slots[:-1], dtype=torch.long), persistent=False)
        self.weight = nn.Parameter(
            normal(members, schema.n_numbers, width, len(basis_std), std=1) * basis_std
        )
        self.levels = nn.Parameter(normal(members, slots[-1], width, std=level_std))

    def forward(self, basis: Tensor, levels: Tensor, gain: Tensor | float = 1.0) -> Tensor:
        """`basis` (columns, functions, rows), `levels` (rows, columns) -> (members, columns, width, rows).

        Both may have a leading members axis. `gain` weighs the basis functions.
        """
        members, _, width, _ = self.weight.shape
        weight, slots = self.weight * gain, (levels + self.firsts).mT
        if levels.ndim == 2:  # rows that all members share are embedded by one wide product, much faster
            numbers = weight.transpose(0, 1).flatten(1, 2) @ basis
            numbers = numbers.unflatten(1, (members, width)).transpose(0, 1)
            vectors = F.embedding(slots, self.levels.transpose(0, 1).flatten(1))
            vectors = vectors.unflatten(2, (members, width)).permute(2, 0, 3, 1)
        else:
            numbers = weight @ basis
            vectors = self.levels[torch.arange(members, device=slots.device)[:, None, None], slots].mT
        return torch.cat([numbers, vectors], 1)
